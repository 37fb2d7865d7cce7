package drain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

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

// Verify says whether nodes are drained, and what is left if not. It changes nothing.
func (d Drainer) Verify(ctx context.Context, options VerifyOptions, nodes ...string) plan.Result {
	d = d.in(plan.Verify)
	all, each, deadline := plan.Result{Nodes: nodes}, make([]plan.Result, len(nodes)), time.Now().Add(options.Wait)
	inParallel(len(nodes), func(i int) { each[i] = d.verifyUntil(ctx, nodes[i], options, deadline) })
	for _, one := range each {
		all.Items, all.Unseen = append(all.Items, one.Items...), append(all.Unseen, one.Unseen...)
	}
	return all
}

func (d Drainer) verifyUntil(ctx context.Context, node string, options VerifyOptions, deadline time.Time) plan.Result {
	for {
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
	if d.IgnoreNotFound && object.Absent(err, name) {
		return []plan.Item{plan.GoneItem(name)}, nil
	}
	if err != nil {
		return nil, err
	}
	state, snapshot, now := plan.NewState(d.Options, name), plan.Snapshot{Nodes: map[string]plan.NodeSnapshot{name: seen}}, time.Now()
	if snapshot.Namespaces, err = d.readNamespaces(ctx); err != nil {
		return nil, err
	}
	for out := (plan.Output{}); ; snapshot.Replies = d.performAll(ctx, out.Requests) {
		if state, out = d.step(state, snapshot, now); out.Done {
			return out.Result.Items, out.Err
		}
	}
}
