package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/eviction"
)

// track is one pod, followed by its UID through a drain.
type track struct {
	step
	// late is a pod that arrived during the drain, and returned one that did so in place of another.
	late, returned bool
	// mayReturn is judged when the pod is asked to go, while it still runs.
	mayReturn bool
	goneAt    time.Time
	// manner is set for a pod that went out of turn or past its budget.
	manner status

	inFlight, accepted bool
	// hopeful says that the request in flight is more than a routine retry.
	hopeful  bool
	attempts int
	last     eviction.Result
	retryAt  time.Time
	// askedAt is the versions of the pod and its budgets at the last attempt.
	askedAt string
}

func (k *track) gone() bool { return !k.goneAt.IsZero() }

func (k *track) leaving() bool { return k.accepted || terminating(k.pod) }

// pending reports whether the pod holds up the waves after its own.
func (k *track) pending() bool { return !k.gone() && k.action != Stay && k.reason != Unconfirmed }

// hopeless reports whether only another command line would help.
func (k *track) hopeless() bool { return k.action == Refuse || k.reason == RequestDenied }

// refresh brings the tracks up to date with the node's pods.
func (r *run) refresh(t *turn, pods []*corev1.Pod) {
	steps := r.classifier(t.node).all(pods)
	present := make(map[*track]bool, len(steps))
	for _, s := range steps {
		present[t.tracks[s.pod.UID]] = true
	}
	for _, k := range t.order {
		if !present[k] && !k.gone() {
			k.goneAt = r.now
		}
	}
	for _, s := range steps {
		s.warn(r.warn)
		k := t.tracks[s.pod.UID]
		if k == nil {
			k = &track{late: t.seen, returned: t.seen && t.replaces(s.pod)}
			t.tracks[s.pod.UID], t.order = k, append(t.order, k)
		}
		k.step, k.goneAt = s, time.Time{}
		r.assess(t, k)
	}
	t.seen = true
	// A controller's drain can last for days, on a node where others' pods come and go.
	t.order = slices.DeleteFunc(t.order, func(k *track) bool {
		forget := k.gone() && k.action == Stay
		if forget {
			delete(t.tracks, k.pod.UID)
		}
		return forget
	})
	slices.SortStableFunc(t.order, func(a, b *track) int { return compareSteps(a.step, b.step) })
}

// replaces tells a pod that would come back as often as it is evicted from one that was bound just as the node was cordoned.
// For DaemonSets the node itself keeps that record.
func (t *turn) replaces(pod *corev1.Pod) bool {
	owner := controllerUID(pod)
	return !ofDaemonSet(pod) && slices.ContainsFunc(t.order, func(k *track) bool {
		if !k.gone() && !k.inFlight && !k.leaving() {
			return false
		}
		return nameOf(k.pod) == nameOf(pod) || owner != "" && owner == controllerUID(k.pod) && (k.late || !t.node.Spec.Unschedulable || comesBack(pod, false))
	})
}

// assess adds what the drain has learnt about a pod to the classifier's verdict.
func (r *run) assess(t *turn, k *track) {
	switch {
	case k.action == Stay:
	case k.returned && !terminating(k.pod):
		k.status = status{Returned, "it came to the node in place of a pod that left, and is left alone", k.action != Wait}
		k.action = Stay
	case terminating(k.pod):
		k.status = departure(k.pod, t.node, r.now)
	case k.accepted:
		k.status = status{reason: Terminating, message: "is stopping"}
	case k.ours() && k.last.Err != nil:
		k.status = rejection(k.last)
		if why := obstacle(k.pod, r.budgets.over(k.pod), tally{}); byBudget(k.last) && why.reason != "" {
			k.status = why
		} else if over := r.budgets.over(k.pod); byBudget(k.last) && len(over) == 1 {
			k.status = over[0].waiting()
		}
	}
}
