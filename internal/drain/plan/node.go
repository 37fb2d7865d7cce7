package plan

import (
	"cmp"
	"fmt"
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
	// excludedKey says that the label which keeps load balancers away is ours.
	excludedKey = "swab.dev/excluded-from-load-balancers"
	// These say who began the drain, when and why.
	beganByKey = "swab.dev/drain-began-by"
	beganAtKey = "swab.dev/drain-began-at"
	reasonKey  = "swab.dev/drain-reason"
)

// The time of fieldManager's last write is that of the hold, so writes that are not about it have their own manager.
const (
	fieldManager = "swab-drain"
	taintManager = "swab-drain-taint"
)

var drainTaint = corev1.Taint{Key: object.DrainTaintKey, Effect: corev1.TaintEffectNoSchedule}

// Cordon notes that the cordon is ours, unless the node had one already.
func Cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonedKey, "true")
		delete(node.Annotations, stoppedKey)
	}
}

// Begin cordons the node, and records who did so and why. The record of a drain that has not been undone stands.
func Begin(node *corev1.Node, user, reason string, now time.Time) {
	if !drainStands(node) {
		forgetDrain(node)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, beganAtKey, now.UTC().Format(time.RFC3339))
		if user != "" {
			node.Annotations[beganByKey] = user
		}
	}
	if reason != "" && node.Annotations[reasonKey] == "" {
		node.Annotations[reasonKey] = reason
	}
	Cordon(node)
}

// drainStands tells a record that still holds from one that a kubectl uncordon has left behind.
func drainStands(node *corev1.Node) bool {
	return node.Annotations[beganAtKey] != "" && node.Spec.Unschedulable && (node.Annotations[cordonedKey] == "" || ownsCordon(node))
}

// DrainBegan reports whether swab drain has cordoned the node and nobody has undone that. The time is zero if it is not on record.
func DrainBegan(node *corev1.Node) (at time.Time, began bool) {
	if !drainStands(node) {
		return time.Time{}, ownsCordon(node)
	}
	at, _ = time.Parse(time.RFC3339, node.Annotations[beganAtKey])
	return at, true
}

func forgetDrain(node *corev1.Node) {
	if !ownsCordon(node) {
		delete(node.Annotations, cordonedKey)
	}
	for _, key := range []string{beganByKey, beganAtKey, reasonKey} {
		delete(node.Annotations, key)
	}
}

// earlierDrain describes the drain that the node already has, if any.
func earlierDrain(node *corev1.Node, now time.Time) string {
	if !drainStands(node) {
		return ""
	}
	text := fmt.Sprintf("%.100s already began a drain of %s at %.40s", cmp.Or(node.Annotations[beganByKey], "someone"), node.Name, node.Annotations[beganAtKey])
	if reason := node.Annotations[reasonKey]; reason != "" {
		text += fmt.Sprintf(", for the reason %.*q", MaxReasonLength, reason)
	}
	if now.Before(HeldUntil(node)) {
		text += "; it was still running less than a minute ago"
	}
	return text
}

// MaxReasonLength is the limit of --reason, in characters.
const MaxReasonLength = 256

// Exclude sets the label at which cloud load balancers drop a node, unless the node has it already.
func Exclude(node *corev1.Node) {
	if !excluded(node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, excludedKey, "true")
	}
}

func excluded(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

// ownsExclusion asks the managed fields too, since someone may have removed our label and set their own.
func ownsExclusion(node *corev1.Node) bool {
	return excluded(node) && node.Annotations[excludedKey] == "true" &&
		!slices.ContainsFunc(managersOf(node, corev1.LabelNodeExcludeBalancers), func(m metav1.ManagedFieldsEntry) bool { return m.Manager != taintManager })
}

func include(node *corev1.Node) (items []Item) {
	if ownsExclusion(node) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
		items = append(items, removedItem(node.Name, DrainLabel, "removed the label "+corev1.LabelNodeExcludeBalancers))
	}
	delete(node.Annotations, excludedKey)
	return items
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

// Untaint removes the taint, whichever drain set it, and leaves any cordon. If there is none, it lets load balancers back too. It says what it did.
func Untaint(node *corev1.Node) (items []Item) {
	if object.HasDrainTaint(node) {
		items = append(items, removedItem(node.Name, DrainTaint, "removed the taint "+object.DrainTaintKey))
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == object.DrainTaintKey })
	delete(node.Annotations, stoppedKey)
	if !node.Spec.Unschedulable {
		items = append(items, include(node)...)
	}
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

// FieldManager names the manager under which a change to a node is written.
func FieldManager(before, after *corev1.Node) string {
	if after.Spec.Unschedulable != before.Spec.Unschedulable || after.Annotations[holderKey] != before.Annotations[holderKey] {
		return fieldManager
	}
	return taintManager
}

// Undrain removes our taint from the node, and its cordon and its label for load balancers if a drain set them. It says what it did.
func Undrain(node *corev1.Node) []Item {
	items := append(Untaint(node), include(node)...)
	switch {
	case ownsCordon(node):
		node.Spec.Unschedulable, items = false, append(items, removedItem(node.Name, DrainCordon, "uncordoned"))
	case node.Spec.Unschedulable:
		items = append(items, nodeItem(node.Name, report.Keep, ForeignCordon, "stays cordoned, because swab did not cordon it; kubectl uncordon lifts that"))
	case len(items) == 0:
		items = append(items, nodeItem(node.Name, report.Keep, NotDrained, "there is nothing to undo"))
	}
	forgetDrain(node)
	delete(node.Annotations, holderKey)
	delete(node.Annotations, heldSinceKey)
	ForgetRecord(node)
	return items
}

// AsPlanned rewords what Undrain has said, for a dry run.
func AsPlanned(items []Item) []Item {
	planned, would := slices.Clone(items), strings.NewReplacer("removed ", "would remove ", "uncordoned", "would uncordon it")
	for i, item := range planned {
		if item.Left() {
			planned[i].Result, planned[i].Message = "", would.Replace(item.Message)
		}
	}
	return planned
}

func removedItem(node string, reason report.Reason, message string) Item {
	item := nodeItem(node, report.Garbage, reason, message)
	item.Result = report.Removed
	return item
}
