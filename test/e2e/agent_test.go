//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

const (
	noCRD       = "the NodeReport CRD is not installed, so findings are only in the log, the metrics and Events"
	quickPasses = "--interval=300ms"
	noDelay     = "--startup-delay=0"
)

func installCRD(t *testing.T, n *fixture.Node) {
	t.Helper()
	kubectl(t, n, "apply", "-f", "../../deploy/crds")
}

func awaitReport(t *testing.T, n *fixture.Node, wanted func(v1alpha1.NodeReportStatus) bool) (r v1alpha1.NodeReport) {
	t.Helper()
	n.Await("the NodeReport", func() error {
		body, err := n.Lab.Client.CoreV1().RESTClient().Get().AbsPath("/apis/swab.dev/v1alpha1/nodereports", n.Name).
			SetHeader("Accept", "application/json").DoRaw(t.Context())
		if r = (v1alpha1.NodeReport{}); err != nil || json.Unmarshal(body, &r) != nil || !wanted(r.Status) {
			return fmt.Errorf("it is %s", body)
		}
		return nil
	})
	return r
}

func nodeEvents(t *testing.T, n *fixture.Node, reason string) (messages []string) {
	t.Helper()
	events, err := n.Lab.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "source=swab,involvedObject.kind=Node,reason=" + reason})
	n.Must(err)
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

func setMode(t *testing.T, n *fixture.Node, mode string) {
	t.Helper()
	kubectl(t, n, "label", "--overwrite", "node", n.Name, "swab.dev/mode="+mode)
}

func TestAgent(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 1, Audit: true})
	live := fixture.UID(n.Start(n.Pod("live"))["live"])
	checkLivePods := watchLivePods(t, n, "live")
	leak := func() string {
		path := fixture.PodCgroup(live) + "/" + fixture.NewID()
		n.PlantCgroups(path)
		return path
	}
	first := leak()
	for range 60 {
		id := fixture.NewID()
		n.Write(fixture.CacheDir+"/lab-"+id+"-eth0", fixture.CacheEntry(id))
	}
	n.Backdate(fixture.CacheDir)
	stuck, dir := n.PlantPodDir(csiData, csiMount+"data")
	agent := n.StartAgent(quickPasses, noDelay)

	t.Log("By default it only reports, and it works without the CRD.")
	agent.AwaitPasses(3)
	agent.AwaitMetric(`swab_node_findings{kind="cni-cache",verdict="garbage"}`, 60)
	agent.AwaitMetric(`swab_node_free_pod_ips{family="ipv4"}`, 252)
	expectText(t, agent.Get("/healthz")+agent.Get("/readyz"), "ok\nok\n")
	if said := len(agent.Log(noCRD)); said != 1 || n.CgroupCopies(first) == 0 {
		t.Errorf("the missing CRD was logged %d times, and the leak has %d copies", said, n.CgroupCopies(first))
	}

	writesItsReport(t, n, agent, stuck)

	t.Log("The node's label turns removal on. Each removal is logged, and a pass makes one Event.")
	setMode(t, n, "remove")
	for _, line := range agent.AwaitLog("removed", 61) {
		if line.Kind == "" || line.Name == "" || line.Reason == "" || !strings.Contains(line.Evidence, "runtime does not know") {
			t.Errorf("got %+v", line)
		}
	}
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Mode == "remove" && s.Garbage == 0 && s.Removed == 0 })
	agent.AwaitMetric(`swab_node_removals_total{kind="cni-cache"}`, 60)
	if removed, stuck := nodeEvents(t, n, "Removed"), nodeEvents(t, n, "Stuck"); !slices.Equal(removed, []string{"Removed 1 cgroup, 60 cni-cache"}) || len(stuck) != 1 {
		t.Errorf("the Events are %q and %q", removed, stuck)
	}
	n.Read(dir + "/" + csiMount + "data")

	t.Log("A mistyped label pauses it.")
	setMode(t, n, "Report")
	agent.AwaitLog("only reporting", 1)
	paused := leak()
	if agent.AwaitPasses(3); n.CgroupCopies(paused) == 0 {
		t.Error("a paused agent removed something")
	}

	survivesAnOutage(t, n, agent)
	agent.Stop()

	confirmsBeforeRemoving(t, n, leak())
	checkLivePods()
}

func writesItsReport(t *testing.T, n *fixture.Node, agent *fixture.Agent, stuck string) {
	t.Log("The report is capped, has the most urgent first, and is not written while nothing changes.")
	installCRD(t, n)
	r := awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Garbage == 61 && s.Stuck == 1 })
	if s := r.Status; len(s.Findings) != 50 || s.Omitted != 12 || s.Findings[0].Name != stuck || s.Mode != "report" ||
		!s.StaleAfter.After(s.HeartbeatTime.Time) || r.OwnerReferences[0].Kind != "Node" {
		t.Errorf("got %+v", r)
	}
	table, err := n.Lab.Command(t.Context(), "kubectl", "get", "nodereports").Output()
	n.Must(err)
	expectText(t, strings.Join(strings.Fields(string(table)), " "), "NAME MODE GARBAGE STUCK UNKNOWN REMOVED UNSEEN HEARTBEAT node1 report 61 1 0 0")
	reportWrites := func() int {
		requests, err := n.Lab.Requests("swab")
		n.Must(err)
		return len(slices.DeleteFunc(requests, func(r lab.Request) bool { return r.Verb != "patch" }))
	}
	writes := reportWrites()
	if agent.AwaitPasses(3); reportWrites() != writes {
		t.Errorf("%d more writes of an unchanged report", reportWrites()-writes)
	}
}

