package scan_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fakecluster"
)

type objects = []fakecluster.Object

var object = fakecluster.New

type testCase struct {
	name              string
	objects, justGone objects
	forbidden         string
	namespace         string
	options           scan.Options
	want              string
}

func (c testCase) scan(t *testing.T) (scan.Result, []report.Unseen) {
	v := fakecluster.Cluster{Objects: c.objects, JustGone: c.justGone, Errors: map[string]error{c.forbidden: fakecluster.ErrForbidden}}.View()
	c.options.Namespace, c.options.StuckAfter, c.options.FinishedPods = c.namespace, 5*time.Minute, 2
	result := scan.Run(t.Context(), v, c.options)
	return result, v.Unseen()
}

func run(t *testing.T, cases []testCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result, unseen := c.scan(t)
			lines := slices.DeleteFunc(result.Lines(), func(line string) bool { return line == "" })
			for _, u := range unseen {
				lines = append(lines, "unseen: "+u.Source)
			}
			if diff := cmp.Diff(c.want, "\n"+strings.Join(lines, "\n")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestObjects(t *testing.T) {
	owner, key := object("ConfigMap", "shop/owner"), object("Secret", "shop/key")
	stuck := owner.Deleted("example.com/cleanup").ManagedBy("shop-operator")
	apiDown := object("APIService", "v1.down.example.com").With(`status: {conditions: [{type: Available, status: "False", reason: Timeout, message: no answer}]}`)
	run(t, []testCase{
		{name: "finds nothing in a healthy cluster", objects: objects{owner, key.OwnedBy(owner)}, want: `
0 findings in 2 objects.`},
		{name: "groups stuck deletions by cause, and puts them after garbage", objects: append(fakecluster.Many(5, stuck), key.OwnedBy(owner)), want: `
garbage: owner ConfigMap/owner [OwnersGone]
  owner v1 ConfigMap "owner" is gone; the collector will delete the dependent
  Affects: secret/key in shop
  Next: To keep it, remove the reference. Risk: nothing will collect it.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
stuck: finalizer example.com/cleanup [ControllerMissing]
  last written by shop-operator; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster
  Affects: configmap/owner-00 in shop, configmap/owner-01 in shop, configmap/owner-02 in shop and 2 more
  Since: 2030-01-01T11:00:00Z (60m ago)
  Next: Install or start the controller that handles example.com/cleanup. Risk: it acts on all its objects, not only this one.
2 findings in 6 objects.`},
		{name: "does not report a young deletion", objects: objects{stuck.DeletedAt(fakecluster.Now.Add(-time.Minute), 0)}, want: `
Too young to judge: 1 deletion. --stuck-after sets the age.
0 findings in 1 object.`},
		{name: "does not report what has gone since it was listed", justGone: objects{stuck, key.OwnedBy(object("Widget", "shop/gone"))}, want: `
0 findings in 2 objects.`},
		{name: "does not report an owner that only the list missed", objects: objects{owner, key.OwnedBy(owner)}, forbidden: "list configmaps", want: `
0 findings in 1 object.
unseen: configmaps`},
		{name: "does not call an object garbage when its owner cannot be read", objects: objects{key.OwnedBy(owner)}, forbidden: "configmaps", want: `
unknown: owner ConfigMap/owner [OwnerUnknown]
  owner v1 ConfigMap "owner" may exist, as configmaps cannot be read: forbidden: no access
  Affects: secret/key in shop
1 finding in 1 object.
unseen: configmaps`},
		{name: "shows three of a reason", objects: fakecluster.Many(5, key.Deleted()), want: `
stuck: secret shop/key-00 [CleanupPending]
  no finalizer holds it, so the request that deleted it was probably cut short
  Affects: secret/key-00 in shop
  Since: 2030-01-01T11:00:00Z (60m ago)
  Next: Delete it again. Risk: none, it is already being deleted.
    kubectl delete secret/key-00 --wait=false -n shop
stuck: secret shop/key-01 [CleanupPending]
  no finalizer holds it, so the request that deleted it was probably cut short
  Affects: secret/key-01 in shop
  Since: 2030-01-01T11:00:00Z (60m ago)
  Next: Delete it again. Risk: none, it is already being deleted.
    kubectl delete secret/key-01 --wait=false -n shop
stuck: secret shop/key-02 [CleanupPending]
  no finalizer holds it, so the request that deleted it was probably cut short
  Affects: secret/key-02 in shop
  Since: 2030-01-01T11:00:00Z (60m ago)
  Next: Delete it again. Risk: none, it is already being deleted.
    kubectl delete secret/key-02 --wait=false -n shop
… and 2 more of CleanupPending, which -o wide lists
5 findings in 5 objects.`},
		{name: "names an unavailable API", objects: objects{apiDown}, want: `
stuck: apiservice v1.down.example.com [APIServiceUnavailable]
  apiservice/v1.down.example.com is unavailable (Timeout): no answer
1 finding in 1 object.`},
		{name: "does not look outside the namespace that was asked for", objects: objects{apiDown, stuck, object("Secret", "ops/key")}, namespace: "ops", want: `
0 findings in 1 object.`},
	})
}

func TestPods(t *testing.T) {
	node, pod := object("Node", "n1"), object("Pod", "shop/db").Label("app", "db")
	running := pod.With(`spec: {nodeName: n1}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`)
	failed := object("Pod", "shop/failed").With("status: {phase: Failed}")
	budget := func(name, status string) fakecluster.Object {
		return object("PodDisruptionBudget", "shop/"+name).With("spec: {selector: {matchLabels: {app: db}}}, status: {" + status + "}")
	}
	const tight, loose = "expectedPods: 1, currentHealthy: 1, desiredHealthy: 1", "expectedPods: 2, currentHealthy: 2, desiredHealthy: 1, disruptionsAllowed: 1"
	run(t, []testCase{
		{name: "reports many finished pods", objects: objects{failed, pod.With("status: {phase: Succeeded}")}, want: `
garbage: namespace shop [FinishedPods]
  it has 2 finished pods
  Next: Delete those that ended over a day ago. Risk: their logs go with them; it runs until it is stopped.
    swab controller --enable-pod-gc --pod-gc-namespaces=shop --delete-succeeded-after=24h --delete-failed-after=24h
1 finding in 2 objects.`},
		{name: "does not count pods that run, are opted out, are terminating or are elsewhere", objects: objects{
			failed, node, running, object("Pod", "shop/kept").Label("swab.dev/keep", "true").With("status: {phase: Failed}"),
			object("Pod", "shop/going").DeletedAt(fakecluster.Now, 0).With("status: {phase: Failed}"), object("Pod", "ops/done").With("status: {phase: Failed}"),
		}, want: `
Too young to judge: 1 deletion. --stuck-after sets the age.
0 findings in 6 objects.`},
		{name: "reports pods on a node that is gone", objects: objects{running}, want: `
stuck: node n1 [NodeGone]
  node/n1 does not exist, and a pod collector should remove its pods within a minute or so
  Affects: pod/db in shop
  Next: If they stay, check that kube-controller-manager runs. Risk: none, it only reads.
1 finding in 1 object.`},
		{name: "does not call a node gone when nodes cannot be listed", objects: objects{running}, forbidden: "list nodes", want: `
0 findings in 1 object.
unseen: nodes`},
		{name: "does not call a node gone when that cannot be confirmed", objects: objects{running}, forbidden: "get nodes", want: `
0 findings in 1 object.
unseen: nodes`},
		{name: "reports a budget that never allows an eviction", objects: objects{node, running, budget("a", tight)}, want: `
stuck: poddisruptionbudget.policy shop/a [BudgetNeverAllows]
  no drain can evict such a pod: budget shop/a can never allow it: it requires 1 healthy of 1; add a replica or relax the budget
  Affects: pod/db in shop
  Next: Review the budget. Risk: none, it only reads.
    kubectl describe poddisruptionbudget/a -n shop
1 finding in 3 objects.`},
		{name: "reports a pod with two budgets", objects: objects{node, running, budget("a", loose), budget("b", loose)}, want: `
stuck: poddisruptionbudget.policy shop/a,b [MultipleBudgets]
  no drain can evict such a pod: the budgets shop/a and shop/b select it, and a pod with more than one can never be evicted
  Affects: pod/db in shop
  Next: Review the budget. Risk: none, it only reads.
    kubectl describe poddisruptionbudget/a -n shop
1 finding in 4 objects.`},
		{name: "reports a budget that keeps an unready pod", objects: objects{node, pod.With("status: {phase: Running}"), budget("a", "expectedPods: 1, desiredHealthy: 1")}, want: `
stuck: poddisruptionbudget.policy shop/a [BudgetUnhealthy]
  no drain can evict such a pod: it is not ready, and budget shop/a (0 healthy, 1 required) keeps unready pods until enough recover; set its unhealthyPodEvictionPolicy to AlwaysAllow
  Affects: pod/db in shop
  Next: Review the budget. Risk: none, it only reads.
    kubectl describe poddisruptionbudget/a -n shop
1 finding in 3 objects.`},
		{name: "reports a budget that cannot be computed",
			objects: objects{node, running, budget("a", "conditions: [{type: DisruptionAllowed, reason: SyncFailed, message: no controller}]")}, want: `
stuck: poddisruptionbudget.policy shop/a [BudgetBroken]
  no drain can evict such a pod: budget shop/a cannot be computed, and allows nothing: no controller
  Affects: pod/db in shop
  Next: Review the budget. Risk: none, it only reads.
    kubectl describe poddisruptionbudget/a -n shop
1 finding in 3 objects.`},
		{name: "does not report a budget that allows an eviction", objects: objects{node, running, budget("a", loose)}, want: `
0 findings in 3 objects.`},
	})
}

func TestTotalsAndJSON(t *testing.T) {
	result, _ := testCase{objects: append(fakecluster.Many(2, object("Pod", "shop/web").With("spec: {nodeName: n1}")), object("Secret", "shop/key"))}.scan(t)
	if diff := cmp.Diff([]report.Examined{{Kind: "object", Healthy: 1}, {Kind: "node"}}, result.Totals()); diff != "" {
		t.Error(diff)
	}
	const want = `[{"kind":"node","name":"n1","verdict":"stuck","reason":"NodeGone",` +
		`"message":"node/n1 does not exist, and a pod collector should remove its pods within a minute or so",` +
		`"steps":[{"do":"If they stay, check that kube-controller-manager runs","risk":"none, it only reads"}],"affects":["pod/web-00 in shop","pod/web-01 in shop"]}]`
	if got, err := json.Marshal(result.Findings); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
