package agent

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// Mode says whether the agent changes anything.
type Mode string

// The modes.
const (
	Report Mode = "report"
	Remove Mode = "remove"
)

// modeLabel on a Node overrides the flag, so that a canary or a pause needs no rollout.
const modeLabel = "swab.dev/mode"

// modeOn gives a node's mode. Whoever mistypes the label most likely wanted a pause, and gets one.
func modeOn(node *corev1.Node, flag Mode) (Mode, error) {
	label, labelled := node.Labels[modeLabel]
	if !labelled {
		return flag, nil
	}
	if mode := Mode(label); mode != Report && mode != Remove {
		return Report, fmt.Errorf("the node's label %s is %q: want report or remove", modeLabel, label)
	}
	return Mode(label), nil
}

// policy lets a pass remove only what the pass before it also found to be garbage. A step of the clock can make
// a young thing look old, but cannot make it last from one pass to the next.
type policy struct {
	flag Mode
	seed maphash.Seed
	// lastGarbage is the sorted hashes of the last pass's garbage, which can number hundreds of thousands.
	lastGarbage []uint64
	// node is the one that the pass saw last.
	node atomic.Pointer[corev1.Node]
}

func (p *policy) Allows(node *corev1.Node) bool {
	p.node.Store(node)
	mode, _ := modeOn(node, p.flag)
	return mode == Remove
}

func (p *policy) Confirmed(f report.Finding) bool {
	_, found := slices.BinarySearch(p.lastGarbage, p.identity(f))
	return found
}

// remember replaces lastGarbage, so a pass that could not see leaves none.
func (p *policy) remember(r report.Report) {
	p.lastGarbage = nil
	for f := range r.All() {
		if f.Verdict == report.Garbage && f.Remains() {
			p.lastGarbage = append(p.lastGarbage, p.identity(f))
		}
	}
	slices.Sort(p.lastGarbage)
}

// identity leaves out the message, which can change while the thing does not.
func (p *policy) identity(f report.Finding) uint64 {
	return maphash.Comparable(p.seed, [4]string{f.Kind, f.Name, f.Owner, string(f.Reason)})
}

// mayRepair is false during a drain, which has its own order, and whose taint would keep a DaemonSet's pod from coming back.
func (p *policy) mayRepair(node *corev1.Node) bool {
	mode, _ := modeOn(node, p.flag)
	return mode == Remove && !object.HasDrainTaint(node)
}
