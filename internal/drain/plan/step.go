// Package plan holds every rule of a drain, and imports no client.
//
// Step is the one way in. A snapshot of the nodes, the drain's state and the time go in. Requests for the
// API server, findings and the next time to look come out. Package drain reads the snapshots and makes the requests.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/eviction"
)

// MaxRemovals bounds the requests in flight that remove a pod. A blocked pod has none between its attempts.
const MaxRemovals = 32

// Snapshot is what has been read of the cluster, and what has happened since the last step.
type Snapshot struct {
	Nodes   map[string]NodeSnapshot
	Budgets []*policyv1.PodDisruptionBudget
	// BudgetsUnseen says that Budgets may lack some.
	BudgetsUnseen bool
	// Attachments may be nil with SkipVolumes. A Verify step asks for them if it needs them.
	Attachments *Attachments
	// Namespaces has the labels of each, if the rules need them.
	Namespaces map[string]labels.Set
	// Silent says for how long the API server has not answered, so that all of the above may be out of date.
	Silent error

	// Replies answer the requests of earlier steps.
	Replies []Reply
	// Paused keeps the drain from removing pods. It only watches then, and sets Progress.Due when it would remove one.
	Paused bool
	// Stop ends the drain with this step, and says why.
	Stop error
}

// NodeSnapshot is one node and its pods.
type NodeSnapshot struct {
	// Node is nil once it has been deleted.
	Node *corev1.Node
	Pods []*corev1.Pod
	// Err says why they may be out of date.
	Err error
}

// Verb is a kind of request.
type Verb string

// The verbs, with the fields of Request and Reply that each uses.
const (
	// EvictPod and DeletePod remove Pod. The reply has Eviction.
	EvictPod  Verb = "evict"
	DeletePod Verb = "delete"
	// CordonNode is only part of a forecast. A real drain cordons its nodes before its first step.
	CordonNode Verb = "cordon"
	// TaintNode applies Taint with Stopped, if Options.Allows the node as it is then.
	TaintNode   Verb = "taint"
	UntaintNode Verb = "untaint"
	// ExcludeNode applies Exclude, if Options.Allows the node as it is then.
	ExcludeNode Verb = "exclude"
	// ReadNode and ReadNodeAndPods are consistent reads. The reply has Live.
	ReadNode        Verb = "read node"
	ReadNodeAndPods Verb = "read node and pods"
	// ReadPVC finds the volume of PVC. The reply has Volume, which is empty if the claim is not bound.
	ReadPVC Verb = "read claim"
	// ListAttachments is only part of a check. The reply has Attachments.
	ListAttachments Verb = "list attachments"
	// ReadController reads Owner, and its pods too with WithPods. The reply has Controller.
	ReadController Verb = "read controller"
	// ReadScaling reads the workload Owner. The reply has Scaling.
	ReadScaling Verb = "read scaling"
	// RaiseCount and RestoreCount apply Raise, with Replicas, and Restore to Target.
	RaiseCount   Verb = "raise"
	RestoreCount Verb = "restore"
	// ListPendingPods lists those that Selector matches in Namespace. The reply has them in Live.
	ListPendingPods Verb = "list pending pods"
	// ListNodes and ReadPV are only part of a forecast. Their replies have AllNodes, and the PV that PVC is bound to, if any.
	ListNodes Verb = "list nodes"
	ReadPV    Verb = "read volume"
	// RecordEvent writes Event. Its reply is ignored, because no drain should depend on it.
	RecordEvent Verb = "event"
)

// Writes reports whether a request changes the cluster.
func (v Verb) Writes() bool {
	return slices.Contains([]Verb{EvictPod, DeletePod, CordonNode, TaintNode, UntaintNode, ExcludeNode, RaiseCount, RestoreCount, RecordEvent}, v)
}

// Request is something that a step wants done. A dry run leaves it undone.
type Request struct {
	Verb Verb
	Node string

	Pod *corev1.Pod
	// SkipLookup says that there is no need to read the pod before it is evicted.
	SkipLookup bool
	Stopped    []*corev1.Pod
	PVC        PVC
	Event      Event

	Owner               Owner
	WithPods            bool
	Target              Target
	Replicas            int32
	Namespace, Selector string
	// About is the object for whose sake a read is repeated.
	About types.UID
}

