package scan_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fakecluster"
)

// reportOf was written at 10:00, and it is 12:00 now.
func reportOf(node, staleAfterHour, status string) fakecluster.Object {
	return object("NodeReport", node).UID(types.UID("report-" + node)).
		With(`status: {heartbeatTime: "2030-01-01T10:00:00Z", staleAfter: "2030-01-01T` + staleAfterHour + `:00:00Z", ` + status + "}")
}

func TestNodes(t *testing.T) {
	const taint = "taints: [{key: swab.dev/draining, effect: NoSchedule}]"
	node := object("Node", "n1")
	nodeReport := func(staleAfterHour, status string) objects { return objects{reportOf("n1", staleAfterHour, status)} }
	run(t, []testCase{
		{name: "reports a drain's taint on an uncordoned node", objects: objects{node.With("spec: {" + taint + "}")}, want: `
stuck: node n1 [DrainTaintLeft]
  it is uncordoned, and the taint swab.dev/draining still keeps pods off it
  Next: Remove the taint. Risk: pods are scheduled there again.
    swab undrain n1
1 finding in 1 object.`},
		{name: "does not report the taint on a cordoned node", objects: objects{node.With("spec: {unschedulable: true, " + taint + "}")}, want: `
0 findings in 1 object.`},
		{name: "does not report a clean node", objects: nodeReport("13", "removed: 3"), want: `
Nodes: 1 in the mode report.
0 findings in 1 object.`},
		{name: "does not call a node clean on a stale report", objects: nodeReport("11", ""), want: `
unknown: node n1 [ReportStale]
  stale, written 120m ago: its agent reports 0 garbage, 0 stuck and 0 unknown
  Next: Find out why its agent has stopped. Risk: none, it only reads.
    kubectl get pods --all-namespaces --field-selector=spec.nodeName=n1
Nodes: 1 with a stale report.
1 finding in 1 object.`},
		{name: "does not call a node clean whose agent cannot see all", objects: nodeReport("13", "unseen: [{source: runtime}]"), want: `
unknown: node n1 [LeftOnNode]
  its agent reports 0 garbage, 0 stuck and 0 unknown; it cannot see runtime
  Next: On n1, list what is left and why. Risk: none, it only reads.
    swab node scan
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "reports garbage", objects: nodeReport("13", "garbage: 1, findings: [{kind: sandbox, verdict: garbage, reason: PodGone, message: its pod is gone}]"), want: `
garbage: node n1 [LeftOnNode]
  its agent reports 1 garbage, 0 stuck and 0 unknown; first, a sandbox as garbage (PodGone): its pod is gone
  Next: On n1, remove the garbage. Risk: the logs of pods that are gone go too.
    swab node sweep
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "names the flag that a kind needs", objects: nodeReport("13", "garbage: 1, findings: [{kind: host-port, verdict: garbage, reason: SandboxGone, message: unused}]"), want: `
garbage: node n1 [LeftOnNode]
  its agent reports 1 garbage, 0 stuck and 0 unknown; first, a host-port as garbage (SandboxGone): unused
  Next: On n1, remove the garbage of this kind. Risk: swab removes this kind only when asked to, so read 'swab node scan' first.
    swab node sweep --remove host-port
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "names a kind that the agent's --remove leaves out", objects: nodeReport("13", "garbage: 1, findings: [{kind: netns, verdict: garbage, reason: R, message: m, result: excluded}]"), want: `
garbage: node n1 [LeftOnNode]
  its agent reports 1 garbage, 0 stuck and 0 unknown; first, a netns as garbage (R): m
  Next: On n1, remove the garbage of this kind. Risk: swab removes this kind only when asked to, so read 'swab node scan' first.
    swab node sweep --remove netns
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "does not put other text from a report in a command", objects: nodeReport("13", "garbage: 1, findings: [{kind: 'a; b', verdict: garbage, reason: R, message: m, result: excluded}]"), want: `
garbage: node n1 [LeftOnNode]
  its agent reports 1 garbage, 0 stuck and 0 unknown; first, a a; b as garbage (R): m
  Next: On n1, remove the garbage. Risk: the logs of pods that are gone go too.
    swab node sweep
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "does not suggest a sweep for a pod on the wrong network", objects: nodeReport("13", "garbage: 1, findings: [{kind: cni, pod: shop/web, verdict: garbage, reason: Miswired, message: m}]"), want: `
garbage: node n1 [LeftOnNode]
  its agent reports 1 garbage, 0 stuck and 0 unknown; first, a cni as garbage (Miswired): m
  Next: Replace the pod shop/web, or let the agent do so with --mode=remove and --cni-repair=evict. Risk: the pod stops, and its emptyDir volumes are lost.
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "puts what is stuck before garbage",
			objects: nodeReport("13", "garbage: 1, stuck: 1, findings: [{verdict: keep}, {kind: poddir, verdict: stuck, reason: Mounted, message: a volume is mounted}]"), want: `
stuck: node n1 [LeftOnNode]
  its agent reports 1 garbage, 1 stuck and 0 unknown; first, a poddir as stuck (Mounted): a volume is mounted
  Next: On n1, restart the kubelet, which stops and unmounts what is left. Risk: none, the containers of live pods are kept.
    systemctl restart kubelet
Nodes: 1 in the mode report.
1 finding in 1 object.`},
	})
}

