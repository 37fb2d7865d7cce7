package plan

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/report"
)

func TestForecast(t *testing.T) {
	well := func(name string) *corev1.Pod { return replica(name) }
	sick := func(name string, changes ...podChange) *corev1.Pod { return replica(name, append(changes, unready)...) }
	pending := sick("a", phase(corev1.PodPending))
	for name, c := range map[string]struct {
		expected, healthy, desired int32
		pods                       []*corev1.Pod
		want                       string
	}{
		"two disruptions":                      {5, 5, 3, []*corev1.Pod{well("a"), well("b"), well("c")}, "[InOrder InOrder BudgetWait]"},
		"a replica is down elsewhere":          {3, 2, 2, []*corev1.Pod{well("a")}, "[BudgetWait]"},
		"more required than there are":         {2, 2, 3, []*corev1.Pod{well("a")}, "[BudgetNeverAllows]"},
		"no controller to count from":          {0, 1, 0, []*corev1.Pod{well("a")}, "[BudgetNeverAllows]"},
		"unready, with the budget met":         {4, 3, 2, []*corev1.Pod{sick("a"), well("b")}, "[InOrder InOrder]"},
		"unready, and others may recover":      {4, 2, 3, []*corev1.Pod{sick("a")}, "[BudgetWait]"},
		"too many unready on the node":         {3, 1, 2, []*corev1.Pod{sick("a"), sick("b")}, "[BudgetUnhealthy BudgetUnhealthy]"},
		"pending skips the budget":             {1, 0, 1, []*corev1.Pod{pending}, "[InOrder]"},
		"a plain delete uses a disruption too": {3, 3, 2, []*corev1.Pod{testPod("a", "Job", annotated(DisableEvictionKey, "true")), well("b")}, "[InOrder BudgetWait]"},
		"unready and in the way":               {3, 2, 2, []*corev1.Pod{well("a"), sick("b", priority(-1))}, "[BudgetWait GoesEarly]"},
		"unready and not in the way":           {4, 3, 2, []*corev1.Pod{well("a"), well("b"), sick("c", priority(-1))}, "[InOrder BudgetWait InOrder]"},
	} {
		all := testBudget("all", c.expected, c.healthy, c.desired)
		all.Spec.Selector = &metav1.LabelSelector{}
		nothing, elsewhere := all.DeepCopy(), all.DeepCopy()
		nothing.Spec.Selector, elsewhere.Namespace = nil, "other"
		plans := classify(Options{}, c.pods...)
		predictBudgets(plans, indexBudgets([]*policyv1.PodDisruptionBudget{all, nothing, elsewhere}), 0)
		var got []string
		for _, s := range plans {
			got = append(got, string(s.reason))
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestWhatAPlanSaysOfABudget(t *testing.T) {
	changed := func(b *policyv1.PodDisruptionBudget, change func(*policyv1.PodDisruptionBudget)) []*policyv1.PodDisruptionBudget {
		change(b)
		return []*policyv1.PodDisruptionBudget{b}
	}
	one := func(expected, healthy, desired int32) []*policyv1.PodDisruptionBudget {
		return []*policyv1.PodDisruptionBudget{testBudget("db", expected, healthy, desired)}
	}
	db := replica("p", app("db"))
	const never = "budget default/db can never allow it: it requires 1 healthy of 1; add a replica or relax the budget"
	for name, c := range map[string]struct {
		forceAfter time.Duration
		budgets    []*policyv1.PodDisruptionBudget
		pod        *corev1.Pod
		want       string
		// blockers are what swab scan reports.
		blockers string
	}{
		"it allows the eviction":     {0, one(2, 2, 1), db, "p garbage InOrder", "[]"},
		"it selects other pods":      {0, one(1, 1, 1), replica("p"), "p garbage InOrder", "[]"},
		"it will allow it":           {0, one(2, 1, 1), db, "p garbage BudgetWait: waits its turn under budget default/db, which requires 1 healthy", "[]"},
		"it never will":              {0, one(1, 1, 1), db, "p stuck BudgetNeverAllows: " + never, "[db]"},
		"a daemon is no scan's case": {0, one(1, 1, 1), daemon("p", app("db"), priority(1)), "p stuck BudgetNeverAllows: " + never, "[]"},
		"--force-after gets past it": {time.Hour, one(1, 1, 1), db, "p garbage BudgetBypassed: deleted after 1h0m0s, because " + never, "[db]"},
		"it counts no replicas":      {0, one(0, 1, 0), db, "p stuck BudgetNeverAllows: budget default/db can never allow it: it finds no controller from which to count replicas", "[db]"},
		"no replica is ready": {0, one(2, 0, 1), replica("p", app("db"), unready), "p stuck BudgetUnhealthy: it is not ready, and budget default/db (0 healthy, 1 required) " +
			"keeps unready pods until enough recover; set its unhealthyPodEvictionPolicy to AlwaysAllow", "[db]"},
		"it lets unready pods go": {0, changed(testBudget("db", 2, 0, 1), func(b *policyv1.PodDisruptionBudget) { b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow) }),
			replica("p", app("db"), unready), "p garbage InOrder", "[]"},
		"its status is out of date": {0, changed(testBudget("db", 2, 2, 1), func(b *policyv1.PodDisruptionBudget) { b.Generation = 2 }),
			db, "p garbage BudgetWait: waits for the status of budget default/db to be computed", "[]"},
		"it cannot be computed": {0, changed(testBudget("db", 2, 2, 1), func(b *policyv1.PodDisruptionBudget) {
			b.Status.Conditions = []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, Reason: policyv1.SyncFailedReason, Message: "no scale"}}
		}), db, "p stuck BudgetBroken: budget default/db cannot be computed, and allows nothing: no scale", "[db]"},
		"there are two": {0, append(one(2, 2, 1), changed(testBudget("db", 2, 2, 1), func(b *policyv1.PodDisruptionBudget) { b.Name = "also" })...),
			db, "p stuck MultipleBudgets: the budgets default/also and default/db select it, and a pod with more than one can never be evicted", "[also db]"},
	} {
		snapshot := snapshotOf(testNode("node1"), c.pod)
		snapshot.Budgets = c.budgets
		_, out := Step(NewState(Options{Mode: Forecast, ForceAfter: c.forceAfter}, "node1"), snapshot, start)
		if got := line(out.Result.Items[0]); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
		if names, _, _ := Blockers(c.budgets)(c.pod); fmt.Sprint(names) != c.blockers {
			t.Errorf("%s: the blockers are %v, want %s", name, names, c.blockers)
		}
	}
}

