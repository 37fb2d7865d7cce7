package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/swab-gc/swab/internal/report"
)

// Blockers gives a check for budgets that would keep a pod through any drain, however long it waited. It names none if there are none.
func Blockers(all []*policyv1.PodDisruptionBudget) func(*corev1.Pod) (budgets []string, reason report.Reason, message string) {
	index := indexBudgets(all)
	return func(pod *corev1.Pod) (names []string, reason report.Reason, message string) {
		over := index.over(pod)
		s := obstacle(pod, over, tally{})
		if !s.stuck || ofDaemonSet(pod) {
			return nil, "", ""
		}
		for _, b := range over {
			names = append(names, b.Name)
		}
		slices.Sort(names)
		return names, s.reason, s.message
	}
}
