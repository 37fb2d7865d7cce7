package plan

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// holderKey is "ID TIME" on a node that swab drain is working on, and "ID queued" on one that waits its turn.
// A new run simply takes the hold over, and that of a killed run lapses.
const holderKey = "swab.dev/drain-holder"

// holdDuration is how long a hold lasts unless it is renewed.
const holdDuration = time.Minute

// HeldUntil says when the node's own hold lapses unless it is renewed. Until then the controller leaves the node alone.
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

// Queue holds a node for as long as the run holds any other, so that it needs no renewal.
func Queue(node *corev1.Node, id string) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, holderKey, id+" queued")
}

// Release gives up a hold, unless another run has taken it over.
func Release(node *corev1.Node, id string) {
	if holder(node) == id {
		delete(node.Annotations, holderKey)
	}
}

func holder(node *corev1.Node) string {
	id, _, _ := strings.Cut(node.Annotations[holderKey], " ")
	return id
}

// Runs has, by its id, until when each swab drain is known to be alive.
type Runs map[string]time.Time

// Note remembers a node's hold, since an autoscaler may delete the node as soon as it is empty.
func (r Runs) Note(node *corev1.Node, now time.Time) {
	if until := HeldUntil(node); now.Before(until) {
		maps.DeleteFunc(r, func(_ string, lapses time.Time) bool { return lapses.Before(now) })
		r[holder(node)] = latest(r[holder(node)], until)
	}
}

// HeldUntil says until when the run that has taken the node is known to be alive.
func (r Runs) HeldUntil(node *corev1.Node) time.Time {
	if !node.Spec.Unschedulable {
		return HeldUntil(node)
	}
	return latest(HeldUntil(node), r[holder(node)])
}
