// Package drain connects the rules in package plan to an API server: it reads snapshots, and makes the requests that a step asks for.
package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const (
	budgetsSource    = "disruption budgets"
	namespacesSource = "namespaces for the rules"
	// verifyInterval is the pace of a check that waits for a node to become drained.
	verifyInterval = time.Second
	// shortestRetry keeps an interval of zero from hammering a server that is in trouble.
	shortestRetry = 100 * time.Millisecond
)

// Drainer drains nodes. It holds no state, and may be used by several goroutines.
type Drainer struct {
	// Client should have no tight rate limit: a drain bounds its own requests.
	Client kube.Client
	plan.Options
	// ChunkSize is the page size of lists. With 0 they are not paged.
	ChunkSize int64
	// Reason is recorded on the nodes that Run drains.
	Reason string
	// Probe may be nil.
	Probe *Probe
	Hooks

	skipWrites bool
}

// Hooks let the caller follow a drain. Each may be nil. They are called one at a time, and must return quickly.
type Hooks struct {
	// OnPlan is called by Run before it changes anything.
	OnPlan func(plan.Result)
	// OnProgress is called whenever the state of a node's drain has changed.
	OnProgress func(plan.Progress)
	// OnWarning is called once in a drain for each thing that is wrong but does not stop it.
	OnWarning func(plan.Warning)
}

// in gives a copy for one drain, forecast or check, which passes each warning on once.
func (d Drainer) in(mode plan.Mode) Drainer {
	said, say := map[plan.Warning]bool{}, d.OnWarning
	var mu sync.Mutex
	d.Mode, d.OnWarning = mode, func(w plan.Warning) {
		mu.Lock()
		defer mu.Unlock()
		if say != nil && !said[w] {
			said[w] = true
			say(w)
		}
	}
	return d
}

// step is plan.Step, with its warnings and its progress passed to the hooks.
func (d Drainer) step(state plan.State, snapshot plan.Snapshot, now time.Time) (plan.State, plan.Output) {
	state, out := plan.Step(state, snapshot, now)
	for _, warning := range out.Warnings {
		d.OnWarning(warning)
	}
	for _, progress := range out.Progress {
		if progress.Changed && d.OnProgress != nil {
			d.OnProgress(progress)
		}
	}
	return state, out
}

// Plan says what a drain of the nodes would do, what would block it and what it would cost. It changes nothing.
// With askServer, the server also judges the cordons and each pod's removal, as dry runs.
func (d Drainer) Plan(ctx context.Context, askServer bool, nodes ...string) plan.Result {
	d = d.in(plan.Forecast)
	snapshot, unseen := d.readSnapshot(ctx, nodes)
	if len(unseen) > 0 {
		return plan.Result{Nodes: nodes, Planned: true, Unseen: unseen}
	}
	var err error
	if snapshot.Budgets, err = d.budgets().All(ctx); err != nil {
		unseen, askServer = []report.Unseen{report.UnseenFrom(budgetsSource, err)}, false
	}
	state, out := d.step(plan.NewState(d.Options, nodes...), snapshot, time.Now())
	snapshot.Replies = d.performAll(ctx, slices.DeleteFunc(out.Requests, func(r plan.Request) bool { return r.Verb.Writes() && !askServer }))
	if _, out = d.step(state, snapshot, time.Now()); ctx.Err() != nil {
		unseen = append(unseen, report.UnseenFrom("cluster", context.Cause(ctx)))
	}
	out.Result.Unseen = append(out.Result.Unseen, unseen...)
	return out.Result
}

// readSnapshot names every node that is missing, but only the first that fails in another way: the others will have the same cause.
func (d Drainer) readSnapshot(ctx context.Context, nodes []string) (snapshot plan.Snapshot, unseen []report.Unseen) {
	seen, failed := make([]plan.NodeSnapshot, len(nodes)), false
	inParallel(len(nodes), func(i int) {
		read, err := d.readNodeAndPods(ctx, nodes[i])
		if seen[i], seen[i].Err = read, err; d.IgnoreNotFound && object.Absent(err, nodes[i]) {
			seen[i] = plan.NodeSnapshot{}
		}
	})
	snapshot.Nodes = map[string]plan.NodeSnapshot{}
	for i, name := range nodes {
		if snapshot.Nodes[name] = seen[i]; seen[i].Err != nil && !failed {
			unseen, failed = append(unseen, plan.UnseenNode(name, seen[i].Err)), !apierrors.IsNotFound(seen[i].Err)
		}
	}
	if len(unseen) > 0 {
		return snapshot, unseen
	}
	var err error
	if snapshot.Namespaces, err = d.readNamespaces(ctx); err != nil {
		unseen = append(unseen, report.UnseenFrom("cluster", err))
	}
	return snapshot, unseen
}

