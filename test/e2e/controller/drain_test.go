//go:build linux

package controller

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
)

const scaleDown = "ToBeDeletedByClusterAutoscaler"

// drainer starts a controller that drains. Unless the flags say otherwise it has only the documented rights.
func (c cluster) drainer(flags ...string) *process {
	c.t.Helper()
	return c.controller(append(c.byDefaultAs(flags, "--drain-on"), "--leader-elect=false")...).awaitReady()
}

func (p *process) awaitNodes(state string, count float64) {
	p.t.Helper()
	p.awaitMetric(`swab_drain_nodes{state="`+state+`"}`, count)
}

func cordonDrainsInOrderAndUncordonUndoes(c cluster) {
	agent := c.makeAgent("-10")
	c.makePod("first", on(node1), priority("10"), slowToStop)
	c.makePod("second", on(node1), priority("5"))
	c.makePod("plain", on(node1))
	c.makePod("misspelt", on(node1), priority("high"))
	c.makePod("kept", on(node1), priority("20"), labelled(keepKey, "true"))
	c.makePod("elsewhere", on(node2), priority("20"))
	c.awaitRunning(7)
	p := c.drainer("--drain-on=cordon", "--force")

	c.setCordon(node1, true)
	c.awaitTerminating("first")
	c.awaitEvent("BadAnnotation", "misspelt")
	// The next process carries on from what it finds.
	p.Kill()
	p = c.drainer("--drain-on=cordon", "--force")
	p.awaitNodes("draining", 1)
	c.expectUntouched("second")
	c.finishStopping("first")

	// The agent outlives the pods that are left to someone else.
	c.awaitPods(agent, "plain", "misspelt", "kept", "elsewhere")
	p.awaitNodes("blocked", 1)
	c.expectUntouched(agent, "plain", "misspelt")
	c.deletePods("plain", "misspelt")
	p.awaitNodes("drained", 1)
	c.must(c.havePods("kept", "elsewhere"))
	c.must(c.hasDrainTaint(node1, true))
	p.awaitMetric(`swab_drain_pods_total{action="evict"}`, 2)

	c.setCordon(node1, false)
	c.awaitNoDrainTaint(node1)
	c.awaitEvent("DrainTaintRemoved", node1)
	c.awaitRunning(3)
	p.awaitMetric("swab_drain_nodes", 0)

	// The same node is drained again the next time.
	c.setCordon(node1, true)
	c.awaitPods("kept", "elsewhere")
	p.Stop()
}

func drainStopsWithItsMark(c cluster) {
	agent := c.makeAgent("-10")
	c.makePod("first", on(node1), slowToStop)
	c.makePod("only-cordoned", on(node2))
	c.awaitRunning(3)
	c.setCordon(node1, true)
	c.setCordon(node2, true)
	p := c.drainer("--drain-on=taint:karpenter.sh/disrupted", "--drain-on=taint:"+scaleDown, "--drain-scope=all", "--force")

	c.setTaint(node1, scaleDown, true)
	c.awaitTerminating("first")
	c.must(c.hasDrainTaint(node1, true))
	c.setTaint(node1, scaleDown, false)
	c.awaitNoDrainTaint(node1)
	p.awaitMetric(`swab_drains_total{result="stopped"}`, 1)
	c.finishStopping("first")
	p.awaitMetric("swab_drain_nodes", 0)
	p.Stop()
	c.expectUntouched(agent, "only-cordoned")
	if !c.node(node1).Spec.Unschedulable {
		c.t.Error("the admin's cordon is gone")
	}
}

func barePodsNeedForce(c cluster) {
	c.makePod("bare", on(node1))
	c.setCordon(node1, true)
	p := c.drainer("--drain-on=cordon", "--drain-scope=all")
	p.awaitNodes("blocked", 1)
	p.AwaitText("--force allows that")
	c.awaitEvent("DrainBlocked", node1)
	p.Stop()
	c.expectUntouched("bare")
}

