package podgc

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// pod is all that the rules need to know of a pod.
type pod struct {
	namespace, name, node string
	uid                   types.UID
	// jobName and jobUID name the Job that owns the pod, if one does.
	jobName string
	jobUID  types.UID
	// created and ended are Unix times. ended is set only on a finished pod.
	created, ended int64

	succeeded, failed, evicted bool
	terminating                bool
	// held is whether the pod has been deleted with no grace, so that only its finalizers keep it.
	held         bool
	mirror, keep bool
}

func (p *pod) finished() bool { return p.succeeded || p.failed }

func summarizePod(p *corev1.Pod) pod {
	summary := pod{
		namespace: p.Namespace, name: p.Name, node: p.Spec.NodeName, uid: p.UID, created: p.CreationTimestamp.Unix(),
		succeeded: p.Status.Phase == corev1.PodSucceeded, failed: p.Status.Phase == corev1.PodFailed,
		terminating: p.DeletionTimestamp != nil, keep: object.OptedOut(p),
	}
	summary.evicted = summary.failed && p.Status.Reason == "Evicted"
	summary.held = summary.terminating && len(p.Finalizers) > 0 && (p.DeletionGracePeriodSeconds == nil || *p.DeletionGracePeriodSeconds == 0)
	_, summary.mirror = p.Annotations[corev1.MirrorPodAnnotationKey]
	if summary.finished() {
		summary.ended = endOf(p).Unix()
	}
	for _, owner := range p.OwnerReferences {
		isJob := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}
		if isJob && (summary.jobUID == "" || owner.Controller != nil && *owner.Controller) {
			summary.jobName, summary.jobUID = owner.Name, owner.UID
		}
	}
	return summary
}

// endOf gives the last time that a pod's status records. No field says when a pod ended: an evicted one
// may have no container's status at all, and a container that could not start may have ended in 1970.
func endOf(p *corev1.Pod) time.Time {
	times := []metav1.Time{p.CreationTimestamp}
	if p.Status.StartTime != nil {
		times = append(times, *p.Status.StartTime)
	}
	for _, condition := range p.Status.Conditions {
		times = append(times, condition.LastTransitionTime)
	}
	for _, container := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses) {
		if container.State.Terminated != nil {
			times = append(times, container.State.Terminated.FinishedAt)
		}
	}
	return slices.MaxFunc(times, func(a, b metav1.Time) int { return a.Compare(b.Time) }).Time
}

// node is what the rules know of a pod's node. The zero value also stands for the node of an unscheduled pod.
type node struct {
	keep bool
	// outOfService is whether the node is not Ready and an admin has said that it is shut down.
	outOfService bool
	// gone is whether no Node has had this name for all of Options.NodeGrace.
	gone bool
}

func summarizeNode(n *corev1.Node) node {
	tainted := object.HasOutOfServiceTaint(n)
	return node{keep: object.OptedOut(n), outOfService: tainted && !object.NodeReady(n)}
}

// job is what the rules know of a Job.
type job struct {
	uid   types.UID
	ended bool
}

// summarizeJob counts a suspended Job as active, since it may be resumed.
func summarizeJob(j *batchv1.Job) job {
	return job{uid: j.UID, ended: slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})}
}

// stillNeeds reports whether this is the pod's own Job, and has not ended.
func (j job) stillNeeds(p *pod) bool { return j.uid == p.jobUID && !j.ended }

// Why a pod is garbage.
const (
	NodeOutOfService report.Reason = "NodeOutOfService"
	NodeGone         report.Reason = "NodeGone"
	NeverScheduled   report.Reason = "NeverScheduled"
	OverThreshold    report.Reason = "OverThreshold"
	SucceededLongAgo report.Reason = "SucceededLongAgo"
	FailedLongAgo    report.Reason = "FailedLongAgo"
)

// byUrgency puts first the pods that keep a workload from being replaced.
var byUrgency = []report.Reason{NodeOutOfService, NodeGone, NeverScheduled, OverThreshold, SucceededLongAgo, FailedLongAgo}

// Rules say which finished pods are garbage. Each is off at zero.
type Rules struct {
	// Threshold is how many finished pods may stay.
	Threshold                   int
	SucceededAfter, FailedAfter time.Duration
}

func (r Rules) byAge() bool { return r.SucceededAfter > 0 || r.FailedAfter > 0 }

// podState is a pod with what is known of its node and its Job.
type podState struct {
	*pod
	onNode node
	// jobActive is also set when the Job could not be read.
	jobActive bool
}

