package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// confirmedFor is how long one live read of the mark serves a burst of evictions.
	confirmedFor = 500 * time.Millisecond
	// retryTerm is how long a blocked node keeps its slot to hear the answer to another try.
	retryTerm = time.Second
	// quietTerm is how long any other node keeps its slot while no pod is stopping.
	quietTerm = time.Minute
)

// attempt is one call of the drain.
type attempt struct {
	*worker
	ticket *ticket

	blocked     bool
	confirmedAt time.Time
	confirmed   bool
	// told is the pods whose removal has been logged.
	told map[types.UID]bool
}

// drain returns nil once there is nothing more that it could do.
func (w *worker) drain(ctx context.Context) error {
	a := &attempt{worker: w, ticket: new(ticket), told: map[types.UID]bool{}}
	defer w.slots.leave(a.ticket)
	w.enter(queued)
	// Before the drain starts its watches, so that a long queue costs the API server nothing.
	if !w.slots.await(ctx, a.ticket, quietTerm) {
		return nil
	}
	if w.DryRun {
		return w.rehearse(ctx)
	}
	w.enter(draining)
	w.log.Info("draining")
	options := w.Drain
	options.Hooks = drain.Hooks{OnWarning: w.warn, OnProgress: a.progressed, MayProceed: func(string) bool { return a.mayProceed(ctx) }}
	result := drain.New(w.client, options).Follow(ctx, w.name)

	outcome := incomplete
	switch {
	case result.Drained():
		outcome = drained
		w.log.Info("drained")
	case ctx.Err() != nil || errors.Is(result.Stopped, drain.ErrHeld):
		w.metrics.drains.WithLabelValues("stopped").Inc()
		w.log.Info("stopped draining")
		return result.Stopped
	case len(result.Unseen) > 0:
		w.metrics.drains.WithLabelValues("failed").Inc()
		return unseenError(result)
	default:
		w.logRemaining("left behind", result.Items)
	}
	w.metrics.drains.WithLabelValues(string(outcome)).Inc()
	w.enter(outcome)
	return nil
}

// rehearse logs the first verdicts of a drain that may never proceed.
func (w *worker) rehearse(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var first *drain.Progress
	options := w.Drain
	options.Hooks = drain.Hooks{OnWarning: w.warn, MayProceed: func(string) bool { return false }, OnProgress: func(p drain.Progress) {
		first = cmp.Or(first, &p)
		stop()
	}}
	if result := drain.New(w.client, options).Follow(ctx, w.name); first == nil {
		return unseenError(result)
	}
	for _, item := range first.Items {
		if item.Kind == drain.KindPod && item.Action != drain.Stay {
			w.log.Info("would drain pod", "pod", item.Name, "wave", item.Wave, "action", string(item.Action), "reason", string(item.Reason))
		}
	}
	w.log.Info("would drain")
	w.enter(rehearsed)
	return nil
}

func unseenError(result drain.Result) error {
	var errs []error
	for _, unseen := range result.Unseen {
		errs = append(errs, fmt.Errorf("%s: %s", unseen.Source, unseen.Error))
	}
	return errors.Join(errs...)
}

func (a *attempt) mayProceed(ctx context.Context) bool {
	term := quietTerm
	if a.blocked {
		term = retryTerm
	}
	if !a.slots.take(a.ticket, term, time.Now()) {
		return false
	}
	if time.Since(a.confirmedAt) > confirmedFor {
		n, err := a.look(ctx)
		if err != nil && ctx.Err() == nil {
			a.log.Warn("pausing the drain until the node can be read", "error", err)
		}
		a.confirmedAt, a.confirmed = time.Now(), decide(n, empty) == empty && n.heldUntil == 0
	}
	return a.confirmed
}

func (a *attempt) progressed(p drain.Progress) {
	for _, item := range p.Items {
		if item.Result == report.Removed && !a.told[item.UID] {
			a.told[item.UID] = true
			a.metrics.pods.WithLabelValues(string(item.Action)).Inc()
			a.log.Info("drained pod", "pod", item.Name, "uid", string(item.UID), "wave", item.Wave, "action", string(item.Action))
		}
	}
	switch stopping := slices.ContainsFunc(p.Items, func(item drain.Item) bool { return item.Reason == drain.Terminating }); {
	case p.Ended:
		return
	case p.Blocked && !a.blocked:
		a.slots.leave(a.ticket)
		a.enter(blocked)
		a.logRemaining("blocked", slices.DeleteFunc(slices.Clone(p.Items), func(item drain.Item) bool { return item.Wave != p.Wave }))
	case !p.Blocked && stopping:
		a.slots.extend(a.ticket, time.Time{})
		a.enter(draining)
	case !p.Blocked:
		a.slots.extend(a.ticket, time.Now().Add(quietTerm))
		a.enter(draining)
	}
	a.blocked = p.Blocked
}

// logRemaining names one thing that is left, and counts them all.
func (w *worker) logRemaining(message string, items []drain.Item) {
	remaining := slices.DeleteFunc(slices.Clone(items), func(item drain.Item) bool { return !item.Remains() })
	if len(remaining) > 0 {
		first := remaining[0]
		w.log.Info(message, "remaining", len(remaining), first.Kind, first.Name, "reason", string(first.Reason), "detail", first.Message)
	}
}

func (w *worker) warn(warning drain.Warning) {
	w.log.Warn(warning.Message, "reason", string(warning.Reason))
	about := w.reference()
	if warning.Pod.Name != "" {
		about = &warning.Pod
	}
	w.events.Event(about, corev1.EventTypeWarning, string(warning.Reason), warning.Message)
}
