package plan

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/report"
)

// operated is a pod of the app db, whose controller is a custom resource.
func operated(name string, changes ...podChange) *corev1.Pod {
	pod := testPod(name, "Cluster", append(changes, app("db"))...)
	pod.OwnerReferences[0].APIVersion, pod.OwnerReferences[0].Name = "db.example.com/v1", "main"
	return pod
}

func TestWhichPodsWaitForTheirOperator(t *testing.T) {
	broken := func(most int32) *policyv1.PodDisruptionBudget {
		b := testBudget("db", 0, 0, 0)
		b.Spec.MaxUnavailable = new(intstr.FromInt32(most))
		return b
	}
	for name, c := range map[string]struct {
		pod     *corev1.Pod
		budget  *policyv1.PodDisruptionBudget
		want    report.Reason
		blocker bool
	}{
		"its budget allows nothing":        {operated("p"), testBudget("db", 1, 1, 1), WaitsForOperator, false},
		"it is not ready either":           {operated("p", unready), testBudget("db", 1, 0, 1), WaitsForOperator, false},
		"none may be unavailable":          {operated("p"), broken(0), WaitsForOperator, false},
		"a budget that was meant to allow": {operated("p"), broken(1), BudgetNeverAllows, true},
		"a budget that will allow":         {operated("p"), testBudget("db", 3, 2, 2), BudgetWait, false},
		"it has a priority":                {operated("p", priority(1)), testBudget("db", 1, 1, 1), BudgetNeverAllows, true},
		"its controller is built in":       {replica("p", app("db")), testBudget("db", 1, 1, 1), BudgetNeverAllows, true},
	} {
		budgets := []*policyv1.PodDisruptionBudget{c.budget}
		result := world{pods: []*corev1.Pod{c.pod}, budgets: budgets}.forecast()
		names, _, _ := Blockers(budgets)(c.pod)
		if got := result.Items[0]; got.Reason != c.want || got.Stuck() != c.blocker || len(names) > 0 != c.blocker {
			t.Errorf("%s: got %s, and scan names %q", name, line(got), names)
		}
	}
}

func TestADrainBesideAnOperator(t *testing.T) {
	db, driver, client, last := operated("db"), daemon("driver", priority(-1)), replica("client", priority(-2)), replica("last", priority(-3))
	nothing := testBudget("db", 1, 1, 1)
	const waits = "db garbage WaitsForOperator: waits for the operator of Cluster default/main to move it or to lift budget default/db"
	playAll(t, map[string]scriptCase{
		"ordinary pods go past it in their order, and daemons do not": {play: func(s *script) {
			s.node(tainted(driver)).pods(db, driver, client, last).budgets(nothing).step("evict db").answer(exhausted).step("evict client")
			s.shows(waits, "driver garbage NotItsTurn: waits for its wave", "client garbage InOrder", "last garbage NotItsTurn: waits for its wave")
			s.answer(accepted).pods(db, driver, last).step("evict last").answer(accepted).pods(db, driver).step("")
			s.budgets().step("evict db").answer(accepted).step("").pods(driver).step("evict driver")
		}},
		"so they do when its webhook refuses": {play: func(s *script) {
			s.pods(db, client).budgets(nothing).step("evict db").answer(eviction.Result{Outcome: eviction.Postponed, Err: errBusy}).step("evict client")
			s.shows(waits+": busy", "client garbage InOrder")
		}},
		"and when the budgets cannot be read": {play: func(s *script) {
			s.BudgetsUnseen = true
			s.pods(db, client).step("evict db").answer(exhausted).step("evict client")
		}},
		"and when the pod is left to someone else": {Options{OnlyAnnotated: true}, func(s *script) {
			s.pods(db, client).budgets(nothing).step("evict client")
		}},
		"a budget that will allow keeps the order": {play: func(s *script) {
			s.pods(db, client).budgets(testBudget("db", 3, 2, 2)).step("evict db").answer(exhausted).step("")
		}},
		"so does one that has just let a pod go": {play: func(s *script) {
			s.pods(operated("a"), db, client).budgets(testBudget("db", 3, 3, 2)).step("evict a").answer(accepted)
			s.pods(db, client).budgets(testBudget("db", 2, 2, 2)).step("evict db").answer(exhausted).step("")
		}},
		"a mark on the operator's pod does not bring the deadlock back": {Options{HonorMarks: true}, func(s *script) {
			s.pods(operated("db", annotated(safeToEvictKey, "false")), client).budgets(nothing).step("evict client")
		}},
		"a long wait gets an Event": {play: func(s *script) {
			s.pods(db).budgets(nothing).step("evict db").answer(exhausted).step("").wantEvents("DrainStarted DrainWave")
			s.wakes(time.Minute).step("evict db").wantEvents("DrainStarted DrainWave DrainBlocked")
		}},
	})
}

