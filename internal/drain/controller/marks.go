package controller

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/kube/object"
)

// Mark is something on a node that asks for its drain.
type Mark struct {
	// taint is a taint's key, or empty for a cordon.
	taint string
}

// ParseMark reads "cordon" or "taint:KEY".
func ParseMark(text string) (Mark, error) {
	key, isTaint := strings.CutPrefix(text, "taint:")
	switch {
	case text == "cordon":
		return Mark{}, nil
	case !isTaint:
		return Mark{}, fmt.Errorf("%q is neither cordon nor taint:KEY", text)
	case len(validation.IsQualifiedName(key)) > 0:
		return Mark{}, fmt.Errorf("%q is not the key of a taint; leave out its value and effect", key)
	case key == drain.TaintKey:
		return Mark{}, fmt.Errorf("%s is the drain's own taint, so the mark would never go", key)
	}
	return Mark{taint: key}, nil
}

func (m Mark) on(n *corev1.Node) bool {
	if m.taint == "" {
		return n.Spec.Unschedulable
	}
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == m.taint })
}

// node is all that decides what happens to a node.
type node struct {
	name                            string
	uid                             types.UID
	marked, cordoned, tainted, keep bool
	// heldUntil is the Unix time at which the hold of a swab drain lapses, or 0.
	heldUntil int64
}

func nodeFacts(n *corev1.Node, marks []Mark, now time.Time) node {
	facts := node{
		name: n.Name, uid: n.UID, cordoned: n.Spec.Unschedulable, tainted: drain.Tainted(n), keep: object.OptedOut(n),
		marked: slices.ContainsFunc(marks, func(m Mark) bool { return m.on(n) }),
	}
	if left := drain.HeldFor(n, now); left > 0 {
		facts.heldUntil = now.Add(left).Unix() + 1
	}
	return facts
}

// task is what there is to do about a node.
type task int

const (
	nothing task = iota
	empty
	// exempt is for a marked node that has opted out.
	exempt
	// undo follows the removal of a mark from a node that stays cordoned.
	undo
	// tidy is for our taint on a node that would otherwise take pods.
	tidy
)

// decide needs the task before only for a node that is cordoned and not marked. Our taint there
// is a finished swab drain's, unless the node has just lost its mark.
func decide(n node, before task) task {
	switch {
	case n.marked && n.keep:
		return exempt
	case n.marked:
		return empty
	case !n.cordoned && n.tainted:
		return tidy
	case n.cordoned && n.heldUntil == 0 && (before == empty || before == exempt || before == undo):
		return undo
	}
	return nothing
}