func blockedNodeStarvesNobody(c cluster) {
	c.makePod("slow", on(node1), priority("2"), slowToStop)
	c.makePod("guarded", on(node1), priority("1"), labelled("app", "guarded"))
	c.makePod("other", on(node2))
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(c.ns)
	_, err := budgets.Create(c.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guard"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guarded"}}},
	}, metav1.CreateOptions{})
	c.must(err)
	c.awaitRunning(3)
	p := c.drainer("--drain-on=cordon", "--drain-scope=all", "--force")

	c.setCordon(node1, true)
	c.awaitTerminating("slow")
	c.setCordon(node2, true)
	p.awaitNodes("queued", 1)
	c.expectUntouched("other")
	if begun := p.Log("draining"); len(begun) != 1 {
		c.t.Errorf("these drains have begun: %+v", begun)
	}

	c.finishStopping("slow")
	p.awaitNodes("drained", 1)
	p.awaitNodes("blocked", 1)
	c.must(c.havePods("guarded"))
	c.expectUntouched("guarded")
	c.must(budgets.Delete(c.t.Context(), "guard", metav1.DeleteOptions{}))
	p.awaitNodes("drained", 2)
	c.must(c.havePods())
}

func keptNodeIsNotDrained(c cluster) {
	c.makePod("stays", on(node1), priority("1"))
	c.makePod("goes", on(node2), priority("1"))
	c.keepNode(node1)
	c.setCordon(node1, true)
	c.setCordon(node2, true)
	p := c.drainer("--drain-on=cordon", "--force")
	p.awaitNodes("kept", 1)
	p.awaitNodes("drained", 1)
	c.expectUntouched("stays")
	c.patchNode(node1, `{"metadata": {"annotations": {"`+keepKey+`": null}}}`)
	c.awaitPods()
}

func leftoverTaintIsRemoved(c cluster) {
	// As after swab drain, and after kubectl uncordon on top of it.
	c.setCordon(node1, true)
	c.setTaint(node1, drainTaint, true)
	c.setTaint(node2, drainTaint, true)
	c.setTaint(node2, "example.com/other", true)
	p := c.drainer("--drain-on=taint:" + scaleDown)
	p.awaitMetric("swab_drain_taints_removed_total", 1)
	if taints := c.node(node2).Spec.Taints; !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == "example.com/other" }) {
		c.t.Errorf("the taints are %v", taints)
	}
	c.must(c.hasDrainTaint(node2, false))
	c.must(c.hasDrainTaint(node1, true))
	c.setCordon(node1, false)
	c.awaitNoDrainTaint(node1)
}

func personsDrainIsLeftAlone(c cluster) {
	c.makePod("selected", on(node1), labelled("app", "selected"), slowToStop)
	c.makePod("other", on(node1), priority("1"))
	c.awaitRunning(2)
	p := c.drainer("--drain-on=cordon", "--force")

	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	ended := make(chan plan.Result, 1)
	go func() {
		ended <- drain.Drainer{Client: c.Client, Options: plan.Options{Force: true, PodSelector: labels.Set{"app": "selected"}.AsSelector()}}.Run(ctx, node1)
	}()
	c.awaitTerminating("selected")
	p.awaitNodes("held", 1)
	c.expectUntouched("other")
	if writes := c.writes("/namespaces/" + c.ns + "/"); len(writes)+len(p.Log("draining")) > 0 {
		c.t.Errorf("the controller began a drain, and made the requests %q", writes)
	}
	c.finishStopping("selected")
	if result := <-ended; !result.Drained() {
		c.t.Errorf("the person's drain gave %+v", result)
	}
	// What is left is a cordoned node like any other.
	c.awaitPods()
}

func personsQueueIsLeftAlone(c cluster) {
	c.makePod("first", on(node1), slowToStop)
	c.makePod("queued", on(node2), priority("1"))
	c.awaitRunning(2)
	p := c.drainer("--drain-on=cordon", "--force")
	ended := make(chan plan.Result, 1)
	go func() {
		ended <- drain.Drainer{Client: c.Client, Options: plan.Options{Force: true}}.Run(c.t.Context(), node1, node2)
	}()
	c.awaitTerminating("first")
	p.awaitNodes("held", 2)
	if c.expectUntouched("queued"); len(p.Log("draining")) > 0 || !plan.HeldUntil(c.node(node2)).IsZero() {
		c.t.Errorf("the controller began a drain, or the queued node has a hold to renew: %v", c.node(node2).Annotations)
	}
	c.finishStopping("first")
	if result := <-ended; !result.Drained() {
		c.t.Errorf("the person's drain gave %+v", result)
	}
	p.awaitNodes("drained", 2)
}

