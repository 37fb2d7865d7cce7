package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// permitCheck is how often a drain that holds a permit is checked for whether it may keep it.
const permitCheck = time.Second

// goal is what there is to do about a node. When it changes, the work on the node starts over.
type goal struct {
	task plan.Task
	uid  types.UID
	// version tells one occasion for the same task from the next.
	version string
}

// node is the controller's work on one node.
type node struct {
	*loop
	name string
	log  *slog.Logger
	// latest is the node as the cache last had it.
	latest *corev1.Node

	goal    goal
	state   state
	done    bool
	retryAt time.Time
	// call is the result of work on another goroutine. Nothing else is done to the node
	// meanwhile, so that a drain which is stopping cannot put back a taint that was just removed.
	call chan error

	runner *drain.Runner
	cancel context.CancelCauseFunc
	// activeAt is when the drain last got its permit or made progress. It is zero while the drain has no permit.
	activeAt time.Time
	// logged has the pods whose removal has been logged.
	logged map[types.UID]bool
}

// reconcile does what can be done for the node without waiting, and says when to come back.
func (n *node) reconcile(ctx context.Context) (wake time.Time) {
	if n.call != nil {
		select {
		case err := <-n.call:
			if n.call = nil; err != nil {
				n.fail(ctx, "could not remove the taint", err)
			}
		default:
			return wake
		}
	}
	if next := n.nextGoal(); next != n.goal {
		if n.runner != nil {
			n.stopDrain(errors.New("the node is no longer to be drained"))
			return wake
		}
		if n.goal.task == plan.DrainTask || n.goal.task == plan.YieldTask {
			n.lostSurges.Wake()
		}
		n.goal, n.done, n.retryAt = next, false, time.Time{}
		n.retries.Forget(n.name)
		n.releasePermit()
		n.enter("")
	}
	switch task := n.goal.task; {
	case task == plan.KeepTask && n.enter(kept):
		n.log.Info("not draining a node that is marked " + object.KeepKey)
	case task == plan.YieldTask:
		if n.enter(held) {
			n.log.Info("leaving the node to swab drain")
		}
		return n.heldUntil(n.latest)
	case n.done:
	case time.Now().Before(n.retryAt):
		return n.retryAt
	case task == plan.DrainTask:
		return n.stepDrain(ctx)
	case task == plan.UndoTask || task == plan.UntaintTask:
		n.untaint(ctx)
	}
	return wake
}

func (n *node) nextGoal() goal {
	cached, _ := n.cache.Get("", n.name)
	if cached.Node == nil {
		return goal{}
	}
	before := n.goal.task
	if n.latest = cached.Node; cached.UID != n.goal.uid {
		before = plan.NoTask
	}
	next := goal{task: plan.NextTask(cached.Node, n.Drain.Triggers, before, time.Now()), uid: cached.UID}
	if next.task == plan.DrainTask && time.Now().Before(n.heldUntil(cached.Node)) {
		next.task = plan.YieldTask
	}
	switch next.task {
	case plan.DrainTask:
		// The trigger may have gone and come back unseen before a new list, so even a drain that has ended starts over then.
		next.version = fmt.Sprint(cached.since, "/", n.cache.Lists())
	case plan.UntaintTask:
		next.version = cached.since
	}
	return next
}

// inBackground runs a call, and has the node reconciled when it has returned.
func (n *node) inBackground(call func() error) {
	result := make(chan error, 1)
	n.call = result
	n.running.Go(func() {
		result <- call()
		n.queue.Add(n.name)
	})
}

// fail has the task tried again, later each time.
func (n *node) fail(ctx context.Context, what string, err error) {
	delay := n.retries.When(n.name)
	n.done, n.retryAt = false, time.Now().Add(delay)
	n.enter(failing)
	n.log.Warn(what, "error", err, "retryIn", delay.String())
	n.event(ctx, kube.NodeReference(n.latest), corev1.EventTypeWarning, "DrainFailed", "swab "+what+": "+err.Error())
}

