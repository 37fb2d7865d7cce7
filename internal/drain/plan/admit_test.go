package plan

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/swab-gc/swab/internal/kube/object"
)

func TestWhichEvictionsAreHeld(t *testing.T) {
	first, web, single := replica("first", priority(1)), replica("web"), deployed("single", annotated(SurgeKey, "true"))
	recreate := scaling()
	recreate.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	const behindFirst = "pod default/web is in wave unannotated, and waits for default/first to leave node node1"
	for name, c := range map[string]struct {
		pod, other *corev1.Pod
		node       []nodeChange
		budget     *policyv1.PodDisruptionBudget
		scaling    Scaling
		want       string
	}{
		"an earlier wave is there":             {pod: web, other: first, want: behindFirst},
		"it is still stopping":                 {pod: web, other: replica("first", priority(1), deleted(time.Minute, 60)), want: behindFirst},
		"it is on a dead node":                 {pod: web, other: replica("first", priority(1), deleted(-time.Minute, 60)), node: []nodeChange{notReady}},
		"it has finished":                      {pod: web, other: replica("first", priority(1), phase(corev1.PodSucceeded))},
		"it has opted out":                     {pod: web, other: replica("first", priority(1), annotated(object.KeepKey, "true"))},
		"the node has":                         {pod: web, other: first, node: []nodeChange{kept}},
		"the first wave":                       {pod: first, other: web},
		"the same wave":                        {pod: web, other: replica("peer")},
		"a negative priority waits for others": {pod: replica("db", priority(-1)), other: web, want: "pod default/db is in wave -1, and waits for default/web to leave node node1"},
		"but not for a daemon that stays":      {pod: replica("db", priority(-1)), other: daemon("network")},
		"nor for an operator":                  {pod: replica("client", priority(-1)), other: operated("db"), budget: testBudget("db", 1, 1, 1)},
		"unless it is a daemon":                {pod: daemon("csi", priority(-1)), other: operated("db"), budget: testBudget("db", 1, 1, 1), want: "pod default/csi is in wave -1, and waits for default/db to leave node node1"},
		"an unready pod that uses up a budget": {pod: replica("sick", app("db"), unready), other: replica("first", app("db"), priority(1)), budget: testBudget("db", 2, 1, 1)},
		"a pod that is stopping anyway":        {pod: replica("web", deleted(time.Minute, 60)), other: first},
		"its surge is not ready":               {pod: single, other: web, scaling: scaling(), want: "pod default/single waits until Deployment default/web has a new pod available on another node"},
		"it is":                                {pod: single, other: web, scaling: scaling(deployed("new", on("spare")))},
		"the new pod is on a node that leaves": {pod: single, other: web, scaling: scaling(single, deployed("new", on("cordoned"))), budget: testBudget("web", 2, 2, 1), want: "pod default/single waits until Deployment default/web has a new pod available on another node"},
		"it never will be":                     {pod: single, other: web, scaling: recreate},
		"its Deployment is not known":          {pod: single, other: web},
		"nobody asked for one":                 {pod: deployed("single"), other: web, scaling: scaling()},
	} {
		e := Eviction{Pod: Trim(c.pod), NodeSnapshot: NodeSnapshot{Node: testNode("node1", c.node...), Pods: []*corev1.Pod{Trim(c.pod), Trim(c.other)}}, Scaling: c.scaling}
		if c.budget != nil {
			e.Budgets = append(e.Budgets, c.budget)
		}
		if reason, got := Admit(Options{OnlyAnnotated: true}, e, start); got != c.want || (reason == "") != (got == "") {
			t.Errorf("%s: got %s %q, want %q", name, reason, got, c.want)
		}
	}
}

func TestTheFirstHoldSetsTheTimeLimit(t *testing.T) {
	node := testNode("node1")
	SetHeldSince(node, start)
	if SetHeldSince(node, start.Add(time.Hour)); !HeldSince(node).Equal(start) {
		t.Errorf("%v", node.Annotations)
	}
	if SetHeldSince(node, time.Time{}); len(node.Annotations) > 0 {
		t.Errorf("%v", node.Annotations)
	}
}
