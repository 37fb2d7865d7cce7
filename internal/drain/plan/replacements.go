package plan

// This file follows the pods that take the place of evicted ones.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// ReplacementInterval is how often a controller is read while its replacements are awaited.
	ReplacementInterval = time.Second
	// operatorDelay is how long an operator gets to create a replacement. Nothing else says whether it means to.
	operatorDelay = 10 * time.Second
	// firstPendingLook and pendingInterval pace the search for Pending pods under a budget that holds a pod.
	firstPendingLook = 2 * time.Second
	pendingInterval  = 5 * time.Second
	// blockedAfter is how long a budget may hold up a node before that is worth an Event.
	blockedAfter = time.Minute
)

// Owner is a pod's controller. It is zero for a bare pod.
type Owner struct {
	Namespace string    `json:"namespace"`
	Group     string    `json:"group"`
	Kind      string    `json:"kind"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

func ownerOf(pod *corev1.Pod) Owner {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return Owner{}
	}
	return Owner{pod.Namespace, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, ref.Kind, ref.Name, ref.UID}
}

func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// Replicated reports whether it is a built-in kind that keeps a number of replicas.
func (o Owner) Replicated() bool {
	return !o.isOperator() && (o.Kind == "ReplicaSet" || o.Kind == "StatefulSet" || o.Kind == "ReplicationController")
}

// IsJob reports whether it is a built-in Job.
func (o Owner) IsJob() bool { return !o.isOperator() && o.Kind == "Job" }

// isOperator reports whether its kind is a custom resource, whose group always has a dot. The built-in groups of workloads have none.
func (o Owner) isOperator() bool { return strings.Contains(o.Group, ".") }

// replaces reports whether the pod's controller is expected to run another like it, on another node.
func replaces(pod *corev1.Pod) bool {
	owner := ownerOf(pod)
	return owner.Replicated() || owner.isOperator() && !ofDaemonSet(pod)
}

// Controller is what has been read of an Owner.
type Controller struct {
	Gone bool
	// Replicas and ReadyReplicas are those of a Replicated owner.
	Replicas, ReadyReplicas int
	Job                     *batchv1.Job
	// Pods are its own, if the request had WithPods.
	Pods []*corev1.Pod
}

func (c Controller) livePods() (all, ready int) {
	for _, pod := range c.Pods {
		if !terminating(pod) && !object.Finished(pod) {
			if all++; object.PodReady(pod) {
				ready++
			}
		}
	}
	return all, ready
}

// readyBefore also counts the pods, because a status lags, and a rolling drain plans the next node as soon as a replacement is ready.
func (c Controller) readyBefore() int {
	_, ready := c.livePods()
	return max(ready, c.ReadyReplicas)
}

// Workload is a controller that loses pods to a drain.
type Workload struct {
	Owner
	// ReadyBefore is how many ready pods it had when the drain was planned, or -1 if that is not known.
	ReadyBefore int `json:"readyBefore"`
}

// Missing says what the workload lacks, this long after it lost a pod. It is empty once the workload has as many ready pods as it
// had before, or as it wants now. It counts pods, because a controller's status may not show the eviction yet.
func (w Workload) Missing(c Controller, sinceLoss time.Duration) string {
	wanted, ready := c.livePods()
	switch {
	case w.Replicated():
		wanted = c.Replicas
	case sinceLoss < operatorDelay:
		wanted = max(wanted, w.ReadyBefore, 1)
	}
	if w.ReadyBefore >= 0 {
		wanted = min(wanted, w.ReadyBefore)
	}
	if c.Gone || ready >= wanted {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("has %d of %d pods ready; %s", ready, wanted, whyPending(c.Pods)), "; ")
}

// Item is the finding for a workload that is awaited.
func (w Workload) Item(node, missing string) Item {
	return Item{Node: node, UID: w.UID, Finding: report.Finding{
		Kind: KindWorkload, Name: w.Namespace + "/" + strings.ToLower(w.Kind) + "/" + w.Name, Verdict: report.Garbage, Reason: AwaitsReplacement, Message: missing,
	}}
}

// whyPending names a pod that cannot start, with the scheduler's or the kubelet's reason. One that is only starting is no news.
func whyPending(pods []*corev1.Pod) string {
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }) {
		if pod.Status.Phase != corev1.PodPending || terminating(pod) {
			continue
		}
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return fmt.Sprintf("the replacement %s is Pending: %.300s", pod.Name, cmp.Or(c.Message, c.Reason))
			}
		}
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
				return fmt.Sprintf("the replacement %s is Pending: %.300s", pod.Name, waiting.Reason)
			}
		}
	}
	return ""
}

// poll is a read that is repeated for as long as a drain waits for something.
type poll struct {
	reply Reply
	// answers is when the request was made that reply answers, and askedAt when the last one was.
	answers, askedAt, arrived time.Time
	inFlight                  bool
}

// poll gives the last reply about an object, and asks again when it is time to.
func (s *step) poll(about types.UID, interval time.Duration, request Request) poll {
	p := s.polls[about]
	if !p.inFlight && s.reached(p.askedAt.Add(interval)) {
		p.inFlight, p.askedAt, request.About = true, s.now, about
		s.polls[about] = p
		s.act(request)
	}
	return p
}

func (s *step) takePoll(reply Reply) {
	askedAt := s.polls[reply.About].askedAt
	s.polls[reply.About] = poll{reply: reply, answers: askedAt, askedAt: askedAt, arrived: s.now}
}

// awaitReplacements reports whether a controller that lost a pod in an earlier wave is still short of it.
func (s *step) awaitReplacements(n *nodeState, wave []*podState) (waiting bool) {
	if !s.WaitForReplacements {
		return false
	}
	for _, p := range n.podsWhere(func(p *podState) bool {
		return p.gone() && p.toRemove() && !p.replaced && replaces(p.pod) && (len(wave) == 0 || p.wave.compare(wave[len(wave)-1].wave) < 0)
	}) {
		owner := ownerOf(p.pod)
		workload, known := s.Workloads[owner.UID]
		if !known {
			workload = Workload{Owner: owner, ReadyBefore: -1}
		}
		read, missing := s.poll(owner.UID, ReplacementInterval, Request{Verb: ReadController, Node: n.name, Owner: owner, WithPods: true}), "is being read"
		switch {
		case read.answers.Before(p.goneAt):
		case read.reply.Err != nil:
			missing = "cannot be read: " + read.reply.Err.Error()
		default:
			missing = workload.Missing(read.reply.Controller, read.answers.Sub(p.goneAt))
		}
		p.replaced = missing == ""
		if waiting = waiting || !p.replaced; !p.replaced && !slices.ContainsFunc(n.waits, func(item Item) bool { return item.UID == owner.UID }) {
			n.waits = append(n.waits, workload.Item(n.name, missing))
		}
	}
	return waiting
}

// explainBudgetWaits says, of each pod that a budget has held for a while, which replacement the budget is waiting for.
func (s *step) explainBudgetWaits(n *nodeState, wave []*podState) {
	var lastLeft time.Time
	for i := range n.pods {
		lastLeft = latest(lastLeft, n.pods[i].goneAt)
	}
	for _, p := range wave {
		if p.refusedAt.IsZero() || p.reason != BudgetWait && p.reason != WaitsForOperator {
			continue
		}
		since := latest(p.refusedAt, lastLeft)
		p.blocked = s.reached(since.Add(blockedAfter))
		over := s.budgets.over(p.pod)
		if p.reason != BudgetWait || len(over) != 1 || !s.reached(since.Add(firstPendingLook)) {
			continue
		}
		read := s.poll(over[0].UID, pendingInterval, Request{Verb: ListPendingPods, Node: n.name, Namespace: over[0].Namespace, Selector: over[0].selector.String()})
		if why := whyPending(read.reply.Live.Pods); why != "" && !read.answers.Before(since) {
			p.message, p.blocked = p.message+"; "+why, true
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}