func TestRefusalsThatCannotClear(t *testing.T) {
	orphan, web, last, driver := replica("orphan"), replica("web"), replica("last", priority(-1)), daemon("driver", priority(-2))
	refusal := func(outcome eviction.Outcome) eviction.Result { return eviction.Result{Outcome: outcome, Err: errBusy} }
	playAll(t, map[string]scriptCase{
		"a pod without a namespace holds up only daemons": {play: func(s *script) {
			s.node(tainted(driver)).pods(orphan, last, driver).step("evict orphan").answer(refusal(eviction.NamespaceGone)).step("evict last")
			s.answer(accepted).pods(orphan, driver).step("").ends(IsNotDrained).shows(
				"orphan stuck NamespaceGone: its namespace does not exist any more, so it cannot be evicted, only deleted",
				"last garbage InOrder removed", "driver garbage NotItsTurn skipped: its turn did not come")
		}},
		"the controller gives it up too": {onCordon, func(s *script) {
			s.pods(orphan).step("read node").read().step("evict orphan").answer(refusal(eviction.NamespaceGone)).step("").ends(IsNotDrained)
		}},
		"a pod that a policy protects is not asked again, and keeps the order": {play: func(s *script) {
			stopping := replica("slow", deleted(time.Hour, 3600))
			s.pods(web, stopping, last).step("evict web").answer(refusal(eviction.Rejected)).step("").wakes(time.Hour + kubeletDelay).step("")
			if s.pods(web, last).step("").ends(IsNotDrained); s.out.Result.Ending() != "incomplete" {
				s.Error(s.out.Result.Ending())
			}
		}},
		"the controller outwaits a missing permission": {onCordon, func(s *script) {
			s.pods(web).step("read node").read().step("evict web").answer(refusal(eviction.Denied)).step("").wakes(firstRetry).step("read node")
		}},
	})
}

func TestTimeOutsAndMissingNodes(t *testing.T) {
	db := replica("db", app("db"))
	twoNodes := func(s *script) *script {
		s.state = NewState(s.state.Options, "node1", "node2")
		s.Nodes["node2"] = NodeSnapshot{Node: testNode("node2"), Pods: []*corev1.Pod{replica("queued", on("node2"))}}
		return s.pods(replica("slow", deleted(time.Hour, 3600)))
	}
	playAll(t, map[string]scriptCase{
		"each node gets its own time": {Options{NodeTimeout: time.Minute}, func(s *script) {
			twoNodes(s).step("").wakes(time.Minute).step("evict queued").wakes(time.Minute).step("").ends(IsNotDrained)
			if result := s.out.Result; result.Ending() != "timedOut" || result.Stopped.Error() != "not finished within the --timeout of 1m0s" {
				s.Errorf("%+v", result)
			}
		}},
		"no next node starts while replacements may be missing": {Options{NodeTimeout: time.Minute, WaitForReplacements: true}, func(s *script) {
			twoNodes(s).step("").wakes(time.Minute).step("").ends(IsNotDrained)
		}},
		"nor when the node is uncordoned": {Options{WaitForReplacements: true}, func(s *script) {
			twoNodes(s).step("").node(uncordoned).step("untaint").ends(IsNotDrained)
		}},
		"nor when it is deleted": {Options{WaitForReplacements: true, IgnoreNotFound: true}, func(s *script) {
			twoNodes(s).step("").Nodes["node1"] = NodeSnapshot{}
			s.step("read controller").reply(Reply{Controller: Controller{Replicas: 1}}).step("").wakes(ReplacementInterval).step("read controller")
			s.reply(Reply{Controller: Controller{Gone: true}}).step("evict queued")
		}},
		"a new node of the same name is not one that is missing": {Options{IgnoreNotFound: true}, func(s *script) {
			s.step("read node and pods").node(func(n *corev1.Node) { n.UID = "new" }).step("").ends(IsNotKnown, errNodeReplaced.Error())
		}},
		"a silent server is blamed, and not the budget": {play: func(s *script) {
			s.pods(db).budgets(testBudget("db", 2, 1, 1)).step("evict db").answer(exhausted).step("")
			s.Silent, s.Stop = errBusy, TimeoutError{}
			if s.step("").ends(IsNotKnown, "busy").shows("db unknown NoAnswer: was still there when the API server last answered"); s.out.Result.ExitCode() != 1 {
				s.Error("it does not exit with 1")
			}
		}},
		"a node may go meanwhile": {Options{IgnoreNotFound: true}, func(s *script) {
			s.pods(db).step("evict db").Nodes["node1"] = NodeSnapshot{}
			s.step("").ends(IsDrained).shows("node1 keep NodeNotFound: it does not exist, and --ignore-not-found allows that")
		}},
	})
}

func TestLoadBalancersGoFirst(t *testing.T) {
	playAll(t, map[string]scriptCase{
		"": {Options{LoadBalancerWait: new(time.Minute)}, func(s *script) {
			s.pods(replica("web")).step("exclude").reply(Reply{}).step("").node(Exclude).step("")
			s.shows("web garbage InOrder", "node1 garbage LoadBalancerWait: waits 1m0s for load balancers to stop sending it traffic")
			if s.wakes(time.Minute).step("evict web").answer(accepted).pods().confirm().ends(IsDrained); !slices.Equal(s.out.Result.Excluded, []string{"node1"}) {
				s.Errorf("%+v", s.out.Result)
			}
		}},
	})
}
