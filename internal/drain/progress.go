package drain

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/report"
)

func (r *run) describe(t *turn) Progress {
	p := Progress{Node: t.name, Ended: t.ended}
	if len(t.current) > 0 && !t.started.IsZero() {
		p.Wave = t.current[0].wave.String()
		p.Blocked = !t.ended && !slices.ContainsFunc(t.current, r.moving)
	}
	for _, k := range t.order {
		p.Items = append(p.Items, t.itemOf(k, p.Wave))
	}
	p.Items = append(p.Items, t.volumes...)
	return p
}

// moving reports whether the pod is about to be asked, or is on its way out in good time.
func (r *run) moving(k *track) bool {
	if k.leaving() {
		return k.ours() && k.reason == Terminating && !overdue(k.pod, r.now)
	}
	return k.ours() && (k.attempts == 0 || k.last.Err == nil || k.inFlight && k.hopeful)
}

func (t *turn) itemOf(k *track, currentWave string) Item {
	s := k.step
	if k.gone() {
		s.status = cmp.Or(k.manner, status{reason: InOrder})
		item := s.item()
		if item.Result = report.Gone; k.last.Outcome == eviction.Accepted || k.inFlight && k.last.Err == nil {
			item.Result = report.Removed
		}
		if k.manner.reason == BudgetBypassed {
			item.Action = Delete
		}
		return item
	}
	item := s.item()
	switch {
	case s.action == Stay:
	case s.reason == InOrder && item.Wave != currentWave:
		item.Reason, item.Message = NotItsTurn, "waits for its wave"
		if t.ended {
			item.Result, item.Message = report.Skipped, "its turn did not come"
		}
	case s.reason == InOrder && ofDaemonSet(s.pod) && len(t.volumes) > 0:
		item.Reason, item.Message = VolumeAttached, "waits for volumes to detach"
	case s.reason == InOrder && t.ended:
		item.Result, item.Message = report.Skipped, "the drain ended first"
	case t.ended:
		item.Verdict = report.Stuck
	}
	return item
}

// publish tells the caller of any change, and leaves Events for the few that matter to an onlooker.
func (r *run) publish(ctx context.Context, t *turn, p Progress) {
	before := t.progress
	t.progress = p
	if p.Wave != before.Wave && p.Wave != "" && !p.Ended {
		t.complained = false
		r.event(ctx, t, corev1.EventTypeNormal, "DrainWave", "Wave "+p.Wave+" has "+report.Count(len(t.current), "pod"))
	}
	if i := slices.IndexFunc(t.current, func(k *track) bool { return k.stuck }); i >= 0 && !t.complained && !p.Ended {
		t.complained = true
		r.event(ctx, t, corev1.EventTypeWarning, "DrainBlocked", "Pod "+nameOf(t.current[i].pod)+": "+t.current[i].message)
	}
	changed := p.Wave != before.Wave || p.Blocked != before.Blocked || p.Ended || !slices.Equal(p.Items, before.Items)
	if changed && r.options.OnProgress != nil {
		r.options.OnProgress(p)
	}
}
