package plan

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
)

// kubeletDelay is what a kubelet gets beyond the grace period, which the deletion timestamp already includes.
const kubeletDelay = 10 * time.Second

func (c *clock) overdue(pod *corev1.Pod) bool {
	return terminating(pod) && c.reached(pod.DeletionTimestamp.Add(kubeletDelay))
}

// terminationStatus says what a terminating pod waits for.
func (c *clock) terminationStatus(pod *corev1.Pod, node *corev1.Node) status {
	late := c.overdue(pod)
	// A kubelet that is done with a pod deletes it again, with no grace.
	released := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	switch {
	case late && !released && !object.NodeReady(node):
		return status{Unconfirmed, "its grace period is over and the node is not ready, so nothing confirms that it has stopped", true}
	case len(pod.Finalizers) > 0 && (released || late):
		return status{Finalizer, "waits for the removal of the finalizer " + strings.Join(pod.Finalizers, " and "), late}
	case late:
		return status{reason: Terminating, message: "its grace period is over, and the kubelet has not confirmed that it has stopped"}
	}
	return status{reason: Terminating, message: "is stopping"}
}

func byBudget(answer eviction.Result) bool {
	return answer.Outcome == eviction.BudgetExhausted || answer.Outcome == eviction.BudgetStale || answer.Outcome == eviction.MultipleBudgets
}

// rejection puts the server's refusal into words.
func rejection(answer eviction.Result) status {
	switch answer.Outcome {
	case eviction.BudgetExhausted, eviction.BudgetStale:
		return status{reason: BudgetWait, message: "waits for its disruption budget"}
	case eviction.MultipleBudgets:
		return status{MultipleBudgets, answer.Err.Error(), true}
	case eviction.NamespaceTerminating:
		return status{reason: NamespaceTerminating, message: "its namespace is being deleted, and will take it along"}
	case eviction.Denied:
		return status{RequestDenied, answer.Err.Error(), true}
	case eviction.Refused:
		return status{RequestRefused, answer.Err.Error(), true}
	default:
		return status{reason: RequestFailed, message: answer.Err.Error()}
	}
}