func TestAServerSideDryRunAddsTheServersAnswers(t *testing.T) {
	no := errors.New("no")
	answers := map[string]eviction.Result{
		"accepted": {Outcome: eviction.Accepted}, "budget": {Outcome: eviction.BudgetExhausted, Err: no}, "denied": {Outcome: eviction.Denied, Err: no},
		"failed": {Outcome: eviction.Failed, Err: no}, "namespace": {Outcome: eviction.NamespaceTerminating, Err: no}, "webhook": {Outcome: eviction.Refused, Err: no},
	}
	pods := []*corev1.Pod{daemon("stays")}
	for name := range answers {
		pods = append(pods, replica(name))
	}
	snapshot := snapshotOf(testNode("node1", uncordoned), pods...)
	state, out := Step(NewState(Options{Mode: Forecast}, "node1"), snapshot, start)
	if got, want := requestsOf(out), "cordon, evict accepted, evict budget, evict denied, evict failed, evict namespace, evict webhook, list nodes, read controller"; got != want {
		t.Fatalf("the requests are %q, want %q", got, want)
	}
	snapshot.Replies = []Reply{{Request: out.Requests[0], Err: no}}
	for _, request := range out.Requests[1 : 1+len(answers)] {
		snapshot.Replies = append(snapshot.Replies, Reply{Request: request, Eviction: answers[request.Pod.Name]})
	}
	_, out = Step(state, snapshot, start)
	if diff := cmp.Diff([]string{
		"accepted garbage InOrder", "budget garbage InOrder", "denied stuck RequestDenied: no", "failed garbage InOrder",
		"namespace garbage NamespaceTerminating: its namespace is being deleted, and will take it along", "webhook stuck RequestRefused: no",
		"stays keep DaemonSetPod: a DaemonSet runs it, and it has no deletion priority",
	}, linesOf(out.Result.Items)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]report.Unseen{{Source: "node node1", Error: "cordoning: no"}, {Source: "pod default/failed", Error: "no"}}, out.Result.Unseen); diff != "" {
		t.Error(diff)
	}
}