// event writes a warning once, however often its cause is met. A failure is let pass.
func (n *node) event(ctx context.Context, about corev1.ObjectReference, eventType, reason, message string) {
	if recorder := (kube.Recorder{Client: n.drainer.Client.CoreV1(), Part: "drain", Once: eventType == corev1.EventTypeWarning}); !n.DryRun {
		n.running.Go(func() { _ = recorder.Record(ctx, about, eventType, reason, message) })
	}
}

func (n *node) untaint(ctx context.Context) {
	n.done = true
	n.enter("")
	goal, about := n.goal, kube.NodeReference(n.latest)
	n.inBackground(func() error {
		// The cache may lag, so the node is judged again as it is when the taint is removed.
		removed, err := n.drainer.RemoveTaint(ctx, n.name, func(live *corev1.Node) bool {
			task := plan.NextTask(live, n.Drain.Triggers, goal.task, time.Now())
			wanted := live.UID == goal.uid && object.HasDrainTaint(live) && (task == plan.UndoTask || task == plan.UntaintTask)
			if wanted && n.DryRun {
				n.log.Info("would remove the taint", "taint", object.DrainTaintKey)
			}
			return wanted && !n.DryRun
		})
		if len(removed) > 0 {
			n.metrics.untainted.Inc()
			n.log.Info("removed the taint", "taint", object.DrainTaintKey)
			n.event(ctx, about, corev1.EventTypeNormal, "DrainTaintRemoved", "Removed the taint "+object.DrainTaintKey+", since the node is no longer marked for a drain")
		}
		if object.Absent(err, n.name) {
			return nil
		}
		return err
	})
}

func (n *node) stepDrain(ctx context.Context) (wake time.Time) {
	if n.runner == nil {
		// Before the drain starts its watches, so that a long queue costs the API server nothing.
		if !n.conditionAllows(n.latest) {
			if n.releasePermit(); n.enter(queued) {
				n.log.Warn("not draining yet, because too many nodes are out of service for a condition", "max-condition-drains", n.MaxByCondition)
			}
			return wake
		}
		if !n.permits.acquire(n.name) {
			n.enter(queued)
			return wake
		}
		n.startDrain(ctx)
	}
	permitted := n.permits.holds(n.name)
	if permitted && n.activeAt.IsZero() {
		n.activeAt = time.Now()
	}
	out := n.runner.Step(!permitted)
	switch {
	case n.DryRun && len(out.Progress) > 0:
		n.logDryRun(out.Progress[0])
		n.closeRunner()
		n.done = true
		n.enter(dryRun)
		return wake
	case out.Done:
		n.endDrain(ctx, out.Result)
		return wake
	case len(out.Progress) > 0:
		n.managePermit(out.Progress[0], permitted)
	}
	if check := time.Now().Add(permitCheck); permitted && (out.Wake.IsZero() || check.Before(out.Wake)) {
		return check
	}
	return out.Wake
}

func (n *node) startDrain(ctx context.Context) {
	drainer := n.drainer
	drainer.OnWarning = func(warning plan.Warning) { n.warn(ctx, warning) }
	if !n.DryRun {
		drainer.OnProgress = n.progressed
		n.enter(draining)
		n.log.Info("draining")
	}
	cluster := n.watchCluster(ctx)
	drainCtx, cancel := context.WithCancelCause(ctx)
	// The cache may be out of date, which is why the drain reads the node live before it evicts.
	cached := func() (*corev1.Node, error) { return n.latest, nil }
	n.runner, n.cancel, n.logged = drainer.Start(drainCtx, cluster, cached, func() { n.queue.Add(n.name) }, n.name), cancel, map[types.UID]bool{}
	n.runner.DryRun = n.DryRun
}

func (n *node) managePermit(p plan.Progress, permitted bool) {
	if permitted && p.Changed && !p.Blocked {
		n.activeAt = time.Now()
	}
	if permitted && !plan.KeepsPermit(p, time.Since(n.activeAt)) || !permitted && !p.Due {
		n.releasePermit()
	}
	if had := n.permits.holds(n.name); p.Due && n.permits.acquire(n.name) && !had {
		n.queue.Add(n.name)
	}
}

