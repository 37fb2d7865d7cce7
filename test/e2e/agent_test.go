//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

const (
	noCRD       = "the NodeReport CRD is not installed, so findings are only in the log, the metrics and Events"
	oldCRD      = "the NodeReport CRD is older than this agent, so the report lacks its newer fields; upgrade the chart, or run kubectl apply -f deploy/crds"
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
	gone, goneDir := n.PlantPodDir(csiData)
	n.Backdate(goneDir)
	agent := n.StartAgent(quickPasses, noDelay)

	t.Log("By default it only reports, and it works without the CRD.")
	agent.AwaitPasses(3)
	agent.AwaitMetric(`swab_node_findings{kind="cni-cache",verdict="garbage"}`, 60)
	agent.AwaitMetric(`swab_node_free_pod_ips{family="ipv4"}`, 252)
	expectText(t, agent.Get("/healthz")+agent.Get("/readyz"), "ok\nok\n")
	if said := len(agent.Log(noCRD)); said != 1 || n.CgroupCopies(first) == 0 {
		t.Errorf("the missing CRD was logged %d times, and the leak has %d copies", said, n.CgroupCopies(first))
	}

	writesItsReport(t, n, agent, stuck, gone)
	logsEachLeakOnce(t, n, agent, stuck, gone)
	resume := countsWhilePaused(t, n, agent)
	if n.CgroupCopies(first) == 0 || !n.Exists(goneDir) || len(agent.Log("removed")) > 0 {
		t.Error("something was removed from a paused node")
	}

	t.Log("With the pause ended as swab scan suggests, the node's label has turned removal on. Each removal is logged, and a pass makes one Event.")
	garbageBytes := agent.Metric(`swab_node_garbage_bytes{kind="pod-dir"}`)
	n.Must(n.Lab.Command(t.Context(), "sh", "-c", resume).Run())
	logsTheEvidence(t, agent.AwaitLog("removed", 62))
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Mode == "remove" && s.Garbage == 0 && s.Removed == 0 })
	agent.AwaitMetric(`swab_node_removals_total{kind="cni-cache"}`, 60)
	agent.AwaitMetric(`swab_node_removed_bytes_total{kind="pod-dir"}`, garbageBytes)
	agent.AwaitMetric(`swab_node_garbage_bytes{kind="pod-dir"}`, 0)
	agent.AwaitMetric("swab_node_paused", 0)
	if removed, stuck := nodeEvents(t, n, "Removed"), nodeEvents(t, n, "Stuck"); !slices.Equal(removed, []string{"Removed 1 cgroup, 60 cni-cache, 1 pod-dir"}) || len(stuck) != 1 {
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
	removals := awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Removals.Total == 63 }).Status.Removals
	agent.Stop()

	unconfirmed := leak()
	confirmsBeforeRemoving(t, n, unconfirmed)
	t.Log("The running total has outlasted two restarts.")
	after := awaitReport(t, n, func(v1alpha1.NodeReportStatus) bool { return true }).Status.Removals
	if diff := cmp.Diff(removals, after); diff != "" || garbageBytes <= 0 || float64(after.Bytes) < garbageBytes || after.LastTime == nil {
		t.Errorf("it is %+v, and a pod directory had %v bytes\n%s", after, garbageBytes, diff)
	}
	suggestsHowToRemoveAnExcludedKind(t, n, dir, unconfirmed)
	checkLivePods()
}

func logsTheEvidence(t *testing.T, lines []fixture.LogLine) {
	t.Helper()
	for _, line := range lines {
		if line.Kind == "" || line.Name == "" || line.Reason == "" || !strings.Contains(line.Evidence, "know") {
			t.Errorf("got %+v", line)
		}
	}
}

func writesItsReport(t *testing.T, n *fixture.Node, agent *fixture.Agent, stuck, gone string) {
	t.Log("The report is written even under the first release's CRD. It is capped, has the most urgent first, and is not written while nothing changes.")
	kubectl(t, n, "apply", "-f", "testdata/first-release-crd.yaml")
	r := awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Garbage == 62 && s.Stuck == 1 })
	if s := r.Status; len(s.Findings) != 50 || s.Omitted != 13 || s.Findings[0].Name != stuck || s.Findings[1].Name != gone || s.Mode != "report" ||
		!s.StaleAfter.After(s.HeartbeatTime.Time) || s.StaleAfter.Sub(s.HeartbeatTime.Time) > 10*time.Minute || r.OwnerReferences[0].Kind != "Node" {
		t.Errorf("got %+v", r)
	}
	agent.AwaitLog(oldCRD, 1)
	expectText(t, reportTable(t, n), "NAME MODE GARBAGE STUCK UNKNOWN REMOVED UNSEEN HEARTBEAT node1 report 62 1 0 0")
	expectText(t, scanCluster(t, n).Stdout, "stuck: node node1 [LeftOnNode]", "Nodes: 1 in the mode report.")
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

// reportTable gives the words that kubectl prints.
func reportTable(t *testing.T, n *fixture.Node) string {
	var table []byte
	// A new CRD is served before discovery lists it.
	n.Await("kubectl to list the NodeReports", func() (err error) {
		table, err = n.Lab.Command(t.Context(), "kubectl", "get", "nodereports").Output()
		return err
	})
	return strings.Join(strings.Fields(string(table)), " ")
}

