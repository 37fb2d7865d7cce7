package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// budget is a PodDisruptionBudget, from which the Eviction API's answers are predicted. The server still decides.
type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// budgets holds those of each namespace.
type budgets map[string][]*budget

func indexBudgets(all []*policyv1.PodDisruptionBudget) budgets {
	index := budgets{}
	for _, b := range all {
		// No selector matches nothing, and an empty one everything. The server skips an invalid one too.
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil {
			index[b.Namespace] = append(index[b.Namespace], &budget{b, selector})
		}
	}
	return index
}

// over gives the budgets that have a say in a pod's eviction.
func (all budgets) over(pod *corev1.Pod) []*budget {
	if object.Finished(pod) || terminating(pod) || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	return all.selecting(pod)
}

func (all budgets) selecting(pod *corev1.Pod) (found []*budget) {
	for _, b := range all[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			found = append(found, b)
		}
	}
	return found
}

// budgetUse is what a plan has done to a budget so far.
type budgetUse struct {
	// spent counts the disruptions taken, and lost those of them that no replacement will give back.
	spent, lost int32
	// unready counts the budget's unready pods on the nodes in question.
	unready int32
}

// obstacle is what keeps a pod from being evicted now. Its reason is empty if nothing does.
func obstacle(p podPlan, over []*budget, t budgetUse) status {
	switch len(over) {
	case 0:
		return status{}
	case 1:
		why := over[0].obstacle(p.pod, t)
		if why.stuck && over[0].allowsNothing() && ownerOf(p.pod).isOperator() {
			return over[0].keptByOperator(p)
		}
		return why
	}
	names := make([]string, len(over))
	for i, b := range over {
		names[i] = nameOf(b)
	}
	slices.Sort(names)
	return status{MultipleBudgets, "the budgets " + strings.Join(names, " and ") + " select it, and a pod with more than one can never be evicted", true}
}

func (b *budget) obstacle(pod *corev1.Pod, t budgetUse) status {
	s := b.Status
	broken := meta.FindStatusCondition(s.Conditions, policyv1.DisruptionAllowedCondition)
	switch {
	case b.waives(pod):
		return status{}
	case broken != nil && broken.Reason == policyv1.SyncFailedReason:
		return status{BudgetBroken, fmt.Sprintf("budget %s cannot be computed, and allows nothing: %s", nameOf(b), broken.Message), true}
	case s.ObservedGeneration < b.Generation:
		return status{reason: BudgetWait, message: fmt.Sprintf("waits for the status of budget %s to be computed", nameOf(b))}
	case s.DisruptionsAllowed > t.spent:
		return status{}
	case !object.PodReady(pod) && s.ExpectedPods > 0 && (s.CurrentHealthy == 0 || s.ExpectedPods-max(t.unready, 1) < s.DesiredHealthy):
		return status{BudgetUnhealthy, fmt.Sprintf("it is not ready, and budget %s (%d healthy, %d required) keeps unready pods until enough recover; "+
			"set its unhealthyPodEvictionPolicy to AlwaysAllow", nameOf(b), s.CurrentHealthy, s.DesiredHealthy), true}
	case s.ExpectedPods == 0:
		return status{BudgetNeverAllows, fmt.Sprintf("budget %s can never allow it: it finds no controller from which to count replicas", nameOf(b)), true}
	case s.ExpectedPods-t.lost <= s.DesiredHealthy:
		return status{BudgetNeverAllows, fmt.Sprintf("budget %s can never allow it: it requires %d healthy of %d; add a replica or relax the budget",
			nameOf(b), s.DesiredHealthy, s.ExpectedPods-t.lost), true}
	}
	return b.waiting()
}

// allowsNothing reports whether the budget is set to allow no disruption even when all its pods are healthy.
func (b *budget) allowsNothing() bool {
	if most := b.Spec.MaxUnavailable; most != nil {
		return isZero(most)
	}
	return b.Status.ExpectedPods <= b.Status.DesiredHealthy
}

// keptByOperator never suggests relaxing the budget: it may be all that protects the last copy of some data.
func (b *budget) keptByOperator(p podPlan) status {
	if p.leftToOperator {
		return waitsForOperator(p.pod, "budget "+nameOf(b))
	}
	return status{BudgetNeverAllows, fmt.Sprintf("budget %s allows nothing until the operator of %s lifts it, and that may wait for a later pod; "+
		"without a deletion priority this pod would not hold those up", nameOf(b), ownerOf(p.pod)), true}
}

func waitsForOperator(pod *corev1.Pod, budget string) status {
	return status{reason: WaitsForOperator, message: fmt.Sprintf("waits for the operator of %s to move it or to lift %s", ownerOf(pod), budget)}
}

func (b *budget) waiting() status {
	return status{reason: BudgetWait, message: fmt.Sprintf("waits its turn under budget %s, which requires %d healthy", nameOf(b), b.Status.DesiredHealthy)}
}

// waives reports whether the pod can go without using a disruption.
func (b *budget) waives(pod *corev1.Pod) bool {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	return !object.PodReady(pod) && (policy != nil && *policy == policyv1.AlwaysAllow ||
		b.Status.CurrentHealthy >= b.Status.DesiredHealthy && b.Status.DesiredHealthy > 0)
}

// usedUp reports whether the budget allows no disruption now, and would allow one if all its pods were healthy.
func (b *budget) usedUp() bool {
	return b.Status.DisruptionsAllowed == 0 && b.Status.ExpectedPods > b.Status.DesiredHealthy
}

// relievedBy reports whether the pod uses up the budget by being unready, can go now, and will be replaced elsewhere.
func (all budgets) relievedBy(b *budget, s podPlan) bool {
	if !s.toRemove() || object.PodReady(s.pod) || object.Finished(s.pod) || terminating(s.pod) || controllerUID(s.pod) == "" || ofDaemonSet(s.pod) {
		return false
	}
	return slices.Contains(all.selecting(s.pod), b) && (s.action == Delete || obstacle(s, all.over(s.pod), budgetUse{}).reason == "")
}

func (b *budget) early() status {
	return status{reason: GoesEarly, message: fmt.Sprintf("goes early: it is not ready, and uses up budget %s, which an earlier pod needs", nameOf(b))}
}

// Blockers gives a check for budgets that would keep a pod through any drain, however long it waited. It names none if there are none.
func Blockers(all []*policyv1.PodDisruptionBudget) func(*corev1.Pod) (budgets []string, reason report.Reason, message string) {
	index := indexBudgets(all)
	return func(pod *corev1.Pod) (names []string, reason report.Reason, message string) {
		over := index.over(pod)
		s := obstacle(podPlan{pod: pod, leftToOperator: leftToOperator(pod, readAnnotations(pod))}, over, budgetUse{})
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
