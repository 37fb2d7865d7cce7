//go:build linux

package drain

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
)

func (w *env) patchBudget(name, spec string) {
	w.Helper()
	w.ok(w.client.PolicyV1().PodDisruptionBudgets(w.Namespace).Patch(w.ctx, name, types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{}))
}

func TestASingleReplicaUnderMinAvailable(t *testing.T) {
	w := newEnv(t)
	w.pod("db")
	w.pod("logs", fixture.Priority("-1"))
	w.Budget("keep-db", fixture.MinAvailable("db", 1), 1)
	w.drain("--dry-run").exits(3).reports("db", "stuck BudgetNeverAllows", "keep-db", "never")
	w.drain("--dry-run", "--force-after=1h").exits(0).reports("db", "garbage BudgetBypassed", "keep-db")
	w.wantNode(w.node, false, false)

	p := w.drain().says("blocker: " + w.Namespace + "/db: budget " + w.Namespace + "/keep-db can never allow it")
	p.says(w.node+": pod "+w.Namespace+"/db: budget").interrupt().exits(3).
		reports("db", "stuck BudgetNeverAllows", "keep-db").reports("logs", "garbage NotItsTurn skipped")
	w.wantUntouched("db", "logs")
	w.wantEvents("DrainStarted", "DrainBlocked", "DrainIncomplete")

	w.drain("--force-after=200ms").exits(0).reports("db", "garbage BudgetBypassed removed").reports("logs", removed)
}

func TestTimeOutNamesEachPodLeft(t *testing.T) {
	w := newEnv(t)
	w.pod("db")
	w.Budget("keep-db", fixture.MinAvailable("db", 1), 1)
	// On a busy machine a short time can run out before the drain has got as far as the pod.
	for seconds := 2; ; seconds *= 2 {
		p := w.swab("drain", w.node, "--timeout", fmt.Sprint(seconds))
		if p.Wait(); strings.Contains(p.Stderr.String(), w.node+": pod ") || seconds > 30 {
			p.exits(3).says("--timeout").prints(w.Namespace + "/db").prints("keep-db").prints(w.node + " is not drained")
			return
		}
	}
}

func TestTwoBudgetsOnAPod(t *testing.T) {
	w := newEnv(t)
	w.pod("db")
	w.pod("web")
	w.Budget("first", fixture.MinAvailable("db", 0), 1)
	// An empty selector matches every pod.
	everything := fixture.MinAvailable("", 0)
	everything.Selector = &metav1.LabelSelector{}
	w.Budget("second", everything, 2)
	w.drain("--dry-run").exits(3).reports("db", "stuck MultipleBudgets", "first", "second").reports("web", "garbage InOrder")

	p := w.drain().says("pod " + w.Namespace + "/db: the budgets").says("/web: gone")
	w.wantUntouched("db")
	w.must(w.client.PolicyV1().PodDisruptionBudgets(w.Namespace).Delete(w.ctx, "first", metav1.DeleteOptions{}))
	p.exits(0).reports("db", removed)
}

func TestAllReplicasCrashLooping(t *testing.T) {
	w := newEnv(t)
	w.pod("a", app("web"), unready)
	w.pod("b", app("web"), unready)
	w.Budget("web", fixture.MinAvailable("web", 1), 0)
	w.eventually("the budget to count both", func() bool { return w.budgetStatus("web").ExpectedPods == 2 })
	w.drain("--dry-run").exits(3).reports("a", "stuck BudgetUnhealthy", "AlwaysAllow")
	p := w.drain().says("pod " + w.Namespace + "/b: it is not ready")
	w.wantUntouched("a", "b")
	w.patchBudget("web", fmt.Sprintf(`{"unhealthyPodEvictionPolicy": %q}`, policyv1.AlwaysAllow))
	p.exits(0).reports("a", removed).reports("b", removed)
}

func TestABudgetThatCannotBeComputed(t *testing.T) {
	w := newEnv(t)
	w.Daemons("logs", w.here, fixture.Priority("1"))
	pod := w.Running("app=logs", 1)[0]
	w.Budget("logs", fixture.MaxUnavailable("logs", 1), 0)
	// A status from before the controller has seen the pod counts no healthy one either.
	w.eventually("the budget to fail", func() bool { return w.budgetStatus("logs").Conditions[0].Reason == policyv1.SyncFailedReason })
	w.drain("--dry-run").exits(3).reports(pod.Name, "stuck BudgetBroken", "cannot be computed")
}

