package drain

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// Runner is one drain at work. It fills snapshots from caches, and makes each request on a goroutine of its own,
// so that Step never waits for the API server. Its methods are for one goroutine.
type Runner struct {
	// DryRun, if set before the first step, leaves the requests undone.
	DryRun bool

	drainer Drainer
	ctx     context.Context
	cancel  context.CancelFunc
	wake    func()
	running sync.WaitGroup

	names   []string
	cluster *ClusterCaches
	// shared gives the node from the controller's cache. It is nil if the drain watches its nodes itself.
	shared  func() (*corev1.Node, error)
	nodes   []*nodeCaches
	started bool
	state   plan.State

	mu      sync.Mutex
	replies []plan.Reply
}

// Start begins the controller's drain of a node, which lasts until a step is Done. When ctx has ended, the next one is.
// wake is called, on any goroutine, when there is a reason to step.
//
// The drain can end with pods left that it has given up on (Returned, Unconfirmed).
// Starting it again at once would evict those that returned over and over.
func (d Drainer) Start(ctx context.Context, cluster *ClusterCaches, cached func() (*corev1.Node, error), wake func(), node string) *Runner {
	return d.in(plan.Unattended).start(ctx, cluster, cached, wake, []string{node})
}

func (d Drainer) start(ctx context.Context, cluster *ClusterCaches, shared func() (*corev1.Node, error), wake func(), names []string) *Runner {
	r := &Runner{drainer: d, wake: wake, names: names, cluster: cluster, shared: shared, state: plan.NewState(d.Options, names...)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

// Close stops the watches, waits for the requests in flight to end, and puts back the counts that may still be raised.
func (r *Runner) Close() (err error) {
	r.cancel()
	r.running.Wait()
	for _, surge := range r.state.Surges() {
		ctx, cancel := r.drainer.Probe.outlast(r.ctx)
		_, failure := r.drainer.restore(ctx, surge.Target, func(node string) bool { return node == surge.Node })
		err = errors.Join(err, failure)
		cancel()
	}
	return err
}

// Step takes the drain as far as it can go now. While it is paused, it removes no pod.
func (r *Runner) Step(paused bool) plan.Output {
	if !r.started {
		err := r.fillCaches()
		if errors.Is(err, kube.ErrNotListed) {
			if err = context.Cause(r.ctx); err == nil {
				return plan.Output{}
			}
		}
		if err != nil {
			return plan.Output{Done: true, Result: plan.Result{Nodes: r.names, Unseen: []report.Unseen{report.UnseenFrom("cluster", err)}}}
		}
		r.started = true
	}
	r.mu.Lock()
	replies := r.replies
	r.replies = nil
	r.mu.Unlock()
	// After the replies were taken, so that a request which the end of ctx has cut short is known to be one.
	snapshot := r.cluster.snapshot()
	snapshot.Replies, snapshot.Paused, snapshot.Stop = replies, paused, context.Cause(r.ctx)
	snapshot.Silent = r.drainer.Probe.Err()
	for _, caches := range r.nodes {
		caches.fill(snapshot.Nodes, r.cluster.namespacesErr())
	}
	var out plan.Output
	if r.state, out = r.drainer.step(r.state, snapshot, time.Now()); r.DryRun {
		return out
	}
	for _, request := range out.Requests {
		r.running.Go(func() {
			reply := r.drainer.perform(r.ctx, request)
			r.mu.Lock()
			r.replies = append(r.replies, reply)
			r.mu.Unlock()
			r.wake()
		})
	}
	return out
}

// fillCaches gives kube.ErrNotListed until every cache has been listed.
func (r *Runner) fillCaches() error {
	d := r.drainer
	if err := r.cluster.budgets.Err(); apierrors.IsForbidden(err) {
		d.OnWarning(plan.Warning{Reason: plan.NoAccess, Message: "budgets still hold, but blocked evictions are retried on a timer: " + errors.Unwrap(err).Error()})
	} else if err != nil {
		return err
	}
	if attachments := r.cluster.attachments; attachments != nil {
		if err := attachments.Err(); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	if err := r.cluster.namespacesErr(); err != nil {
		return err
	}
	switch {
	case r.nodes != nil:
	case len(r.names) > fewNodes:
		r.nodes = append(r.nodes, r.watchNodes(r.names...))
	default:
		for _, name := range r.names {
			r.nodes = append(r.nodes, r.watchNodes(name))
		}
	}
	for _, caches := range r.nodes {
		if err := caches.err(); err != nil {
			return err
		}
	}
	return nil
}
