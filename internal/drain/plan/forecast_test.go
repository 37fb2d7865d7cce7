package plan

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestForecast(t *testing.T) {
	well := func(name string) *corev1.Pod { return testPod(name, "ReplicaSet") }
	sick := func(name string, annotations ...string) *corev1.Pod {
		pod := testPod(name, "ReplicaSet", annotations...)
		pod.Status.Conditions = nil
		return pod
	}
	pending := sick("a")
	pending.Status.Phase = corev1.PodPending
	for name, c := range map[string]struct {
		expected, healthy, desired int32
		pods                       []*corev1.Pod
		want                       string
	}{
		"two slots":                        {5, 5, 3, []*corev1.Pod{well("a"), well("b"), well("c")}, "[InOrder InOrder BudgetWait]"},
		"a replica is down elsewhere":      {3, 2, 2, []*corev1.Pod{well("a")}, "[BudgetWait]"},
		"more required than there are":     {2, 2, 3, []*corev1.Pod{well("a")}, "[BudgetNeverAllows]"},
		"no controller to count from":      {0, 1, 0, []*corev1.Pod{well("a")}, "[BudgetNeverAllows]"},
		"unready, with the budget met":     {4, 3, 2, []*corev1.Pod{sick("a"), well("b")}, "[InOrder InOrder]"},
		"unready, and others may recover":  {4, 2, 3, []*corev1.Pod{sick("a")}, "[BudgetWait]"},
		"too many unready on the node":     {3, 1, 2, []*corev1.Pod{sick("a"), sick("b")}, "[BudgetUnhealthy BudgetUnhealthy]"},
		"pending skips the budget":         {1, 0, 1, []*corev1.Pod{pending}, "[InOrder]"},
		"a plain delete spends a slot too": {3, 3, 2, []*corev1.Pod{testPod("a", "Job", DisableEvictionKey, "true"), well("b")}, "[InOrder BudgetWait]"},
		"unready and in the way":           {3, 2, 2, []*corev1.Pod{well("a"), sick("b", PriorityKey, "-1")}, "[BudgetWait GoesEarly]"},
		"unready and not in the way":       {4, 3, 2, []*corev1.Pod{well("a"), well("b"), sick("c", PriorityKey, "-1")}, "[InOrder BudgetWait InOrder]"},
	} {
		all := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: c.expected, CurrentHealthy: c.healthy, DesiredHealthy: c.desired},
		}
		if c.expected > 0 {
			all.Status.DisruptionsAllowed = max(c.healthy-c.desired, 0)
		}
		nothing, elsewhere := all.DeepCopy(), all.DeepCopy()
		nothing.Spec.Selector, elsewhere.Namespace = nil, "other"
		plans := classify(Options{}, c.pods...)
		forecast(plans, indexBudgets([]*policyv1.PodDisruptionBudget{all, nothing, elsewhere}), 0)
		var got []string
		for _, s := range plans {
			got = append(got, string(s.reason))
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
