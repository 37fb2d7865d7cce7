//go:build linux

package drain

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/test/fixture"
)

// unattended drains the node as the controller does, and gives a function that waits for the result.
func (w *env) unattended(ctx context.Context, drainer drain.Drainer, paused func() bool) func() plan.Result {
	// Every node of a test has this taint.
	parsed, err := plan.ParseTrigger("taint:" + envKey)
	w.must(err)
	drainer.Client, drainer.Triggers = w.client, []plan.Trigger{parsed}
	done := make(chan plan.Result, 1)
	go func() {
		var running sync.WaitGroup
		defer running.Wait()
		watching, stop := context.WithCancel(w.ctx)
		defer stop()
		node := func() (*corev1.Node, error) { return w.client.CoreV1().Nodes().Get(w.ctx, w.node, metav1.GetOptions{}) }
		runner := drainer.Start(ctx, drainer.WatchCluster(watching, &running, func() {}), node, func() {}, w.node)
		defer runner.Close()
		for range time.Tick(100 * time.Millisecond) {
			if out := runner.Step(paused != nil && paused()); out.Done {
				done <- out.Result
				return
			}
		}
	}()
	return func() plan.Result {
		w.Helper()
		w.eventually("the drain to end", func() bool { return len(done) > 0 })
		return <-done
	}
}

func TestAnUnattendedDrainWithZeroOptions(t *testing.T) {
	w := newEnv(t)
	w.pod("typo", fixture.Priority("high"), slow)
	w.pod("kept", fixture.Annotated("swab.dev/keep", "true"))
	var warnings []plan.Warning
	wait := w.unattended(w.ctx, drain.Drainer{Hooks: drain.Hooks{OnWarning: func(warning plan.Warning) { warnings = append(warnings, warning) }}}, nil)
	w.awaitTerminating("typo")
	if grace := *w.get("typo").DeletionGracePeriodSeconds; grace != 30 {
		t.Errorf("the pod got %d s, not its own 30", grace)
	}
	w.remove("typo")
	if result := wait(); !result.Drained() || len(warnings) != 1 || warnings[0].Reason != plan.BadAnnotation || warnings[0].Pod.Name != "typo" {
		t.Errorf("%+v with the warnings %+v", result, warnings)
	}
	w.wantUntouched("kept")
	w.wantNode(w.node, false, false)
}

func TestAnUnattendedDrainWaitsForItsPermitAndSaysWhenItIsBlocked(t *testing.T) {
	w := newEnv(t)
	w.pod("web", fixture.Priority("1"))
	w.pod("other")
	w.Daemons("logs", w.here, fixture.Priority("-1"))
	logs := w.Running("app=logs", 1)[0].Name
	var asked atomic.Int32
	var started, permit, blocked atomic.Bool
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	wait := w.unattended(ctx, drain.Drainer{Options: plan.Options{OnlyAnnotated: true}, Hooks: drain.Hooks{
		OnProgress: func(p plan.Progress) { blocked.Store(p.Blocked); started.Store(true) },
	}}, func() bool {
		if started.Load() {
			asked.Add(1)
		}
		return !permit.Load()
	})
	w.eventually("it to ask twice", func() bool { return asked.Load() > 1 })
	if w.wantUntouched("web"); blocked.Load() {
		t.Error("a drain that only lacks a permit is not blocked")
	}
	permit.Store(true)
	w.eventually("it to be blocked", blocked.Load)
	cancel()
	if result := wait(); result.Drained() || !errors.Is(result.Stopped, context.Canceled) || w.get("web").UID != "" {
		t.Errorf("%+v", result)
	}
	w.wantUntouched("other", logs)
	w.cordon(w.node, true)
	if removed, err := (drain.Drainer{Client: w.client}).RemoveTaint(w.ctx, w.node, nil); len(removed) != 1 || err != nil {
		t.Errorf("removing the taint: %v, %v", removed, err)
	}
	w.wantNode(w.node, true, false)
}

func TestAnUnattendedDrainGivesWayToAPerson(t *testing.T) {
	w := newEnv(t)
	w.pod("web", slow)
	wait := w.unattended(w.ctx, drain.Drainer{}, nil)
	w.awaitTerminating("web")
	p := w.drain().says("/web: is stopping")
	for _, result := range []plan.Result{wait(), w.unattended(w.ctx, drain.Drainer{}, nil)()} {
		if !errors.Is(result.Stopped, plan.ErrHeld) || result.Drained() {
			t.Errorf("%+v", result)
		}
	}
	w.remove("web")
	p.exits(0)
	if result := w.unattended(w.ctx, drain.Drainer{}, nil)(); !result.Drained() {
		t.Errorf("%+v", result)
	}
}
