//go:build linux

package drain

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/test/fixture"
)

func TestAMisspeltNodeIsAnError(t *testing.T) {
	w := newEnv(t)
	w.pod("web")
	for _, args := range [][]string{{"drain", w.node, "nodee"}, {"drain", "nodee", "--dry-run"}, {"drained", "nodee"}, {"undrain", "nodee"}} {
		w.swab(args...).exits(1).says(`"nodee" not found`)
	}
	w.swab("drain", "-l", "pool=none").exits(1).says("no node matches")
	w.wantNode(w.node, false, false)
	w.wantUntouched("web")
}

func TestSeveralNodesAreCordonedFirstAndDrainedInTurn(t *testing.T) {
	w := newEnv(t)
	second, third := w.addNode("b", corev1.ConditionTrue), w.addNode("c", corev1.ConditionTrue)
	w.pod("a", slow)
	w.pod("b", slow, on(second))
	w.pod("c", on(third))
	selector := "--selector=" + envKey + "=" + w.Namespace
	w.swab("drain", selector, "-o", "json").says("/a: is stopping").interrupt().exits(3).reports("b", "garbage NotItsTurn skipped")
	w.wantNode(third, true, false)
	w.wantUntouched("b", "c")

	p := w.swab("drain", selector, "--concurrency=2").says("/a: is stopping").says("/b: is stopping")
	w.wantUntouched("c")
	w.remove("b")
	p.says("/c: gone")
	w.remove("a")
	p.exits(0).prints(w.node + " is drained").prints(third + " is drained")
	w.swab("undrain", selector).exits(0)
	w.wantNode(third, false, false)
}

func TestTheSameCommandCarriesOnAfterKill(t *testing.T) {
	w := newEnv(t)
	w.pod("web", slow)
	w.Daemons("logs", w.here, fixture.Priority("-1"))
	logs := w.Running("app=logs", 1)[0].Name
	w.drain().says("/web: is stopping").Kill()
	w.wantNode(w.node, true, true)
	if node := w.nodeNamed(w.node); !plan.HeldUntil(node).After(node.CreationTimestamp.Time) || plan.HeldUntil(node).After(time.Now().Add(2*time.Minute)) {
		t.Errorf("the hold of a killed drain should stay, and then lapse: %v", node.Annotations)
	}

	p := w.drain().says("/web: is stopping")
	w.wantUntouched(logs)
	w.remove("web")
	p.exits(0).reports(logs, removed).says("swab undrain " + w.node)
	if plan.HeldUntil(w.nodeNamed(w.node)).After(time.Now()) {
		t.Error("the node is still held")
	}
	w.swab("undrain", "node/"+w.node).exits(0)
	w.wantNode(w.node, false, false)
	w.Running("app=logs", 1)
	w.wantEvents("Undrained")
}

func TestAnAdminUncordonsMeanwhile(t *testing.T) {
	w := newEnv(t)
	w.pod("web", slow)
	w.Daemons("logs", w.here, fixture.Priority("-1"))
	logs := w.Running("app=logs", 1)[0].Name
	p := w.drain().says("/web: is stopping")
	w.cordon(w.node, false)
	p.exits(3).reports(w.node, "stuck NotCordoned", "uncordoned")
	w.wantNode(w.node, false, false)
	w.wantUntouched(logs)
}

func TestTheNodeIsDeletedMeanwhile(t *testing.T) {
	w := newEnv(t)
	w.pod("web", slow)
	p := w.drain().says("/web: is stopping")
	w.must(w.client.CoreV1().Nodes().Delete(w.ctx, w.node, metav1.DeleteOptions{}))
	p.exits(3).says("does not exist any more")
}

func TestUndrainLeavesWhatIsNotOurs(t *testing.T) {
	w := newEnv(t)
	undrain := func() *process { return w.swab("undrain", w.node, "-o", "json").exits(0) }
	w.Daemons("logs", w.here, fixture.Priority("-1"))
	w.Running("app=logs", 1)
	w.cordon(w.node, true)
	w.drain().exits(0)
	w.swab("undrain", "--all-taints", w.node).exits(2).says("takes every node")
	undrain().reports(w.node, "garbage DrainTaint removed").reports(w.node, "keep ForeignCordon")
	w.wantNode(w.node, true, false)

	// kubectl uncordon leaves our taint and our mark, and the next cordon is someone else's.
	w.cordon(w.node, false)
	w.Running("app=logs", 1)
	w.drain().exits(0).says("kubectl uncordon would leave the taint")
	w.cordon(w.node, false)
	w.wantNode(w.node, false, true)
	w.cordon(w.node, true)
	undrain().reports(w.node, "keep ForeignCordon")
	w.wantNode(w.node, true, false)
	if node := w.nodeNamed(w.node); node.Spec.Taints[0].Key != envKey || node.Annotations["swab.dev/cordoned"] != "" {
		t.Errorf("the node is not as it was: %v %v", node.Spec.Taints, node.Annotations)
	}
}
