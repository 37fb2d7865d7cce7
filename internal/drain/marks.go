package drain

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// What a drain leaves on a node. All its lasting state is here, so that any run can carry on from another.
const (
	// TaintKey keeps DaemonSet pods from coming back.
	TaintKey = "swab.dev/draining"
	// cordonedKey says that the cordon is ours.
	cordonedKey = "swab.dev/cordoned"
	// stoppedKey lists, as DAEMONSET-UID/POD-UID, the DaemonSet pods that have had their turn.
	stoppedKey = "swab.dev/stopped-daemons"
)

// The time of fieldManager's last write is that of the hold, so writes that are not about it have their own manager.
const (
	fieldManager = "swab-drain"
	taintManager = "swab-drain-taint"
)

var drainTaint = corev1.Taint{Key: TaintKey, Effect: corev1.TaintEffectNoSchedule}

func isOurs(taint corev1.Taint) bool { return taint.Key == TaintKey }

// Tainted reports whether a node has a drain's taint.
func Tainted(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOurs) }

func cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonedKey, "true")
		delete(node.Annotations, stoppedKey)
	}
}

// ownsCordon asks the managed fields too: our annotation outlives a kubectl uncordon, and the next cordon may be anyone's.
func ownsCordon(node *corev1.Node) bool {
	return node.Spec.Unschedulable && node.Annotations[cordonedKey] == "true" &&
		!slices.ContainsFunc(managersOf(node, "unschedulable"), func(m metav1.ManagedFieldsEntry) bool { return m.Manager != fieldManager })
}

func taint(node *corev1.Node) {
	if !Tainted(node) {
		node.Spec.Taints = append(node.Spec.Taints, drainTaint)
		delete(node.Annotations, stoppedKey)
	}
}

func untaint(node *corev1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOurs)
	delete(node.Annotations, stoppedKey)
}

// stoppedPod gives the pod of a DaemonSet that has had its turn on the node, if one has.
func stoppedPod(node *corev1.Node, daemonSet types.UID) types.UID {
	for entry := range strings.FieldsSeq(node.Annotations[stoppedKey]) {
		if pod, found := strings.CutPrefix(entry, string(daemonSet)+"/"); found && Tainted(node) {
			return types.UID(pod)
		}
	}
	return ""
}

func recordedAsStopped(node *corev1.Node, pod *corev1.Pod) bool {
	return Tainted(node) && strings.Contains(node.Annotations[stoppedKey], "/"+string(pod.UID))
}

func replacesStopped(node *corev1.Node, pod *corev1.Pod) bool {
	return stoppedPod(node, controllerUID(pod)) != "" && !recordedAsStopped(node, pod)
}

func recordStopped(node *corev1.Node, pod *corev1.Pod) {
	if !recordedAsStopped(node, pod) {
		entries := append(strings.Fields(node.Annotations[stoppedKey]), string(controllerUID(pod)+"/"+pod.UID))
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, stoppedKey, strings.Join(entries, " "))
	}
}