func survivesAnOutage(t *testing.T, n *fixture.Node, agent *fixture.Agent) {
	t.Log("It skips passes while it cannot read the node, says so in the report, and recovers.")
	n.Must(n.StopRuntime(t.Context()))
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return len(s.Unseen) > 0 && s.Unseen[0].Source == "runtime" })
	n.Must(n.StartRuntime(t.Context()))
	n.Must(n.Lab.StopAPIServer())
	agent.AwaitLog("pass skipped", len(agent.Log("pass skipped"))+2)
	expectText(t, agent.Get("/healthz"), "ok")
	n.Must(n.Lab.StartAPIServer(t.Context()))
	setMode(t, n, "remove")
	agent.AwaitMetric(`swab_node_removals_total{kind="cgroup"}`, 2)
	if skipped, good := agent.Metric(`swab_node_passes_total{result="skipped"}`), agent.Metric("swab_node_last_good_pass_timestamp_seconds"); skipped < 2 || good <= 0 {
		t.Errorf("%v passes were skipped, and the last good one was at %v", skipped, good)
	}
}

func confirmsBeforeRemoving(t *testing.T, n *fixture.Node, unconfirmed string) {
	t.Log("One pass is never enough to remove a thing.")
	agent := n.StartAgent("-s", "3600", noDelay, "--mode=remove")
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool {
		return slices.ContainsFunc(s.Findings, func(f v1alpha1.Finding) bool { return f.Result == "deferred" })
	})
	agent.Kill()
	if n.CgroupCopies(unconfirmed) == 0 {
		t.Error("it was removed in the first pass")
	}

	t.Log("The label also overrides --mode=remove, and an unchanged report is written at each heartbeat.")
	setMode(t, n, "report")
	agent = n.StartAgent(quickPasses, noDelay, "--mode=remove", "--report-heartbeat=1s")
	agent.AwaitPasses(2)
	beat := awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Mode == "report" }).Status.HeartbeatTime
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.HeartbeatTime.After(beat.Time) && s.Garbage == 1 })
	agent.Stop()
}

func TestAgentInAPod(t *testing.T) {
	n := startNode(t)
	installCRD(t, n)
	fixture.Grant(t, n.Lab, fixture.DefaultAccount, fixture.AgentRules...)
	pod := n.Create(n.Pod("agent", n.RunsSwab(fixture.Static(t), "agent"), func(pod *corev1.Pod) {
		container := &pod.Spec.Containers[0]
		container.Env = []corev1.EnvVar{{Name: "SLEEP_INTERVAL", Value: "1"}, {Name: "SWAB_STARTUP_DELAY", Value: "0"}, {Name: "SWAB_MODE", Value: "remove"}, {Name: "SWAB_SKIP", Value: "ipam"}}
		// The pod has a network of its own, and the agent must listen there.
		container.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt32(8081)}}}
	}))
	n.AwaitPods("", 1, fixture.RunningOn(""))
	mounts := n.Read("/proc/1/mounts")
	cgroup := fixture.PodCgroup(fixture.UID(pod)) + "/" + fixture.NewID()
	n.PlantCgroups(cgroup)
	_, dir := n.PlantPodDir(csiData)
	n.Backdate(dir)
	n.Await("the agent to remove the node's leaks", func() error {
		if n.CgroupCopies(cgroup) > 0 || n.Exists(dir) {
			return fmt.Errorf("its log is %s", n.Sh("cat /var/log/pods/*/main/0.log"))
		}
		return nil
	})
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Mode == "remove" && len(s.Totals) == 6 })

	inAgent := func(flags ...string) fixture.Report {
		command := n.Lab.Command(t.Context(), "kubectl", append([]string{"exec", "agent", "--", "/swab", "node", "sweep", "-o", "json", "--only=ipam", "--skip=", anyAge}, flags...)...)
		return n.Parse(fixture.Exec(t, command))
	}
	n.Write(fixture.IPAMDir+"/net/10.9.0.1", fixture.NewID())
	holder := n.Hold("sh", "-c", "exec 9>>/run/swab.lock; flock 9; exec sleep 1d")
	expectUnseen(t, inAgent("--timeout=18s"), "lock", "another process holds it", "the agent's")
	n.Kill(holder)
	expect(t, inAgent(), "ipam", findings{"net/10.9.0.1": "garbage SandboxGone removed"})
	if after := n.Read("/proc/1/mounts"); after != mounts {
		t.Errorf("the node's mounts changed from\n%s\nto\n%s", mounts, after)
	}

	_, id, _ := strings.Cut(n.AwaitPhase("agent", corev1.PodRunning).Status.ContainerStatuses[0].ContainerID, "://")
	n.Must(n.StopKubelet(t.Context()))
	expectText(t, n.Sh(`crictl stop --timeout 120 "$1"; crictl inspect -o go-template --template '{{.status.reason}}' "$1"`, id), "Completed")
}