func TestAPlanCountsASharedBudgetItself(t *testing.T) {
	w := newEnv(t)
	for _, name := range []string{"a", "b", "c"} {
		w.pod(name, app("web"))
		w.pod("bare-"+name, app("bare"), bare)
	}
	w.Budget("web", fixture.MinAvailable("web", 2), 3)
	w.Budget("bare", fixture.MinAvailable("bare", 2), 3)
	for _, mode := range []string{"--dry-run=client", "--dry-run=server"} {
		w.drain(mode, "--pod-selector=app=web").exits(0).
			reports("a", "garbage InOrder").reports("b", "garbage BudgetWait").reports("c", "garbage BudgetWait")
	}
	// Nothing replaces a bare pod, so its disruption never comes back.
	w.drain("--dry-run=server", "--force").exits(3).reports("bare-a", "garbage InOrder").reports("bare-b", "stuck BudgetNeverAllows")
	w.wantUntouched("a", "b", "c", "bare-a", "bare-b", "bare-c")
	w.wantNode(w.node, false, false)
	if status := w.budgetStatus("web"); status.DisruptionsAllowed != 1 {
		t.Errorf("a dry run changed the budget: %+v", status)
	}
}

func TestBlockedPodsNeitherStarveOthersNorPoll(t *testing.T) {
	const blocked = 40 // More than a drain has requests in flight.
	w := newEnv(t)
	for i := range blocked {
		w.create(fmt.Sprintf("db%02d", i), app("db"))
	}
	w.pod("web")
	w.Budget("db", fixture.MinAvailable("db", blocked), blocked)
	p := w.drain().says("/web: gone").says(fmt.Sprintf("pod %s/db%d: budget", w.Namespace, blocked-1))
	if reads, evictions := w.requests("get", "pods/db00"), w.requests("create", "pods/db00/eviction"); evictions > 2 || reads > evictions {
		t.Errorf("a blocked pod cost %d evictions and %d reads", evictions, reads)
	}
	w.patchBudget("db", `{"minAvailable": 0}`)
	p.exits(0)
}

func TestAnUnreadyPodThatUsesUpTheBudgetGoesEarly(t *testing.T) {
	for name, queued := range map[string]bool{"in a later wave": false, "on a queued node": true} {
		t.Run(name, func(t *testing.T) {
			w := newEnv(t)
			where, more := fixture.Priority("-5"), []string(nil)
			if queued {
				more = []string{w.addNode("b", corev1.ConditionTrue)}
				where = on(more[0])
			}
			w.pod("well", app("web"))
			w.pod("sick", app("web"), unready, where)
			w.pod("bystander", unready, where)
			w.Budget("web", fixture.MinAvailable("web", 1), 1)
			w.eventually("the budget to count both", func() bool { return w.budgetStatus("web").ExpectedPods == 2 })
			w.drain(append(more, "--dry-run")...).exits(0).reports("well", "garbage BudgetWait").reports("sick", "garbage GoesEarly")

			p := w.drain(more...)
			w.awaitGone("sick")
			w.wantUntouched("well", "bystander")
			w.pod("replacement", app("web"), on(w.addNode("spare", corev1.ConditionTrue)))
			p.exits(0).reports("well", removed).reports("sick", "garbage GoesEarly removed").reports("bystander", removed)
		})
	}
}

func TestOnlyExactlyTrueBypassesABudget(t *testing.T) {
	w := newEnv(t)
	w.pod("exact", app("db"), fixture.Annotated("node-detacher.variant.run/disable-eviction", "true"))
	w.pod("loose", app("db"), fixture.Annotated("swab.dev/disable-eviction", "True"))
	w.Budget("db", fixture.MinAvailable("db", 2), 2)
	w.drain().says(`warning: pod ` + w.Namespace + `/loose: swab.dev/disable-eviction is "True"`).
		says("/exact: gone").says("pod " + w.Namespace + "/loose: budget").interrupt().exits(3)
	w.wantUntouched("loose")
	w.drain("--disable-eviction").exits(0).reports("loose", removed)
}

func TestDrainWithFewPermissions(t *testing.T) {
	w := newEnv(t)
	w.pod("db")
	w.Budget("db", fixture.MinAvailable("db", 1), 1)
	w.drain(w.as("reader")).exits(1).says("cordoning")
	w.drain(w.as("cordoner", allow("nodes", "patch"))).exits(3).reports("db", "stuck RequestDenied", "pods/eviction")

	// Like kubectl, this user can neither watch nor read budgets.
	p := w.drain(w.as("evictor", allow("nodes", "patch"), allow("pods/eviction", "create"))).says("budgets still hold").says("waits for its disruption budget")
	w.wantUntouched("db")
	w.patchBudget("db", `{"minAvailable": 0}`)
	p.exits(0).reports("db", removed)
}
