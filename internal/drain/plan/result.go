package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/report"
)

// The kinds of item.
const (
	KindPod    = "pod"
	KindVolume = "volume"
	KindNode   = "node"
	// KindWorkload is a controller whose replacement pods are awaited.
	KindWorkload = "workload"
)

// Action is what a drain does about a pod.
type Action string

// The actions.
const (
	Evict  Action = "evict"
	Delete Action = "delete"
	// Wait is for a pod that someone else removes, or that is allowed to finish.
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
	Source
	// LeftAt is when the drain saw that the pod was gone.
	LeftAt time.Time `json:"leftAt,omitzero"`
}

// Source says what, apart from its annotations and the flags, has a say about a pod.
type Source struct {
	// Rule counts from 1.
	Rule      int    `json:"rule,omitempty"`
	RuleChose string `json:"ruleChose,omitempty"`
	// Mark is another tool's, as KEY=VALUE.
	Mark string `json:"mark,omitempty"`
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
func Where(items []Item, wanted func(Item) bool) (found []Item) {
	for i := range items {
		if wanted(items[i]) {
			found = append(found, items[i])
		}
	}
	return found
}

// Why a drain ends before its work does.
var (
	// ErrRefused comes with the pods that are the reason.
	ErrRefused        = errors.New("refused to drain")
	errRefusedAtStart = fmt.Errorf("%w, and changed nothing", ErrRefused)
	// ErrHeld ends the controller's drain of a node that a person is draining.
	ErrHeld = errors.New("swab drain is at work on this node")
)

// TimeoutError ends a drain whose time has run out.
type TimeoutError struct {
	Flag   string
	Length time.Duration
}

func (e TimeoutError) Error() string {
	return fmt.Sprintf("not finished within the %s of %s", e.Flag, e.Length)
}

// Result is the outcome of a plan, a drain or a check.
type Result struct {
	Nodes []string
	// Items are ordered by node and then by wave.
	Items  []Item
	Unseen []report.Unseen
	// Planned says that the items are a forecast.
	Planned bool
	// Warnings say what the drain costs.
	Warnings []Warning
	// Workloads are the controllers that lose pods, by their UIDs. Only a forecast has them.
	Workloads map[types.UID]Workload
	// Tainted and Excluded are the nodes that a drain has left with its taint, and with its label for load balancers.
	Tainted, Excluded []string
	// Abandoned are the nodes that stay cordoned because something other than their pods went wrong.
	Abandoned []string
	// Stopped is why a drain ended before its work did: ErrRefused, ErrHeld, a TimeoutError, or the cause of its context.
	Stopped error
}

func (r *Result) addWorkload(w Workload) {
	if r.Workloads == nil {
		r.Workloads = map[types.UID]Workload{}
	}
	r.Workloads[w.UID] = w
}

// Refusal turns a forecast into the result of a drain that refuses to start, if that is what the forecast calls for.
func (r Result) Refusal() (refusal Result, refused bool) {
	if slices.ContainsFunc(r.Items, func(item Item) bool { return item.Action == Refuse }) {
		r.Stopped = errRefusedAtStart
	}
	r.Items, r.Planned, r.Unseen = slices.Clone(r.Items), false, nil
	for i, item := range r.Items {
		if item.Verdict == report.Garbage {
			r.Items[i].Result = report.Skipped
		}
	}
	return r, r.Stopped != nil
}

// Ending says in one word how a drain or a plan ended.
func (r Result) Ending() string {
	_, timedOut := errors.AsType[TimeoutError](r.Stopped)
	switch {
	case r.Planned && (len(r.Unseen) == 0 || len(r.Items) > 0):
		return "planned"
	case errors.Is(r.Stopped, ErrRefused):
		return "refused"
	case r.Drained():
		return "drained"
	case timedOut:
		return "timedOut"
	case r.Stopped != nil:
		return "interrupted"
	case len(r.Unseen) > 0:
		return "failed"
	}
	return "incomplete"
}

// Report gives the result in the shape that all commands share.
func (r Result) Report() report.Report {
	shared := report.Report{Unseen: r.Unseen, Examined: []report.Examined{{Kind: KindPod}, {Kind: KindVolume}, {Kind: KindNode}}}
	if slices.ContainsFunc(r.Items, func(item Item) bool { return item.Kind == KindWorkload }) {
		shared.Examined = append(shared.Examined, report.Examined{Kind: KindWorkload})
	}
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
	if errors.Is(r.Stopped, ErrRefused) {
		return report.ExitRemains
	}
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
	case slices.ContainsFunc(r.Items, func(item Item) bool { return item.Pending() && item.Reason != NoAnswer }):
		return IsNotDrained
	case slices.ContainsFunc(r.Items, Item.Pending) || r.Planned || len(r.Unseen) > 0 || errors.Is(r.Stopped, ErrRefused):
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
	Reason report.Reason `json:"reason"`
	// Pod is empty unless the warning is about one.
	Pod     corev1.ObjectReference `json:"pod,omitzero"`
	Message string                 `json:"message"`
}

// warningOn takes nil for a warning that is about no pod.
func warningOn(pod *corev1.Pod, reason report.Reason, message string) Warning {
	w := Warning{Reason: reason, Message: message}
	if pod != nil {
		w.Pod = corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	}
	return w
}

// GoneItem is the finding for a node that does not exist, with IgnoreNotFound.
func GoneItem(node string) Item {
	return nodeItem(node, report.Keep, NodeNotFound, "it does not exist, and --ignore-not-found allows that")
}

func nodeItem(node string, verdict report.Verdict, reason report.Reason, message string) Item {
	return Item{Node: node, Finding: report.Finding{Kind: KindNode, Name: node, Verdict: verdict, Reason: reason, Message: message}}
}

const nodeSource = "node "

// UnseenNode says that a node could not be read or changed.
func UnseenNode(name string, err error) report.Unseen { return report.UnseenFrom(nodeSource+name, err) }