// check plans a drain, and gives the forecast. If the drain must not start, it gives the drain's result instead.
func (d Drainer) check(ctx context.Context, nodes []string) (_ plan.Result, ok bool) {
	forecast := d.Plan(ctx, false, nodes...)
	// Without the budgets a drain is slower and says less, but the server still enforces them.
	if slices.ContainsFunc(forecast.Unseen, func(u report.Unseen) bool { return u.Source != budgetsSource }) {
		return plan.Result{Nodes: nodes, Unseen: forecast.Unseen}, false
	}
	if refusal, refused := forecast.Refusal(); refused {
		return refusal, false
	}
	if d.OnPlan != nil {
		d.OnPlan(forecast)
	}
	return forecast, true
}

// withCause says why a drain failed, if that is because ctx has ended.
func withCause(ctx context.Context, result plan.Result) plan.Result {
	if !result.Drained() {
		result.Stopped = cmp.Or(result.Stopped, context.Cause(ctx))
	}
	return result
}

// Run is a person's drain. It plans, cordons and holds all the nodes, and drains them in order.
// It returns when they are drained, when nothing more can be done, or when ctx ends.
func (d Drainer) Run(ctx context.Context, nodes ...string) plan.Result {
	d = d.in(plan.Attended)
	forecast, ok := d.check(ctx, nodes)
	if !ok || len(nodes) == 0 {
		forecast.Planned = false
		return withCause(ctx, forecast)
	}
	d.Workloads = forecast.Workloads
	result := d.drain(ctx, nodes)
	result.Warnings = forecast.Warnings
	return withCause(ctx, result)
}

func (d Drainer) drain(ctx context.Context, nodes []string) plan.Result {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	holds := d.newHolds()
	background.Go(func() { holds.keep(ctx) })
	if failure := d.cordon(ctx, holds, nodes); len(failure.Unseen) > 0 {
		return failure
	}

	changed := backoff.NewWakeup()
	runner := d.start(ctx, d.WatchCluster(ctx, &background, changed.Wake), nil, changed.Wake, nodes)
	for {
		out := runner.Step(false)
		if out.Done {
			return d.withoutSurges(ctx, out.Result, runner.Close())
		}
		holds.follow(out.Progress)
		var timer <-chan time.Time
		if !out.Wake.IsZero() {
			timer = time.After(time.Until(out.Wake))
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-timer:
		}
	}
}

// withoutSurges also puts back the counts that a drain which was killed has left raised for these nodes.
func (d Drainer) withoutSurges(ctx context.Context, result plan.Result, ownErr error) plan.Result {
	ctx, cancel := d.Probe.outlast(ctx)
	defer cancel()
	restored, err := d.RestoreSurges(ctx, func(node string) bool { return slices.Contains(result.Nodes, node) })
	// A drain that has nothing to do with surges does not fail because it could not look for one.
	if result.Items = append(result.Items, restored...); ownErr != nil || err != nil && d.Surge {
		result.Unseen = append(result.Unseen, report.UnseenFrom("surges", cmp.Or(ownErr, err)))
		result.Abandoned = result.Nodes
	}
	return result
}

// cordon sets each node's cordon and hold in one write, so that a controller never sees the one without the other.
// The first node goes first, because the others' holds rest on its own.
func (d Drainer) cordon(ctx context.Context, holds *holds, nodes []string) plan.Result {
	result, user := plan.Result{Nodes: nodes}, d.user(ctx)
	begin := func(names []string, hold func(*corev1.Node)) {
		for i, err := range d.changeNodes(ctx, names, func(node *corev1.Node) { plan.Begin(node, user, d.Reason, time.Now()); hold(node) }) {
			switch {
			case err == nil:
				result.Abandoned = append(result.Abandoned, names[i])
			case len(result.Unseen) == 0 && (!d.IgnoreNotFound || !object.Absent(err, names[i])):
				result.Unseen = []report.Unseen{plan.UnseenNode(names[i], fmt.Errorf("cordoning: %w", err))}
			}
		}
	}
	for ; len(nodes) > 0 && len(result.Abandoned)+len(result.Unseen) == 0; nodes = nodes[1:] {
		begin(nodes[:1], holds.holdFirst)
	}
	if len(result.Unseen) == 0 {
		begin(nodes, func(node *corev1.Node) { plan.Queue(node, holds.id) })
	}
	return result
}
