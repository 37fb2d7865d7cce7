package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// What a drain leaves on a node. All its lasting state is here, so that any run can carry on from another.
const (
	// cordonedKey says that the cordon is ours.
	cordonedKey = "swab.dev/cordoned"
	// stoppedKey lists, as DAEMONSET-UID/POD-UID, the DaemonSet pods that a drain has stopped.
	stoppedKey = "swab.dev/stopped-daemons"
	// holderKey is "ID TIME" on a node that swab drain holds. A new run simply takes the hold over, and that of a killed run lapses.
	holderKey = "swab.dev/drain-holder"
)

// The time of fieldManager's last write is that of the hold, so writes that are not about it have their own manager.
const (
	fieldManager = "swab-drain"
	taintManager = "swab-drain-taint"
)

// holdDuration is how long a hold lasts unless it is renewed.
const holdDuration = time.Minute

var drainTaint = corev1.Taint{Key: object.DrainTaintKey, Effect: corev1.TaintEffectNoSchedule}

// Cordon notes that the cordon is ours, unless the node had one already.
func Cordon(node *corev1.Node) {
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

// Taint also records the DaemonSet pods that are about to go, so that their replacements are left alone.
func Taint(node *corev1.Node, stopped ...*corev1.Pod) {
	if !object.HasDrainTaint(node) {
		node.Spec.Taints = append(node.Spec.Taints, drainTaint)
		delete(node.Annotations, stoppedKey)
	}
	for _, pod := range stopped {
		if !recordedAsStopped(node, pod) {
			entries := append(strings.Fields(node.Annotations[stoppedKey]), string(controllerUID(pod)+"/"+pod.UID))
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, stoppedKey, strings.Join(entries, " "))
		}
	}
}

// Untaint removes the taint, whichever drain set it, and leaves any cordon. It says what it did.
func Untaint(node *corev1.Node) (items []Item) {
	if object.HasDrainTaint(node) {
		items = append(items, removedItem(node.Name, DrainTaint, "removed the taint "+object.DrainTaintKey))
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == object.DrainTaintKey })
	delete(node.Annotations, stoppedKey)
	return items
}

func recordedAsStopped(node *corev1.Node, pod *corev1.Pod) bool {
	return object.HasDrainTaint(node) && strings.Contains(node.Annotations[stoppedKey], "/"+string(pod.UID))
}

// replacesStopped reports whether the pod's DaemonSet has had another pod stopped on the node.
func replacesStopped(node *corev1.Node, pod *corev1.Pod) bool {
	return object.HasDrainTaint(node) && !recordedAsStopped(node, pod) &&
		slices.ContainsFunc(strings.Fields(node.Annotations[stoppedKey]), func(entry string) bool { return strings.HasPrefix(entry, string(controllerUID(pod))+"/") })
}

// HeldUntil says when the hold of a swab drain lapses unless it is renewed. Until then the controller leaves the node alone.
func HeldUntil(node *corev1.Node) time.Time {
	_, stamp, _ := strings.Cut(node.Annotations[holderKey], " ")
	renewed, err := time.Parse(time.RFC3339, stamp)
	if err != nil {
		return time.Time{}
	}
	// The server's record of the write does not depend on the clock of someone's laptop.
	for _, manager := range managersOf(node, holderKey) {
		if manager.Time != nil {
			renewed = manager.Time.Time
		}
	}
	return renewed.Add(holdDuration)
}

// Hold sets or renews the hold of the run with this id. An uncordoned node is not held.
func Hold(node *corev1.Node, id string, now time.Time) {
	if node.Spec.Unschedulable {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, holderKey, id+" "+now.UTC().Format(time.RFC3339))
	}
}

// Release gives up a hold, unless another run has taken it over.
func Release(node *corev1.Node, id string) {
	if strings.HasPrefix(node.Annotations[holderKey], id+" ") {
		delete(node.Annotations, holderKey)
	}
}

// FieldManager names the manager under which a change to a node is written.
func FieldManager(before, after *corev1.Node) string {
	if after.Spec.Unschedulable != before.Spec.Unschedulable || after.Annotations[holderKey] != before.Annotations[holderKey] {
		return fieldManager
	}
	return taintManager
}

// Undrain removes our taint from the node, and its cordon if a drain set it. It says what it did.
func Undrain(node *corev1.Node) []Item {
	items := Untaint(node)
	switch {
	case ownsCordon(node):
		node.Spec.Unschedulable, items = false, append(items, removedItem(node.Name, DrainCordon, "uncordoned"))
	case node.Spec.Unschedulable:
		items = append(items, nodeItem(node.Name, report.Keep, ForeignCordon, "stays cordoned, because swab did not cordon it; kubectl uncordon lifts that"))
	case len(items) == 0:
		items = append(items, nodeItem(node.Name, report.Keep, NotDrained, "there is nothing to undo"))
	}
	delete(node.Annotations, cordonedKey)
	delete(node.Annotations, holderKey)
	return items
}

func removedItem(node string, reason report.Reason, message string) Item {
	item := nodeItem(node, report.Garbage, reason, message)
	item.Result = report.Removed
	return item
}