// exempt pods are never touched. Deleting a held pod again would change nothing.
func (s podState) exempt() bool { return s.keep || s.onNode.keep || s.held && s.finished() }

// collectable reports whether this is a finished pod that nothing is removing. The kubelet would only make a mirror pod again.
func (s podState) collectable() bool { return !s.exempt() && s.finished() && !s.mirror }

// reason gives the rule that takes a pod whatever the other pods are, if there is one.
func (r Rules) reason(s podState, now time.Time) report.Reason {
	// Times are whole seconds, rounded down.
	age := now.Sub(time.Unix(s.ended+1, 0))
	switch {
	case s.exempt():
		return ""
	case s.terminating && s.onNode.outOfService:
		return NodeOutOfService
	case s.onNode.gone:
		return NodeGone
	case s.terminating && s.node == "":
		return NeverScheduled
	case !s.collectable() || s.jobActive:
		return ""
	case s.succeeded && r.SucceededAfter > 0 && age >= r.SucceededAfter:
		return SucceededLongAgo
	case s.failed && r.FailedAfter > 0 && age >= r.FailedAfter:
		return FailedLongAgo
	}
	return ""
}

// garbage is a pod to remove.
type garbage struct {
	*pod
	reason report.Reason
}

// judge gives the pods to remove, the most urgent first.
func (r Rules) judge(states []podState, now time.Time) []garbage {
	var found []garbage
	var finished []*pod
	for _, s := range states {
		if reason := r.reason(s, now); reason != "" {
			found = append(found, garbage{s.pod, reason})
		} else if r.Threshold > 0 && s.collectable() {
			finished = append(finished, s.pod)
		}
	}
	if excess := len(finished) - r.Threshold; r.Threshold > 0 && excess > 0 {
		slices.SortFunc(finished, evictedThenOldest)
		for _, p := range finished[:excess] {
			found = append(found, garbage{p, OverThreshold})
		}
	}
	slices.SortFunc(found, func(a, b garbage) int {
		return cmp.Or(slices.Index(byUrgency, a.reason)-slices.Index(byUrgency, b.reason), evictedThenOldest(a.pod, b.pod))
	})
	return found
}

// confirms reports whether the reason for removing a pod still holds for its live state.
func (r Rules) confirms(reason report.Reason, s podState, now time.Time) bool {
	if reason == OverThreshold {
		return s.collectable()
	}
	return r.reason(s, now) == reason
}

func evictedThenOldest(a, b *pod) int {
	switch {
	case a.evicted && !b.evicted:
		return -1
	case b.evicted && !a.evicted:
		return 1
	}
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.name, b.name), cmp.Compare(a.namespace, b.namespace))
}

// attempts is what earlier passes did about pods that still look like garbage.
type attempts map[types.UID]attempt

type attempt struct {
	// settled pods need nothing more: the watch has yet to show that, or this is a dry run.
	settled bool
	// failures counts the tries that failed, or that a live read called off.
	failures int
}

// schedule picks the pods for one pass. Those that failed before go last, so that they cannot use up the cap for ever.
func schedule(found []garbage, before attempts, limit int) (due []garbage, left int, after attempts) {
	after = attempts{}
	for _, g := range found {
		tried, known := before[g.uid]
		if known {
			after[g.uid] = tried
		}
		if !tried.settled {
			due = append(due, g)
		}
	}
	slices.SortStableFunc(due, func(a, b garbage) int { return cmp.Compare(after[a.uid].failures, after[b.uid].failures) })
	if limit > 0 && len(due) > limit {
		return due[:limit], len(due) - limit, after
	}
	return due, 0, after
}

// missingNodes times how long nodes have been missing. A kubelet that registers again is back within seconds,
// with its pods still running. A restart of the collector only makes the wait longer.
type missingNodes struct {
	grace time.Duration

	mu    sync.Mutex
	since map[string]time.Time
}

// update starts the clock for nodes that are newly missing, and forgets all others.
func (m *missingNodes) update(missing map[string]bool, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	since := make(map[string]time.Time, len(missing))
	for name := range missing {
		if since[name] = m.since[name]; since[name].IsZero() {
			since[name] = now
		}
	}
	m.since = since
}

// forget drops the nodes that are back, even if they go again before the next pass.
func (m *missingNodes) forget(back func(name string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.since, func(name string, _ time.Time) bool { return back(name) })
}

func (m *missingNodes) expired(name string, now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	since, missing := m.since[name]
	return missing && now.Sub(since) >= m.grace
}
