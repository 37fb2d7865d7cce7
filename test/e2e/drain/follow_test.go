//go:build linux

package drain

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/test/fixture"
)

// follow starts a controller's drain, and gives a function that waits for its result.
func (w *world) follow(ctx context.Context, options drain.Options) func() drain.Result {
	done := make(chan drain.Result, 1)
	go func() { done <- drain.New(w.client, options).Follow(ctx, w.node) }()
	return func() drain.Result {
		w.Helper()
		w.eventually("the drain to end", func() bool { return len(done) > 0 })
		return <-done
	}
}

func TestFollowWithZeroOptions(t *testing.T) {
	w := newWorld(t)
	w.pod("typo", fixture.Priority("high"), slow)
	w.pod("kept", fixture.Annotated("swab.dev/keep", "true"))
	var warnings []drain.Warning
	wait := w.follow(w.ctx, drain.Options{Hooks: drain.Hooks{OnWarning: func(warning drain.Warning) { warnings = append(warnings, warning) }}})
	w.awaitTerminating("typo")
	if grace := *w.get("typo").DeletionGracePeriodSeconds; grace != 30 {
		t.Errorf("the pod got %d s, not its own 30", grace)
	}
	w.remove("typo")
	if result := wait(); !result.Drained() || len(warnings) != 1 || warnings[0].Reason != drain.BadAnnotation || warnings[0].Pod.Name != "typo" {
		t.Errorf("%+v with the warnings %+v", result, warnings)
	}
	w.wantUntouched("kept")
	w.wantNode(w.node, false, false)
}

func TestFollowAsksForASlotAndSaysWhenItIsBlocked(t *testing.T) {
	w := newWorld(t)
	w.pod("web", fixture.Priority("1"))
	w.pod("other")
	w.Daemons("logs", w.here, fixture.Priority("-1"))
	logs := w.Running("app=logs", 1)[0].Name
	var asked atomic.Int32
	var slot, blocked atomic.Bool
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	wait := w.follow(ctx, drain.Options{OnlyAnnotated: true, Hooks: drain.Hooks{
		MayProceed: func(string) bool { asked.Add(1); return slot.Load() },
		OnProgress: func(p drain.Progress) { blocked.Store(p.Blocked) },
	}})
	w.eventually("it to ask twice", func() bool { return asked.Load() > 1 })
	if w.wantUntouched("web"); blocked.Load() {
		t.Error("a drain that only lacks a slot is not blocked")
	}
	slot.Store(true)
	w.eventually("it to be blocked", blocked.Load)
	cancel()
	if result := wait(); result.Drained() || !errors.Is(result.Stopped, context.Canceled) || w.get("web").UID != "" {
		t.Errorf("%+v", result)
	}
	w.wantUntouched("other", logs)
	w.cordon(w.node, true)
	if was, err := drain.RemoveTaint(w.ctx, w.client, w.node); !was || err != nil {
		t.Errorf("removing the taint: %t, %v", was, err)
	}
	w.wantNode(w.node, true, false)
}

func TestFollowGivesWayToAPerson(t *testing.T) {
	w := newWorld(t)
	w.pod("web", slow)
	wait := w.follow(w.ctx, drain.Options{})
	w.awaitTerminating("web")
	p := w.drain().says("/web: is stopping")
	for _, result := range []drain.Result{wait(), w.follow(w.ctx, drain.Options{})()} {
		if !errors.Is(result.Stopped, drain.ErrHeld) || result.Drained() {
			t.Errorf("%+v", result)
		}
	}
	w.remove("web")
	p.exits(0)
	if result := w.follow(w.ctx, drain.Options{})(); !result.Drained() {
		t.Errorf("%+v", result)
	}
}
