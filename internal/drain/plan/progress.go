package plan

// This file turns the state of a drain into findings and Events.

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/report"
)

// lastSeen takes back what was said of the things that are left, since the API server may be all that holds them.
func lastSeen(items []Item) {
	for i, item := range items {
		if item.Pending() {
			items[i].Verdict, items[i].Reason, items[i].Result = report.Unknown, NoAnswer, ""
			items[i].Message = "was still there when the API server last answered"
		}
	}
}

// progressOf turns a node's state into findings.
func (s *step) progressOf(n *nodeState) Progress {
	progress := Progress{Node: n.name, Ended: n.ended, InFlight: n.hasPod(func(p *podState) bool { return p.inFlight })}
	var wave []*podState
	if !n.started.IsZero() {
		wave = n.currentWave()
	}
	if len(wave) > 0 {
		progress.Wave = wave[len(wave)-1].wave.String()
		progress.Blocked = !n.ended && !slices.ContainsFunc(wave, s.moving)
	}
	for i := range n.pods {
		progress.Items = append(progress.Items, n.itemOf(&n.pods[i], slices.Contains(wave, &n.pods[i])))
	}
	progress.Items = slices.Concat(progress.Items, n.volumes, n.waits)
	return progress
}

// moving reports whether the pod is about to be asked, or is on its way out in good time.
func (s *step) moving(p *podState) bool {
	if p.leaving() {
		return p.toRemove() && p.reason == Terminating && !s.overdue(p.pod)
	}
	if p.awaitsSurge {
		return !p.stuck
	}
	return p.toRemove() && (p.last.Err == nil || p.inFlight && p.shouldSucceed)
}

func (n *nodeState) itemOf(p *podState, itsTurn bool) Item {
	planned := p.podPlan
	if p.gone() {
		if planned.status = cmp.Or(p.exception, status{reason: InOrder}); n.surges[WorkloadOf(p.pod)].surged && planned.reason == InOrder {
			planned.status = status{reason: Surges, message: "went after a new pod was available"}
		}
		item := planned.item()
		item.LeftAt = p.goneAt.UTC().Truncate(time.Millisecond)
		if item.Result = report.Gone; p.last.Outcome == eviction.Accepted || p.inFlight && p.last.Err == nil {
			item.Result = report.Removed
		}
		if p.exception.reason == BudgetBypassed {
			item.Action = Delete
		}
		return item
	}
	item := planned.item()
	switch {
	case p.action == Stay:
	case p.reason == InOrder && !itsTurn:
		item.Reason, item.Message = NotItsTurn, "waits for its wave"
		if n.ended {
			item.Result, item.Message = report.Skipped, "its turn did not come"
		}
	case p.reason == InOrder && p.ofDaemonSet() && len(n.volumes) > 0:
		item.Reason, item.Message = VolumeAttached, "waits for volumes to detach"
	case p.reason == InOrder && n.ended:
		item.Result, item.Message = report.Skipped, "the drain ended first"
	case n.ended:
		item.Verdict = report.Stuck
	}
	return item
}

// report puts a node's progress in the output, with Events for the few changes that matter to an onlooker.
func (s *step) report(n *nodeState, p Progress, due bool) {
	before, wave := n.progress, n.currentWave()
	if p.Wave != before.Wave && p.Wave != "" && !p.Ended {
		n.blockedEvent = false
		s.event(n, corev1.EventTypeNormal, "DrainWave", "Wave "+p.Wave+" has "+report.Count(len(Where(p.Items, func(item Item) bool { return item.Wave == p.Wave && item.Pending() })), "pod"))
	}
	if i := slices.IndexFunc(wave, func(p *podState) bool { return p.stuck || p.blocked }); i >= 0 && !n.blockedEvent && !p.Ended {
		n.blockedEvent = true
		s.event(n, corev1.EventTypeWarning, "DrainBlocked", "Pod "+nameOf(wave[i].pod)+": "+wave[i].message)
	}
	p.Due, p.Reading = due, due && n.awaiting == ReadNode
	p.Changed = p.Wave != before.Wave || p.Blocked != before.Blocked || p.Ended || !slices.Equal(p.Items, before.Items)
	n.progress, s.out.Progress = p, append(s.out.Progress, p)
}

func (s *step) event(n *nodeState, eventType, reason, message string) {
	s.act(Request{Verb: RecordEvent, Node: n.name, Event: Event{n.node, eventType, reason, message}})
}
