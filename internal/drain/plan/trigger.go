package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/internal/kube/object"
)

// Trigger is a value of --drain-on: something on a node that asks the controller to drain it.
type Trigger struct {
	// At most one is set: a taint's key, or a condition's type. With neither, it is a cordon.
	taint, condition string
}

// ParseTrigger reads "cordon", "taint:KEY" or "condition:TYPE".
func ParseTrigger(text string) (Trigger, error) {
	key, isTaint := strings.CutPrefix(text, "taint:")
	condition, isCondition := strings.CutPrefix(text, "condition:")
	switch {
	case text == "cordon":
		return Trigger{}, nil
	case strings.EqualFold(condition, string(corev1.NodeReady)) && isCondition:
		return Trigger{}, errors.New("a condition starts a drain when it is True, so Ready would drain every healthy node")
	case isCondition && len(validation.IsQualifiedName(condition)) > 0:
		return Trigger{}, fmt.Errorf("%q is not the type of a condition; leave out its status", condition)
	case isCondition:
		return Trigger{condition: condition}, nil
	case !isTaint:
		return Trigger{}, fmt.Errorf("%q is not cordon, taint:KEY or condition:TYPE", text)
	case len(validation.IsQualifiedName(key)) > 0:
		return Trigger{}, fmt.Errorf("%q is not the key of a taint; leave out its value and effect", key)
	case key == object.DrainTaintKey:
		return Trigger{}, fmt.Errorf("%s is the drain's own taint, so the mark would never go", key)
	}
	return Trigger{taint: key}, nil
}

// Triggered reports whether the node has one of the triggers.
func Triggered(node *corev1.Node, triggers []Trigger) bool {
	return slices.ContainsFunc(triggers, func(trigger Trigger) bool {
		if trigger.condition != "" {
			return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return string(c.Type) == trigger.condition && c.Status == corev1.ConditionTrue
			})
		}
		if trigger.taint == "" {
			return node.Spec.Unschedulable
		}
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == trigger.taint })
	})
}

// OnlyByCondition reports whether a condition is the node's only trigger. Then no person has asked for its drain, and nothing keeps pods off it.
func OnlyByCondition(node *corev1.Node, triggers []Trigger) bool {
	others := slices.DeleteFunc(slices.Clone(triggers), func(t Trigger) bool { return t.condition != "" })
	return Triggered(node, triggers) && !Triggered(node, others)
}

// Task is what the controller has to do about a node.
type Task int

// The tasks.
const (
	NoTask Task = iota
	DrainTask
	// KeepTask is for a triggered node that has opted out.
	KeepTask
	// YieldTask is for a triggered node that swab drain holds.
	YieldTask
	// UndoTask removes our taint from a node that has lost its trigger, and stays cordoned.
	UndoTask
	// UntaintTask removes our taint from a node that would otherwise take pods.
	UntaintTask
)

// NextTask needs the task before only for a node that is cordoned and not triggered. Our taint there
// is that of a finished swab drain, unless the node has just lost its trigger.
func NextTask(node *corev1.Node, triggers []Trigger, before Task, now time.Time) Task {
	triggered, held := Triggered(node, triggers), now.Before(HeldUntil(node))
	switch {
	case triggered && object.OptedOut(node):
		return KeepTask
	case triggered && held:
		return YieldTask
	case triggered:
		return DrainTask
	case !node.Spec.Unschedulable && object.HasDrainTaint(node):
		return UntaintTask
	case node.Spec.Unschedulable && !held && before != NoTask && before != UntaintTask:
		return UndoTask
	}
	return NoTask
}

const (
	// retryPermit is how long a blocked node keeps its permit to hear the answer to another try.
	retryPermit = time.Second
	// readPermit is how long it keeps it for the live read before that try. Without the read it could never make one.
	readPermit = 10 * time.Second
	// idlePermit is how long any other node keeps its permit while no pod is stopping.
	idlePermit = time.Minute
)

// KeepsPermit reports whether a node still counts against --max-concurrent-drains, when it has made no progress for idle.
// A blocked node gives its permit up, so that it starves no other.
func KeepsPermit(p Progress, idle time.Duration) bool {
	switch {
	case p.Blocked:
		return (p.Due || p.InFlight) && idle < retryPermit || p.Reading && idle < readPermit
	case slices.ContainsFunc(p.Items, func(item Item) bool { return item.Reason == Terminating }):
		return true
	}
	return idle < idlePermit
}