func scanCluster(t *testing.T, n *fixture.Node, flags ...string) fixture.Outcome {
	return fixture.Exec(t, n.Lab.Command(t.Context(), n.Binary, append([]string{"scan"}, flags...)...))
}

func logsEachLeakOnce(t *testing.T, n *fixture.Node, agent *fixture.Agent, stuck, gone string) {
	t.Log("The report says when the runtime is down. The log names each leak once, even with skipped passes in between.")
	n.Must(n.StopRuntime(t.Context()))
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return len(s.Unseen) > 0 && s.Unseen[0].Source == "runtime" })
	n.Must(n.StartRuntime(t.Context()))
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return len(s.Unseen) == 0 })
	agent.AwaitPasses(1)
	garbage, stuckLines := agent.Log("found garbage"), agent.Log("found something stuck")
	if len(garbage) != 62 || !slices.ContainsFunc(garbage, func(line fixture.LogLine) bool { return line.Name == gone }) ||
		len(stuckLines) != 1 || stuckLines[0].Name != stuck || len(agent.Log(oldCRD)) != 1 {
		t.Errorf("it logged %d as garbage, %+v as stuck, and the old CRD %d times", len(garbage), stuckLines, len(agent.Log(oldCRD)))
	}
}

// countsWhilePaused leaves the node paused and in the mode remove, and gives the command that ends the pause.
func countsWhilePaused(t *testing.T, n *fixture.Node, agent *fixture.Agent) string {
	t.Log("A node marked swab.dev/keep is still judged, and everything says that it is paused.")
	installCRD(t, n)
	n.Await("the new CRD to be served", func() error {
		if table := reportTable(t, n); !strings.Contains(table, "PAUSED") {
			return errors.New(table)
		}
		return nil
	})
	markNode(t, n, `"true"`)
	setMode(t, n, "remove")
	agent.AwaitPasses(3)
	s := awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Paused && s.Mode == "remove" }).Status
	if s.Garbage != 62 || s.Stuck != 1 || s.Findings[1].Result != "paused" || s.Removals.Total != 0 || s.Interval != "300ms" ||
		s.Detected == nil || !strings.Contains(s.Detected.Socket, ".sock") || len(s.Detected.Kinds) < len(s.Totals) {
		t.Errorf("got %+v", s)
	}
	expectText(t, reportTable(t, n), "HEARTBEAT PAUSED TOTAL-REMOVED LAST-REMOVAL node1 remove 62 1 0 0", " true 0")
	page := agent.Get("/metrics")
	expectText(t, page, "swab_node_paused 1", `swab_node_mode{mode="remove"} 1`, `swab_node_mode{mode="report"} 0`,
		`swab_node_findings{kind="cni-cache",verdict="garbage"} 60`, `swab_build_info{version="`+s.AgentVersion+`"} 1`)
	if deadline := fixture.MetricIn(page, "swab_node_pass_deadline_timestamp_seconds"); deadline < float64(time.Now().Unix()) {
		t.Errorf("a working agent has the deadline %v", deadline)
	}

	_, err := n.Lab.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "agentless"}}, metav1.CreateOptions{})
	n.Must(err)
	scan := scanCluster(t, n).Stdout
	expectText(t, strings.Join(strings.Fields(scan), " "), "node node1 [NodePaused]", "node agentless [ReportMissing]",
		"Nodes: 1 paused (node1), 1 with no report.", "cgroup 1 1 - 0 0 cni-cache 1 60")
	document := scanCluster(t, n, "-o=json").Stdout
	expectText(t, document, `"nodeTotals": [`, `{"kind":"cni-cache","nodes":1,"garbage":60,`)
	kubectl(t, n, "delete", "node", "agentless")
	var result struct {
		Findings []struct{ Steps []struct{ Command string } }
	}
	n.Must(json.Unmarshal([]byte(document), &result))
	// The most urgent finding is the last, and its first step is for what is stuck.
	return result.Findings[len(result.Findings)-1].Steps[1].Command
}

func survivesAnOutage(t *testing.T, n *fixture.Node, agent *fixture.Agent) {
	t.Log("It skips passes while it cannot reach the API server, and recovers.")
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

func suggestsHowToRemoveAnExcludedKind(t *testing.T, n *fixture.Node, stuckDir, cgroup string) {
	t.Log("For garbage that the agent's --remove leaves out, swab scan gives a command that removes it.")
	n.Sh(`rm -r "$1"`, stuckDir)
	setMode(t, n, "remove")
	agent := n.StartAgent("-s", "3600", noDelay, "--remove=ipam")
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool {
		return len(s.Findings) > 0 && s.Findings[0].Result == "excluded"
	})
	agent.Stop()
	_, command, _ := strings.Cut(scanCluster(t, n).Stdout, "\n    swab ")
	command, _, _ = strings.Cut(command, "\n")
	// The command is for the agent's pod too, where the agent's settings apply.
	if outcome := n.Exec("sh", "-c", "SWAB_REMOVE=ipam "+n.Binary+" "+command); n.CgroupCopies(cgroup) > 0 {
		t.Errorf("swab %s left it: %+v", command, outcome)
	}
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
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool {
		return s.Mode == "remove" && len(s.Totals) >= 6 && !slices.ContainsFunc(s.Totals, func(total v1alpha1.Total) bool { return total.Kind == "ipam" })
	})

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