func (n *node) releasePermit() {
	if n.activeAt = (time.Time{}); n.permits.release(n.name) {
		for _, holder := range n.permits.holders() {
			n.queue.Add(holder)
		}
	}
}

// stopDrain lets a drain under way take its last step, which writes the Event that says what was left.
func (n *node) stopDrain(cause error) {
	if n.runner == nil {
		return
	}
	if time.Now().Before(n.heldUntil(n.latest)) {
		cause = plan.ErrHeld
	}
	n.cancel(cause)
	n.runner.Step(true)
	n.closeRunner()
	n.stopped()
}

func (n *node) endDrain(ctx context.Context, result plan.Result) {
	n.closeRunner()
	outcome := incomplete
	switch {
	case result.Drained():
		outcome = drained
		n.log.Info("drained")
	case ctx.Err() != nil || errors.Is(result.Stopped, plan.ErrHeld):
		n.stopped()
		// By then the cache will show the hold.
		n.retryAt = time.Now().Add(n.retries.When(n.name))
		return
	case len(result.Unseen) > 0:
		var errs []error
		for _, unseen := range result.Unseen {
			errs = append(errs, fmt.Errorf("%s: %s", unseen.Source, unseen.Error))
		}
		n.count("failed")
		n.fail(ctx, "could not drain", errors.Join(errs...))
		return
	default:
		n.logRemaining("left behind", result.Items)
	}
	n.count(string(outcome))
	n.done = true
	n.enter(outcome)
}

func (n *node) stopped() {
	if n.count("stopped"); !n.DryRun {
		n.log.Info("stopped draining")
	}
}

func (n *node) count(result string) {
	if !n.DryRun {
		n.metrics.drains.WithLabelValues(result).Inc()
	}
}

func (n *node) closeRunner() {
	runner := n.runner
	n.cancel(nil)
	n.runner = nil
	n.releasePermit()
	n.releaseCluster()
	n.inBackground(func() error {
		if err := runner.Close(); err != nil {
			n.log.Warn("could not end a surge", "error", err)
		}
		// An earlier leader may have raised a count for a pod that has gone since.
		n.lostSurges.Wake()
		return nil
	})
}

func (n *node) progressed(p plan.Progress) {
	for _, item := range p.Items {
		if item.Result == report.Removed && !n.logged[item.UID] {
			n.logged[item.UID] = true
			n.metrics.pods.WithLabelValues(string(item.Action)).Inc()
			n.log.Info("drained pod", "pod", item.Name, "uid", string(item.UID), "wave", item.Wave, "action", string(item.Action))
		}
	}
	switch {
	case p.Ended:
	case !p.Blocked:
		n.enter(draining)
	case n.enter(blocked):
		n.logRemaining("blocked", plan.Where(p.Items, func(item plan.Item) bool { return item.Wave == p.Wave }))
	}
}

func (n *node) logDryRun(first plan.Progress) {
	for _, item := range first.Items {
		if item.Kind == plan.KindPod && item.Action != plan.Stay {
			n.log.Info("would drain pod", "pod", item.Name, "wave", item.Wave, "action", string(item.Action), "reason", string(item.Reason))
		}
	}
	n.log.Info("would drain")
}

// logRemaining names one thing that is left, and counts them all.
func (n *node) logRemaining(message string, items []plan.Item) {
	if remaining := plan.Where(items, plan.Item.Remains); len(remaining) > 0 {
		first := remaining[0]
		n.log.Info(message, "remaining", len(remaining), first.Kind, first.Name, "reason", string(first.Reason), "detail", first.Message)
	}
}

func (n *node) warn(ctx context.Context, warning plan.Warning) {
	n.log.Warn(warning.Message, "reason", string(warning.Reason))
	if warning.Reason != plan.RequestFailed {
		n.event(ctx, cmp.Or(warning.Pod, kube.NodeReference(n.latest)), corev1.EventTypeWarning, string(warning.Reason), warning.Message)
	}
}
