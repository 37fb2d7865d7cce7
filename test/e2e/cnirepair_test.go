//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/test/fixture"
)

const (
	waiting      = "CNI repair is waiting"
	miswiredPods = `swab_node_findings{kind="cni",verdict="garbage"}`
	halted       = "swab_node_cni_repair_halted"
)

// repairFlags keep the sweep out of the way, to show that repair does not wait for it.
func repairFlags(more ...string) []string {
	return append([]string{"--startup-delay=1h", "--cni-repair-interval=1s"}, more...)
}

// identities says which pods there are, and how often each has restarted.
func identities(pods []corev1.Pod) (ids []string) {
	for _, pod := range pods {
		ids = append(ids, fmt.Sprint(pod.Name, " ", pod.UID, " ", pod.Status.ContainerStatuses[0].RestartCount))
	}
	return ids
}

// watchPods gives a check that these pods are neither replaced nor restarted.
func watchPods(t *testing.T, n *fixture.Node, selector string, count int, prefix string) func() {
	t.Helper()
	before := identities(n.AwaitPods(selector, count, fixture.RunningOn(prefix)))
	return func() {
		t.Helper()
		if diff := cmp.Diff(before, identities(n.AwaitPods(selector, count, fixture.RunningOn("")))); diff != "" {
			t.Errorf("the pods of %q changed:\n%s", selector, diff)
		}
	}
}

func awaitWaiting(n *fixture.Node, agent *fixture.Agent, what string) {
	n.Await("repair to wait for "+what, func() error {
		if lines := agent.Log(waiting); len(lines) == 0 || lines[len(lines)-1].For != what {
			return fmt.Errorf("the log is %s", &agent.Stderr)
		}
		return nil
	})
}

func labelled(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{key: value} }
}

func TestRepairAfterARebootOnAFallbackNetwork(t *testing.T) {
	n := startNode(t)
	installCRD(t, n)
	n.InstallCalico("kubernetes")
	n.SetCNIReady(true)
	n.Deploy("web", 2)
	n.Deploy("guarded", 1)
	n.Deploy("opted-out", 1, optOut)
	n.Deploy("typha", 1, labelled("k8s-app", "calico-typha"))
	n.Deploy("swab", 1, labelled("app.kubernetes.io/name", "swab"))
	n.Deploy("on-host", 1, hostNetwork)
	n.Start(n.Pod("bare", labelled("app", "bare")), n.Pod("finished", runOnce("true")))
	n.StartStatic(n.Pod("static", labelled("app", "static")))
	kubectl(t, n, "create", "poddisruptionbudget", "guarded", "--selector=app=guarded", "--min-available=1")
	const others, onPodNetwork = "app in (opted-out, typha, swab, bare, static)", "app, app notin (on-host, late)"
	n.AwaitPods(onPodNetwork, 8, fixture.RunningOn(fixture.CalicoPrefix))
	n.AwaitPhase("finished", corev1.PodSucceeded)

	n.UseFallback()
	n.Must(n.Reboot(t.Context()))
	checkAll := watchPods(t, n, onPodNetwork, 8, fixture.FallbackPrefix)
	checkOthers, checkGuarded := watchPods(t, n, others, 5, ""), watchPods(t, n, "app=guarded", 1, "")
	n.SetCNIReady(false)

	t.Log("It waits for the CNI's pod and then for its configuration. Without --mode=remove it only reports.")
	agent := n.StartAgent(repairFlags("--cni-repair=evict")...)
	awaitWaiting(n, agent, "the CNI's pod to be ready")
	n.SetCNIReady(true)
	awaitWaiting(n, agent, "the runtime to use Calico")
	n.DropFallback()
	agent.AwaitMetric(miswiredPods, 3)
	verdicts := map[string]string{}
	for _, f := range awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.Garbage == 3 }).Status.Findings {
		app, _, _ := strings.Cut(strings.TrimPrefix(f.Name, "default/"), "-")
		verdicts[app] = f.Verdict + " " + f.Reason
		expectText(t, f.Message, `was wired without Calico: the CNI cache shows it on the network "fallback"`)
	}
	if diff := cmp.Diff(map[string]string{
		"web": "garbage Miswired", "guarded": "garbage Miswired", "opted": "keep OptedOut", "typha": "keep Exempt", "swab": "keep Exempt",
		"bare": "stuck WouldNotComeBack", "static": "stuck WouldNotComeBack",
	}, verdicts); diff != "" {
		t.Error(diff)
	}
	agent.Stop()
	n.Deploy("late", 1)
	checkWellWired := watchPods(t, n, "app=late", 1, fixture.CalicoPrefix)

	t.Log("The default and off touch nothing, even with --mode=remove.")
	agent = n.StartAgent(repairFlags("--mode=remove")...)
	agent.AwaitMetric(miswiredPods, 3)
	agent.Stop()
	agent = n.StartAgent("--mode=remove", "--cni-repair=off", quickPasses, noDelay)
	if agent.AwaitPasses(2); agent.Metric(miswiredPods) != -1 {
		t.Error("pods were judged with --cni-repair=off")
	}
	agent.Stop()
	checkAll()

	t.Log("An agent that starts after the CNI turned ready evicts, and a budget holds.")
	agent = n.StartAgent(repairFlags("--mode=remove", "--cni-repair=evict")...)
	checkRepaired := watchPods(t, n, "app=web", 2, fixture.CalicoPrefix)
	expectText(t, agent.AwaitLog("could not remove", 1)[0].Error, "disruption budget")
	checkGuarded()
	agent.Stop()

	t.Log("A delete goes past the budget, and a longer plugin chain marks nothing.")
	n.ConfigureCalico("kubernetes", `, {"type": "loopback"}`)
	agent = n.StartAgent(repairFlags("--mode=remove", "--cni-repair=delete")...)
	n.AwaitPods("app=guarded", 1, fixture.RunningOn(fixture.CalicoPrefix))
	agent.AwaitMetric(miswiredPods, 0)
	agent.Stop()
	if lines := agent.Log("removed"); len(lines) != 1 || !strings.HasPrefix(lines[0].Pod, "default/guarded") {
		t.Errorf("got %+v", lines)
	}
	checkRepaired()
	checkWellWired()
	checkOthers()
	n.AwaitPhase("finished", corev1.PodSucceeded)
}

