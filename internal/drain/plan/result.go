package plan

import (
	"errors"
	"slices"
	"strings"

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

// Stays reports whether the item may remain on a drained node.
func (i Item) Stays() bool { return i.Verdict == report.Keep }

// Stuck reports whether waiting will not get the item off the node.
func (i Item) Stuck() bool { return i.Verdict == report.Stuck }

// Left reports whether the item went during the drain.
func (i Item) Left() bool { return i.Result == report.Removed || i.Result == report.Gone }

// Pending reports whether the item keeps its node from being drained.
func (i Item) Pending() bool { return !i.Stays() && !i.Left() }

// Where gives the items that are wanted.
func Where(items []Item, wanted func(Item) bool) []Item {
	return slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return !wanted(item) })
}

// Why a drain ends before its work does.
var (
	// ErrRefused comes with the pods that are the reason.
	ErrRefused = errors.New("refused to drain, and changed nothing")
	// ErrHeld ends the controller's drain of a node that a person is draining.
	ErrHeld = errors.New("swab drain is at work on this node")
)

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
		r.Items = Where(r.Items, func(item Item) bool { return item.Verdict != report.Garbage })
	}
	return r.Report().ExitCode()
}

// Outcome answers whether nodes are drained. Its values end a sentence that begins with a node's name.
type Outcome string

// The outcomes.
const (
	IsDrained    Outcome = "is drained"
	IsNotDrained Outcome = "is not drained"
	IsNotKnown   Outcome = "is not known to be drained"
)

// Outcome is the one rule for what counts as drained: nothing is left that should have gone, and everything was seen.
func (r Result) Outcome() Outcome {
	switch {
	case slices.ContainsFunc(r.Items, Item.Pending):
		return IsNotDrained
	case r.Planned || len(r.Unseen) > 0 || errors.Is(r.Stopped, ErrRefused):
		return IsNotKnown
	}
	return IsDrained
}

// Drained reports whether the outcome is IsDrained.
func (r Result) Drained() bool { return r.Outcome() == IsDrained }

// Of leaves out what is about other nodes.
func (r Result) Of(node string) Result {
	r.Nodes, r.Items = []string{node}, Where(r.Items, func(item Item) bool { return item.Node == node })
	r.Unseen = slices.DeleteFunc(slices.Clone(r.Unseen), func(u report.Unseen) bool {
		name, isNode := strings.CutPrefix(u.Source, nodeSource)
		return isNode && name != node
	})
	return r
}

// Progress is the state of one node's drain.
type Progress struct {
	Node string
	// Wave is the one under way, or empty after the last.
	Wave  string
	Items []Item
	// Blocked says that nothing is moving: every pod of the wave waits for a budget, a finalizer or someone else.
	Blocked bool
	// Ended is set the last time that a node is reported.
	Ended bool
	// Changed says that one of the fields above differs from the step before.
	Changed bool

	// Due says that there are pods to remove now, and that their requests have not been made yet.
	Due bool
	// InFlight says that a request to remove a pod awaits its reply.
	InFlight bool
	// Reading says that pods are due, and wait for a live read of the node.
	Reading bool
}

// Warning is something wrong that does not stop a drain.
type Warning struct {
	// Reason is BadAnnotation, NoAccess or RequestFailed.
	Reason report.Reason
	// Pod is empty unless the warning is about one.
	Pod     corev1.ObjectReference
	Message string
}

func nodeItem(node string, verdict report.Verdict, reason report.Reason, message string) Item {
	return Item{Node: node, Finding: report.Finding{Kind: KindNode, Name: node, Verdict: verdict, Reason: reason, Message: message}}
}

const nodeSource = "node "

// UnseenNode says that a node could not be read or changed.
func UnseenNode(name string, err error) report.Unseen { return report.UnseenFrom(nodeSource+name, err) }

// Why a pod stays.
const (
	StaticPod     report.Reason = "StaticPod"
	DaemonSetPod  report.Reason = "DaemonSetPod"
	NotSelected   report.Reason = "NotSelected"
	NotAnnotated  report.Reason = "NotAnnotated"
	OwnPodStays   report.Reason = "OwnPod"
	OptedOut      report.Reason = "OptedOut"
	WaitSkipped   report.Reason = "WaitSkipped"
	Finished      report.Reason = "Finished"
	Returned      report.Reason = "Returned"
	BadAnnotation report.Reason = "BadAnnotation"
	NoController  report.Reason = "NoController"
	LocalData     report.Reason = "LocalData"
)

// How a pod goes.
const (
	InOrder        report.Reason = "InOrder"
	GoesEarly      report.Reason = "GoesEarly"
	WillReturn     report.Reason = "WillReturn"
	BudgetBypassed report.Reason = "BudgetBypassed"
)

// What a pod waits for.
const (
	NotItsTurn           report.Reason = "NotItsTurn"
	Terminating          report.Reason = "Terminating"
	Finalizer            report.Reason = "Finalizer"
	Unconfirmed          report.Reason = "Unconfirmed"
	BudgetWait           report.Reason = "BudgetWait"
	BudgetNeverAllows    report.Reason = "BudgetNeverAllows"
	BudgetUnhealthy      report.Reason = "BudgetUnhealthy"
	BudgetBroken         report.Reason = "BudgetBroken"
	MultipleBudgets      report.Reason = "MultipleBudgets"
	NamespaceTerminating report.Reason = "NamespaceTerminating"
	RequestRefused       report.Reason = "RequestRefused"
	RequestDenied        report.Reason = "RequestDenied"
	RequestFailed        report.Reason = "RequestFailed"
)

// What is wrong with a node or a volume.
const (
	VolumeAttached report.Reason = "VolumeAttached"
	NotCordoned    report.Reason = "NotCordoned"
	// NoAccess is only a warning: something that a drain can do without may not be read.
	NoAccess report.Reason = "NoAccess"
)

// What an undrain finds on a node.
const (
	DrainTaint    report.Reason = "DrainTaint"
	DrainCordon   report.Reason = "DrainCordon"
	ForeignCordon report.Reason = "ForeignCordon"
	NotDrained    report.Reason = "NotDrained"
)
