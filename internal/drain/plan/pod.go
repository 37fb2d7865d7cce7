package plan

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
)

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func systemCritical(pod *corev1.Pod) bool {
	return pod.Spec.PriorityClassName == "system-cluster-critical" || pod.Spec.PriorityClassName == "system-node-critical"
}

// controllerUID is empty for a bare pod.
func controllerUID(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
}

// comesBack reports whether the pod's replacement can land on a node that is being drained.
func comesBack(pod *corev1.Pod, tainted bool) bool {
	if controllerUID(pod) == "" || object.Finished(pod) {
		return false
	}
	if ofDaemonSet(pod) {
		return tolerates(pod, drainTaint)
	}
	// A binding leaves no trace in the managed fields, so a manager of nodeName has gone around the scheduler.
	return len(managersOf(pod, "nodeName")) > 0 || tolerates(pod, cordonTaint) && (!tainted || tolerates(pod, drainTaint))
}

// managersOf gives those who have set a field, which is known by its own name alone.
func managersOf(object metav1.Object, field string) (managers []metav1.ManagedFieldsEntry) {
	for _, entry := range object.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`)) {
			managers = append(managers, entry)
		}
	}
	return managers
}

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
	case eviction.NamespaceGone:
		return status{NamespaceGone, "its namespace does not exist any more, so it cannot be evicted, only deleted", true}
	case eviction.Refused, eviction.Rejected:
		return status{RequestRefused, answer.Err.Error(), true}
	case eviction.Postponed:
		return status{reason: RequestRefused, message: answer.Err.Error()}
	default:
		return status{reason: RequestFailed, message: answer.Err.Error()}
	}
}
