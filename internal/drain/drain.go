// Package drain connects the rules in package plan to an API server: it reads snapshots, and makes the requests that a step asks for.
package drain

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/report"
)

const (
	budgetsSource = "disruption budgets"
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
	Hooks
}

// Hooks let the caller follow a drain. Each may be nil. They are called on the goroutine
// that called into this package, and must return quickly.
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
	d.Mode, d.OnWarning = mode, func(w plan.Warning) {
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

// Plan says what a drain of the nodes would do and what would block it. It changes nothing.
// With askServer, the server also judges the cordons and each pod's removal, as dry runs.
func (d Drainer) Plan(ctx context.Context, askServer bool, nodes ...string) plan.Result {
	d = d.in(plan.Forecast)
	var unseen []report.Unseen
	snapshot := plan.Snapshot{Nodes: map[string]plan.NodeSnapshot{}}
	for _, name := range nodes {
		seen, err := d.readNodeAndPods(ctx, name)
		if snapshot.Nodes[name] = seen; err != nil {
			if unseen = append(unseen, plan.UnseenNode(name, err)); !apierrors.IsNotFound(err) {
				break
			}
		}
	}
	if len(unseen) > 0 {
		return plan.Result{Nodes: nodes, Planned: true, Unseen: unseen}
	}
	var err error
	snapshot.Budgets, err = d.budgets().All(ctx)
	state, out := d.step(plan.NewState(d.Options, nodes...), snapshot, time.Now())
	if err != nil {
		out.Result.Unseen = []report.Unseen{report.UnseenFrom(budgetsSource, err)}
	} else if askServer {
		snapshot.Replies = d.performAll(ctx, out.Requests)
		_, out = d.step(state, snapshot, time.Now())
	}
	return out.Result
}

// Run is a person's drain. It plans, cordons and holds all the nodes, and drains them in order.
// It returns when they are drained, when nothing more can be done, or when ctx ends.
func (d Drainer) Run(ctx context.Context, nodes ...string) plan.Result {
	d = d.in(plan.Attended)
	forecast := d.Plan(ctx, false, nodes...)
	// Without the budgets a drain is slower and says less, but the server still enforces them.
	if slices.ContainsFunc(forecast.Unseen, func(u report.Unseen) bool { return u.Source != budgetsSource }) {
		return plan.Result{Nodes: nodes, Unseen: forecast.Unseen}
	}
	if refused := plan.Where(forecast.Items, func(item plan.Item) bool { return item.Action == plan.Refuse }); len(refused) > 0 {
		return plan.Result{Nodes: nodes, Items: refused, Stopped: plan.ErrRefused}
	}
	if d.OnPlan != nil {
		d.OnPlan(forecast)
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	id := rand.Text()[:8]
	background.Go(func() { d.keepHolds(ctx, id, nodes) })
	for i, name := range nodes {
		// In one write, so that a controller never sees the cordon without the hold.
		if err := d.changeNode(ctx, name, func(node *corev1.Node) { plan.Cordon(node); plan.Hold(node, id, time.Now()) }); err != nil {
			unseen := plan.UnseenNode(name, fmt.Errorf("cordoning: %w", err))
			if i > 0 {
				unseen.Remedy = "run the drain again, or give it up with: swab undrain " + strings.Join(nodes[:i], " ")
			}
			return plan.Result{Nodes: nodes, Unseen: []report.Unseen{unseen}}
		}
	}

	changed := backoff.NewWakeup()
	runner := d.start(ctx, d.WatchCluster(ctx, &background, changed.Wake), nil, changed.Wake, nodes)
	defer runner.Close()
	for {
		out := runner.Step(false)
		if out.Done {
			return out.Result
		}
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

// VerifyOptions say how hard Verify tries.
type VerifyOptions struct {
	// Retries is how often a check that failed for a passing reason is repeated, RetryInterval apart.
	Retries       int
	RetryInterval time.Duration
	// Timeout bounds a check with its retries. With 0 only each request is bounded.
	Timeout time.Duration
	// Wait is how long to go on checking a node that is not drained.
	Wait time.Duration
}

// Verify says whether a node is drained, and what is left if not. It changes nothing.
func (d Drainer) Verify(ctx context.Context, node string, options VerifyOptions) plan.Result {
	d = d.in(plan.Verify)
	for deadline := time.Now().Add(options.Wait); ; {
		items, err := d.verifyWithRetries(ctx, node, options)
		result := plan.Result{Nodes: []string{node}, Items: items}
		if err != nil {
			result.Unseen = []report.Unseen{plan.UnseenNode(node, err)}
		}
		left := time.Until(deadline)
		if result.Drained() || plan.Permanent(err) || left <= 0 || !backoff.Sleep(ctx, min(left, verifyInterval)) {
			return result
		}
	}
}

func (d Drainer) verifyWithRetries(ctx context.Context, node string, options VerifyOptions) ([]plan.Item, error) {
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, options.Timeout, fmt.Errorf("no answer within %s", options.Timeout))
		defer cancel()
	}
	var last error
	for attempt := 1; ; attempt++ {
		items, err := d.verifyOnce(ctx, node)
		if err == nil || plan.Permanent(err) {
			return items, err
		}
		// That time ran out says less than what went wrong before.
		if ctx.Err() == nil {
			last = err
		}
		if attempt > options.Retries || !backoff.Sleep(ctx, max(options.RetryInterval, shortestRetry)) {
			return items, fmt.Errorf("gave up after %s: %w", report.Count(attempt, "attempt"), cmp.Or(last, err))
		}
	}
}

func (d Drainer) verifyOnce(ctx context.Context, name string) ([]plan.Item, error) {
	seen, err := d.readNodeAndPods(ctx, name)
	if err != nil {
		return nil, err
	}
	state, snapshot, now := plan.NewState(d.Options, name), plan.Snapshot{Nodes: map[string]plan.NodeSnapshot{name: seen}}, time.Now()
	for out := (plan.Output{}); ; snapshot.Replies = d.performAll(ctx, out.Requests) {
		if state, out = d.step(state, snapshot, now); out.Done {
			return out.Result.Items, out.Err
		}
	}
}