func rulesAndMarksAreHonoured(c cluster) {
	const karpenter, autoscaler = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	c.makePod("first", on(node1), labelled("app", "first"), annotated(autoscaler, "true"))
	c.makePod("karpenter", on(node1), annotated(karpenter, "true"))
	c.makePod("autoscaler", on(node1), annotated(autoscaler, "false"))
	c.makePod("wait-completed", on(node1), labelled("cluster.x-k8s.io/drain", "wait-completed"))
	c.makePod("skip", on(node1), labelled("cluster.x-k8s.io/drain", "skip"))
	c.awaitRunning(5)
	rules := filepath.Join(c.t.TempDir(), "rules.yaml")
	c.must(os.WriteFile(rules, []byte("rules: [{namespaceSelector: kubernetes.io/metadata.name="+c.ns+", selector: app=first, priority: 1}]"), 0o600))
	flags := []string{"--drain-on=cordon", "--drain-scope=all", "--rules=" + rules, c.as("--drain-on", "--rules")}
	c.setCordon(node1, true)

	// A mark allows the loss of a bare pod only once the admin has opted in.
	p := c.drainer(flags...)
	p.awaitNodes("blocked", 1)
	p.AwaitText("--force allows that")
	p.Stop()
	c.expectUntouched("first")
	p = c.drainer(append(flags, "--honor-safe-to-evict")...)
	c.awaitPods("karpenter", "autoscaler", "wait-completed", "skip")
	p.awaitNodes("blocked", 1)
	p.Stop()

	p = c.drainer(append(flags, "--force")...)
	p.awaitNodes("blocked", 1)
	c.expectUntouched("karpenter", "autoscaler", "wait-completed", "skip")
	_, err := c.pods().Patch(c.t.Context(), "karpenter", types.MergePatchType, []byte(`{"metadata": {"annotations": null}}`), metav1.PatchOptions{})
	c.must(err)
	c.awaitPods("autoscaler", "wait-completed", "skip")
	c.deletePods("autoscaler", "wait-completed")
	p.awaitNodes("drained", 1)
	c.expectUntouched("skip")
}

func staleMarkEvictsNothing(c cluster) {
	c.makePod("stays", on(node1), priority("1"))
	c.setCordon(node1, true)
	var looks atomic.Int32
	p := c.drainer("--drain-on=cordon", "--force", c.through(func(w http.ResponseWriter, r *http.Request) bool {
		// By now the controller has listed the node as cordoned, and no watch will tell it otherwise.
		if strings.HasSuffix(r.URL.Path, "/poddisruptionbudgets") {
			c.setCordon(node1, false)
		}
		if strings.HasSuffix(r.URL.Path, "/nodes/"+node1) {
			looks.Add(1)
		}
		return frozenWatch(w, r, "nodes")
	}))
	c.eventually("a few looks at the node", func() error { return expect(looks.Load() >= 2, "too few") })
	p.Stop()
	c.expectUntouched("stays")
}

func failedDrainIsTriedAgain(c cluster) {
	c.makePod("goes", on(node1), priority("1"))
	c.setCordon(node1, true)
	var broken atomic.Bool
	broken.Store(true)
	p := c.drainer("--drain-on=cordon", "--force", c.through(func(w http.ResponseWriter, r *http.Request) bool {
		refused := broken.Load() && strings.HasSuffix(r.URL.Path, "/pods")
		if refused {
			http.Error(w, "no", http.StatusForbidden)
		}
		return refused
	}))
	p.awaitNodes("failing", 1)
	c.awaitEvent("DrainFailed", node1)
	broken.Store(false)
	p.awaitNodes("drained", 1)
	c.must(c.havePods())
}

func dryRunDrainsNothing(c cluster) {
	agent := c.makeAgent("-10")
	c.makePod("annotated", on(node1), priority("1"))
	c.makePod("kept", on(node1), priority("1"), labelled(keepKey, "true"))
	c.makePod("misspelt", on(node1), priority("high"))
	c.awaitRunning(4)
	c.setCordon(node1, true)
	c.setTaint(node2, drainTaint, true)
	before := len(c.writes("/"))
	p := c.drainer("--drain-on=cordon", "--force", "--dry-run")
	p.awaitNodes("dry-run", 1)
	p.AwaitText("would remove the taint")
	p.Stop()
	var plan []string
	for _, line := range p.Log("would drain pod") {
		plan = append(plan, line.Action+" "+strings.TrimPrefix(line.Pod, c.ns+"/"))
	}
	if got, want := strings.Join(plan, ", "), "evict annotated, wait misspelt, evict "+agent; got != want {
		c.t.Errorf("the plan is %q, want %q", got, want)
	}
	if writes := c.writes("/")[before:]; len(writes) > 0 {
		c.t.Errorf("a dry run made the requests %q", writes)
	}
}
