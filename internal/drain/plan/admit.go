package plan

// This file judges the evictions that others ask for.

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// heldSinceKey says when the first eviction from a marked node was held. It gives every replica of the webhook the same time limit.
const heldSinceKey = "swab.dev/evictions-held-since"

// HeldSince is zero if the node has no such record.
func HeldSince(node *corev1.Node) time.Time {
	since, _ := time.Parse(time.RFC3339, node.Annotations[heldSinceKey])
	return since
}

// SetHeldSince keeps an earlier time. With a zero one, it removes the record.
func SetHeldSince(node *corev1.Node, since time.Time) {
	if since.IsZero() {
		delete(node.Annotations, heldSinceKey)
	} else if HeldSince(node).IsZero() {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, heldSinceKey, since.UTC().Format(time.RFC3339))
	}
}

// Eviction is someone else's request to evict Pod, with what the webhook's caches have.
type Eviction struct {
	Pod *corev1.Pod
	NodeSnapshot
	Budgets    []*policyv1.PodDisruptionBudget
	Namespaces map[string]labels.Set
	// Scaling has no Deployment unless the pod's is known.
	Scaling Scaling
}

// Admit says why the eviction should wait if its node is being drained: NotItsTurn or Surges. The reason is empty if it need not.
func Admit(options Options, e Eviction, now time.Time) (report.Reason, string) {
	options.Mode = Unattended
	s := &step{State: State{Options: options}, clock: clock{now: now}, budgets: indexBudgets(e.Budgets)}
	c := classifier{Options: &s.Options, node: e.Node, namespaces: e.Namespaces, started: now, clock: &s.clock}
	p := c.one(e.Pod)
	if p.action == Stay || terminating(e.Pod) || object.Finished(e.Pod) || object.OptedOut(e.Node) {
		return "", ""
	}
	var earlier []string
	for _, other := range c.all(e.Pods) {
		if other.action == Stay || other.wave.compare(p.wave) >= 0 || s.goesPast(other, p, e.Node) {
			continue
		}
		if over := s.budgets.over(other.pod); len(over) == 1 && over[0].usedUp() && !object.PodReady(e.Pod) && slices.Contains(s.budgets.selecting(e.Pod), over[0]) {
			return "", "" // The earlier pod may be waiting for this one to be replaced.
		}
		earlier = append(earlier, nameOf(other.pod))
	}
	switch {
	case len(earlier) > 0:
		return NotItsTurn, fmt.Sprintf("pod %s is in wave %s, and waits for %s to leave node %s", nameOf(e.Pod), p.wave, report.Some(earlier), e.Node.Name)
	case p.wantsSurge() && e.Scaling.Deployment != nil && s.needsSurge(p, e.Scaling, e.Node.Name) && !s.surgeRefusal(p, e.Scaling).stuck:
		return Surges, fmt.Sprintf("pod %s waits until %s has a new pod available on another node", nameOf(e.Pod), WorkloadOf(e.Pod))
	}
	return "", ""
}

// goesPast reports whether a later pod need not wait for an earlier one, by the rules of a drain.
func (s *step) goesPast(earlier, later podPlan, node *corev1.Node) bool {
	return object.Finished(earlier.pod) || terminating(earlier.pod) && s.terminationStatus(earlier.pod, node).reason == Unconfirmed ||
		!ofDaemonSet(later.pod) && s.budgetObstacle(earlier).reason == WaitsForOperator
}

// Trim keeps what Admit reads of a pod, so that a cache of every pod stays small and seldom changes.
func Trim(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences,
			DeletionTimestamp: pod.DeletionTimestamp, DeletionGracePeriodSeconds: pod.DeletionGracePeriodSeconds,
		},
		Spec:   corev1.PodSpec{NodeName: pod.Spec.NodeName, PriorityClassName: pod.Spec.PriorityClassName},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	for _, key := range []string{PriorityKey, aliases[PriorityKey], DisableEvictionKey, aliases[DisableEvictionKey], SurgeKey, object.KeepKey, corev1.MirrorPodAnnotationKey, doNotDisruptKey, safeToEvictKey} {
		if value, found := pod.Annotations[key]; found {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, key, value)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			trimmed.Status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
		}
	}
	trimmed.Status.StartTime = pod.Status.StartTime
	return trimmed
}
