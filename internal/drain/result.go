package drain

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/report"
)

// The kinds of item.
const (
	KindPod    = "pod"
	KindVolume = "volume"
	KindNode   = "node"
)

// Action is what a drain does about a pod.
type Action string

// The actions.
const (
	Evict  Action = "evict"
	Delete Action = "delete"
	// Wait is for a pod that someone else removes.
	Wait Action = "wait"
	Stay Action = "stay"
	// Refuse is for a pod that should go, and that the options do not allow to.
	Refuse Action = "refuse"
)

// Item is a finding with its place in the drain.
type Item struct {
	report.Finding
	Node   string    `json:"node"`
	UID    types.UID `json:"uid,omitempty"`
	Wave   string    `json:"wave,omitempty"`
	Action Action    `json:"action,omitempty"`
}

// Result is the outcome of a plan, a drain or a check.
type Result struct {
	Nodes []string
	// Items are ordered by node and then by wave.
	Items  []Item
	Unseen []report.Unseen
	// Planned says that the items are a forecast.
	Planned bool
	// Tainted are the nodes that a drain has left with its taint.
	Tainted []string
	// Stopped is why a drain ended before its work did: ErrRefused, ErrHeld, or the cause of its context.
	Stopped error
}

// Report gives the result in the shape that all commands share.
func (r Result) Report() report.Report {
	shared := report.Report{Unseen: r.Unseen, Examined: []report.Examined{{Kind: KindPod}, {Kind: KindVolume}, {Kind: KindNode}}}
	if len(r.Nodes) == 1 {
		shared.Node = r.Nodes[0]
	}
	shared.Findings = func(yield func(report.Finding) bool) {
		for _, item := range r.Items {
			if !yield(item.Finding) {
				return
			}
		}
	}
	return shared
}

// ExitCode is that of the report, except that a plan is only held against its blockers.
func (r Result) ExitCode() int {
	if r.Planned {
		r.Items = slices.DeleteFunc(slices.Clone(r.Items), func(item Item) bool { return item.Verdict == report.Garbage })
	}
	return r.Report().ExitCode()
}

// Drained reports whether nothing is left that should have gone, and nothing is in doubt.
func (r Result) Drained() bool { return !r.Planned && r.ExitCode() == report.ExitClean }

// Finished reports whether a node's items are the whole story: it was looked at, and all of it was seen.
func (r Result) Finished(node string) bool {
	return !errors.Is(r.Stopped, ErrRefused) && !slices.ContainsFunc(r.Unseen, func(u report.Unseen) bool { return u.Source == nodeSource(node) })
}

// Progress is the state of one node's drain.
type Progress struct {
	Node string
	// Wave is the one under way, or empty after the last.
	Wave  string
	Items []Item
	// Blocked says that nothing is moving: every pod of the wave waits for a budget, a finalizer or someone else.
	Blocked bool
	// Ended is set on the last call for a node.
	Ended bool
}

// Warning is something wrong that does not stop a drain.
type Warning struct {
	// Reason is BadAnnotation or NoAccess.
	Reason report.Reason
	// Pod is empty unless the warning is about one.
	Pod     corev1.ObjectReference
	Message string
}

func nodeItem(node string, verdict report.Verdict, reason report.Reason, message string) Item {
	return Item{Node: node, Finding: report.Finding{Kind: KindNode, Name: node, Verdict: verdict, Reason: reason, Message: message}}
}

func nodeSource(name string) string { return "node " + name }

func unseenNode(name string, err error) report.Unseen {
	return report.UnseenFrom(nodeSource(name), err)
}