func TestRepairByCalicosAnnotations(t *testing.T) {
	for _, datastore := range []string{"kubernetes", "etcdv3"} {
		t.Run(datastore, func(t *testing.T) {
			n := startNode(t)
			n.InstallCalico(datastore)
			n.Deploy("healthy", 1)
			checkHealthy := watchPods(t, n, "app=healthy", 1, fixture.CalicoPrefix)
			n.UseFallback()
			for name, annotations := range map[string]map[string]string{
				"missing": {"cni.projectcalico.org/ipv4pools": `["default"]`},
				"blank":   {"cni.projectcalico.org/podIP": ""},
				"stale":   {"cni.projectcalico.org/podIP": "10.252.0.99/32", "cni.projectcalico.org/containerID": fixture.NewID()},
			} {
				n.Deploy(name, 1, func(pod *corev1.Pod) { pod.Annotations = annotations })
			}
			const miswired = "app in (missing, blank, stale)"
			checkMiswired := watchPods(t, n, miswired, 3, fixture.FallbackPrefix)
			n.DropFallback()
			// A power cut leaves the cache's files empty.
			n.Sh(`truncate -s 0 "$1"/*`, fixture.CacheDir)
			// Readiness is stamped in whole seconds, and must come after the sandboxes.
			n.Sh(`now=$(date +%s); until [ "$(date +%s)" != "$now" ]; do sleep 0.1; done`)
			n.SetCNIReady(true)
			agent := n.StartAgent(repairFlags("--mode=remove", "--cni-repair=evict")...)
			if datastore == "kubernetes" {
				n.AwaitPods(miswired, 3, fixture.RunningOn(fixture.CalicoPrefix))
			} else {
				agent.AwaitMetric(`swab_node_findings{kind="cni",verdict="unknown"}`, 4)
				checkMiswired()
			}
			agent.Stop()
			checkHealthy()
		})
	}
}

// This uses the flags for a CNI other than Calico.
func TestRepairStopsWhenItDoesNotHelp(t *testing.T) {
	n := startNode(t)
	n.InstallCalico("etcdv3")
	n.SetCNIReady(true)
	n.UseFallback()
	n.Deploy("web", 3, func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Spec.Tolerations = "", nil })
	original := identities(n.AwaitPods("app=web", 3, fixture.RunningOn(fixture.FallbackPrefix)))
	n.DropFallback()
	flags := repairFlags("--mode=remove", "--cni-repair=delete", "--cni-network="+fixture.CalicoNetwork, "--cni-pod-selector=k8s-app=calico-node")

	// The cordon holds the first replacement back until the fallback has returned.
	kubectl(t, n, "cordon", n.Name)
	agent := n.StartAgent(flags...)
	agent.AwaitLog("removed", 1)
	agent.Kill()
	n.UseFallback()
	kubectl(t, n, "uncordon", n.Name)
	now := identities(n.AwaitPods("app=web", 3, fixture.RunningOn(fixture.FallbackPrefix)))
	if replaced := slices.DeleteFunc(now, func(id string) bool { return slices.Contains(original, id) }); len(replaced) != 1 {
		t.Errorf("repair began with %q, not with one pod", replaced)
	}
	checkUntouched := watchPods(t, n, "app=web", 3, fixture.FallbackPrefix)
	n.DropFallback()

	for range 2 {
		agent = n.StartAgent(flags...)
		agent.AwaitMetric(halted, 1)
		agent.AwaitMetric(`swab_node_findings{kind="cni",verdict="stuck"}`, 3)
		agent.Stop()
		checkUntouched()
	}
	if events := nodeEvents(t, n, "CNIRepairHalted"); len(events) != 1 {
		t.Errorf("the Events are %q", events)
	}

	t.Log("It resumes once a new pod shows that the CNI works.")
	agent = n.StartAgent(flags...)
	n.Start(n.Pod("proof"))
	n.AwaitPods("app=web", 3, fixture.RunningOn(fixture.CalicoPrefix))
	agent.AwaitMetric(halted, 0)
	agent.Stop()
}