func TestPausedAndWaitingNodes(t *testing.T) {
	const garbage = "mode: remove, garbage: 1, findings: [{kind: netns, verdict: garbage, reason: SandboxGone, message: unused, result: paused}]"
	const paused = `
garbage: node n1 [NodePaused]
  it is paused with swab.dev/keep, so nothing is removed; its agent reports 1 garbage, 0 stuck and 0 unknown; first, a netns as garbage (SandboxGone): unused
  Next: To let swab remove the garbage, take swab.dev/keep off n1. Risk: someone may have paused the node to investigate it, and an agent in the mode remove acts in its next pass.
    kubectl patch node/n1 -p '{"metadata":{"labels":{"swab.dev/keep":null},"annotations":{"swab.dev/keep":null}}}'
Nodes: 1 paused (n1).
1 finding in 1 object.`
	run(t, []testCase{
		{name: "does not suggest a sweep on a paused node", objects: objects{reportOf("n1", "13", "paused: true, "+garbage)}, want: paused},
		{name: "sees the pause under a CRD that lacks the field", objects: objects{reportOf("n1", "13", garbage)}, want: paused},
		{name: "names a paused node that is clean, without a finding", objects: objects{reportOf("n1", "13", "mode: remove, paused: true")}, want: `
Nodes: 1 paused (n1).
0 findings in 1 object.`},
		{name: "says what CNI repair waits for", objects: objects{reportOf("n1", "13", "cniRepairWaiting: the runtime to use Calico")}, want: `
keep: node n1 [CNIRepairWaiting]
  CNI repair there is waiting for the runtime to use Calico
  Next: If that lasts, check the CNI's pod on the node. Risk: none, it only reads.
    kubectl get pods --all-namespaces --field-selector=spec.nodeName=n1
Nodes: 1 in the mode report.
1 finding in 1 object.`},
		{name: "gives the interval of a stale report, and does not repeat its wait", objects: objects{reportOf("n1", "11", "interval: 10s, cniRepairWaiting: x")}, want: `
unknown: node n1 [ReportStale]
  stale, written 120m ago by an agent with an interval of 10s: its agent reports 0 garbage, 0 stuck and 0 unknown
  Next: Find out why its agent has stopped. Risk: none, it only reads.
    kubectl get pods --all-namespaces --field-selector=spec.nodeName=n1
Nodes: 1 with a stale report.
1 finding in 1 object.`},
	})
}