// Event is an Event on a node.
type Event struct {
	Node                  *corev1.Node
	Type, Reason, Message string
}

// Reply is what came of a request.
type Reply struct {
	Request
	Eviction    eviction.Result
	Live        NodeSnapshot
	Volume      string
	Attachments *Attachments
	Controller  Controller
	Scaling     Scaling
	AllNodes    []*corev1.Node
	PV          *corev1.PersistentVolume
	// Err is the failure of any request that does not remove a pod.
	Err error
}

// Output is what a step has decided.
type Output struct {
	Requests []Request
	// Wake is when to step again if nothing changes and no reply comes. It is zero if there is no need to.
	Wake time.Time

	// Progress has the nodes that are being drained, and those that ended in this step.
	Progress []Progress
	// Warnings are repeated by every step for as long as they hold.
	Warnings []Warning
	// Done says that Result is final.
	Done   bool
	Result Result
	// Err is why a Verify step could not see everything. Its caller decides whether to try again.
	Err error
}

// State is what a drain remembers between steps. It can be dropped at any time: a new drain of the same nodes carries on.
type State struct {
	Options
	nodes []nodeState
	// removing has, for each pod whose removal is in flight, the one budget that has a say in it, if any.
	removing map[types.UID]types.UID
	// spent has the budgets that have let a pod go.
	spent map[types.UID]bool
	pvcs  map[PVC]pvcRead
	polls map[types.UID]poll
	// listed is the reply to ListAttachments.
	listed *Attachments
	// stopped is set once the drain has decided by itself to stop.
	stopped error
}

// NewState begins a drain of the nodes, in their order.
func NewState(options Options, nodes ...string) State {
	options.VolumeTimeout, options.Concurrency = cmp.Or(options.VolumeTimeout, DefaultVolumeTimeout), max(options.Concurrency, 1)
	options.SurgeTimeout = cmp.Or(options.SurgeTimeout, DefaultSurgeTimeout)
	state := State{Options: options, removing: map[types.UID]types.UID{}, spent: map[types.UID]bool{}, pvcs: map[PVC]pvcRead{}, polls: map[types.UID]poll{}}
	for _, name := range nodes {
		state.nodes = append(state.nodes, nodeState{name: name, attachedSince: map[string]time.Time{}, surges: map[Owner]surgeState{}})
	}
	return state
}

func (s State) clone() State {
	s.nodes, s.removing, s.spent, s.pvcs = slices.Clone(s.nodes), maps.Clone(s.removing), maps.Clone(s.spent), maps.Clone(s.pvcs)
	s.polls = maps.Clone(s.polls)
	for i := range s.nodes {
		if n := &s.nodes[i]; !n.ended {
			n.pods, n.attachedSince, n.surges = slices.Clone(n.pods), maps.Clone(n.attachedSince), maps.Clone(n.surges)
		}
	}
	return s
}

// step is one call of Step.
type step struct {
	State
	Snapshot
	clock
	budgets budgets
	out     Output
}

// Step takes a drain as far as it can go now. It changes none of its arguments, and does not depend on anything else.
func Step(state State, snapshot Snapshot, now time.Time) (State, Output) {
	s := &step{State: state.clone(), Snapshot: snapshot, clock: clock{now: now}, budgets: indexBudgets(snapshot.Budgets)}
	for _, n := range s.nodes {
		s.out.Result.Nodes = append(s.out.Result.Nodes, n.name)
	}
	switch s.Mode {
	case Forecast:
		s.forecast()
	case Verify:
		s.verify()
	default:
		s.drain()
	}
	s.out.Wake = s.wake
	return s.State, s.out
}

func (s *step) act(request Request) { s.out.Requests = append(s.out.Requests, request) }

func (s *step) classify(n *nodeState, seen NodeSnapshot) []podPlan {
	return classifier{Options: &s.Options, node: seen.Node, namespaces: s.Namespaces, started: cmp.Or(n.started, s.now), clock: &s.clock}.all(seen.Pods)
}

// clock makes every comparison with the time, and so knows when the first of them will come out differently.
type clock struct{ now, wake time.Time }

func (c *clock) reached(t time.Time) bool {
	if c.now.Before(t) && (c.wake.IsZero() || t.Before(c.wake)) {
		c.wake = t
	}
	return !c.now.Before(t)
}

// Permanent reports whether asking again would get the same answer.
func Permanent(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}
