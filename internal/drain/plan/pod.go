package plan

import (
	"bytes"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