func TestNodesWithoutAnAgent(t *testing.T) {
	n1, n2, clean := object("Node", "n1"), object("Node", "n2"), reportOf("n1", "13", "mode: remove")
	const next = `
  Next: See whether an agent's pod runs there. Risk: none, it only reads.
    kubectl get pods --all-namespaces --field-selector=spec.nodeName=n2
Nodes: 1 in the mode remove, 1 with no report.
1 finding in 3 objects.`
	run(t, []testCase{
		{name: "names a node that lacks the report that others have", objects: objects{n1, n2, clean}, want: `
unknown: node n2 [ReportMissing]
  other nodes have an agent, and none has reported on this one` + next},
		{name: "gives a new node time", objects: objects{n1, n2.Created(9 * time.Minute), clean}, want: `
keep: node n2 [ReportMissing]
  other nodes have an agent, and none has reported on this one; it joined only 9m ago` + next},
		{name: "accepts it on a node that is opted out", objects: objects{n1, n2.Label("swab.dev/keep", "true"), clean}, want: `
keep: node n2 [ReportMissing]
  other nodes have an agent, and none has reported on this one; it is marked swab.dev/keep` + next},
		{name: "does not name nodes that cannot run an agent, or are going", objects: objects{
			n1.Label("kubernetes.io/os", "linux"), clean, n2.Label("kubernetes.io/os", "windows"), object("Node", "n3").Label("type", "virtual-kubelet"),
			object("Node", "n4").Label("eks.amazonaws.com/compute-type", "fargate"), object("Node", "n5").DeletedAt(fakecluster.Now, 0),
		}, want: `
Nodes: 1 in the mode remove.
Too young to judge: 1 deletion. --stuck-after sets the age.
0 findings in 6 objects.`},
		{name: "says nothing in a cluster that has no agents", objects: objects{n1, n2}, want: `
0 findings in 2 objects.`},
		{name: "does not name a node when the reports cannot be read", objects: objects{n1, n2, clean}, forbidden: "full nodereports.swab.dev", want: `
0 findings in 3 objects.
unseen: nodereports.swab.dev`},
	})
}

func TestFleetTotals(t *testing.T) {
	removals := func(total, hour string) string {
		return `removals: {total: ` + total + `, bytes: 1024, lastTime: "2030-01-01T` + hour + `:00:00Z"}, `
	}
	c := testCase{objects: objects{
		reportOf("n1", "13", "mode: remove, "+removals("5", "08")+
			"totals: [{kind: pod-log, garbage: 3, removed: 1, garbageBytes: 3072, removedBytes: 1024}, {kind: netns, garbage: 2, removed: 2}, {kind: cgroup, healthy: 9, keep: 1}]"),
		reportOf("n2", "13", "mode: report, "+removals("2", "10")+"totals: [{kind: pod-log, garbage: 1, garbageBytes: 1024, unknown: 4}]"),
		// This is all that the first release writes.
		reportOf("n3", "13", "mode: report, totals: [{kind: ipam, garbage: 71, stuck: 1}]"),
		reportOf("stale", "11", "mode: report, "+removals("100", "11")+"totals: [{kind: ipam, garbage: 1000}]"),
	}}
	result, _ := c.scan(t)
	const wantLines = `
Nodes: 2 in the mode report, 1 in the mode remove, 1 with a stale report.
Removed so far: 7 (2.0 KiB), most recently 120m ago.
KIND     NODES  GARBAGE  SIZE     STUCK  UNKNOWN
ipam     1      71       -        1      0
pod-log  2      3        3.0 KiB  0      4

1 finding in 4 objects.`
	if got := strings.Join(result.Lines(), "\n"); !strings.HasSuffix(got, wantLines) {
		t.Errorf("got\n%s", got)
	}
	const wantJSON = `[{"kind":"ipam","nodes":1,"garbage":71,"garbageBytes":0,"stuck":1,"unknown":0},` +
		`{"kind":"pod-log","nodes":2,"garbage":3,"garbageBytes":3072,"stuck":0,"unknown":4}]`
	if got, err := json.Marshal(result.Fleet.Totals); err != nil || string(got) != wantJSON {
		t.Errorf("got %s, %v", got, err)
	}
}
