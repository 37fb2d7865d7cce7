package podgc

import (
	"cmp"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/report"
)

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

// situation is a pod and what surrounds it.
type situation struct {
	*pod
	onNode node
	// jobActive is also set when the Job could not be read.
	jobActive bool
}

// exempt pods are never touched. Deleting a held pod again would change nothing.
func (s situation) exempt() bool { return s.keep || s.onNode.keep || s.held && s.finished() }

// leftover is a finished pod that nothing is removing. The kubelet would only make a mirror pod again.
func (s situation) leftover() bool { return !s.exempt() && s.finished() && !s.mirror }

// reason gives the rule that takes a pod whatever the other pods are, if there is one.
func (r Rules) reason(s situation, now time.Time) report.Reason {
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
	case !s.leftover() || s.jobActive:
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
func (r Rules) judge(situations []situation, now time.Time) []garbage {
	var found []garbage
	var leftovers []*pod
	for _, s := range situations {
		if reason := r.reason(s, now); reason != "" {
			found = append(found, garbage{s.pod, reason})
		} else if r.Threshold > 0 && s.leftover() {
			leftovers = append(leftovers, s.pod)
		}
	}
	if excess := len(leftovers) - r.Threshold; r.Threshold > 0 && excess > 0 {
		slices.SortFunc(leftovers, evictedThenOldest)
		for _, p := range leftovers[:excess] {
			found = append(found, garbage{p, OverThreshold})
		}
	}
	slices.SortFunc(found, func(a, b garbage) int {
		return cmp.Or(slices.Index(byUrgency, a.reason)-slices.Index(byUrgency, b.reason), evictedThenOldest(a.pod, b.pod))
	})
	return found
}

// upholds reports whether a second look at a pod bears out the reason for removing it.
func (r Rules) upholds(reason report.Reason, s situation, now time.Time) bool {
	if reason == OverThreshold {
		return s.leftover()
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
