package podgc

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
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

func podFacts(p *corev1.Pod) pod {
	facts := pod{
		namespace: p.Namespace, name: p.Name, node: p.Spec.NodeName, uid: p.UID, created: p.CreationTimestamp.Unix(),
		succeeded: p.Status.Phase == corev1.PodSucceeded, failed: p.Status.Phase == corev1.PodFailed,
		terminating: p.DeletionTimestamp != nil, keep: object.OptedOut(p),
	}
	facts.evicted = facts.failed && p.Status.Reason == "Evicted"
	facts.held = facts.terminating && len(p.Finalizers) > 0 && (p.DeletionGracePeriodSeconds == nil || *p.DeletionGracePeriodSeconds == 0)
	_, facts.mirror = p.Annotations[corev1.MirrorPodAnnotationKey]
	if facts.finished() {
		facts.ended = endOf(p).Unix()
	}
	for _, owner := range p.OwnerReferences {
		isJob := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}
		if isJob && (facts.jobUID == "" || owner.Controller != nil && *owner.Controller) {
			facts.jobName, facts.jobUID = owner.Name, owner.UID
		}
	}
	return facts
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
	// gone is whether no Node has had this name for the whole quarantine.
	gone bool
}

func nodeFacts(n *corev1.Node) node {
	tainted := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
	return node{keep: object.OptedOut(n), outOfService: tainted && !object.NodeReady(n)}
}

// job is what the rules know of a Job.
type job struct {
	uid   types.UID
	ended bool
}

// jobFacts counts a suspended Job as active, since it may be resumed.
func jobFacts(j *batchv1.Job) job {
	return job{uid: j.UID, ended: slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})}
}

// stillNeeds reports whether this is the pod's own Job, and has not ended.
func (j job) stillNeeds(p *pod) bool { return j.uid == p.jobUID && !j.ended }
