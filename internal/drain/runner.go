package drain

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// pollInterval is the pace of a drain that may list but not watch.
const pollInterval = 2 * time.Second

func watch[T kube.Object](ctx context.Context, running *sync.WaitGroup, wake func(), what string, source kube.Source[T]) *kube.Cache[T] {
	cache := kube.NewCache("listing "+what, source, func(object T) T { return object })
	ctx, stop := context.WithCancel(ctx)
	cache.Poll, cache.Changed = pollInterval, func() {
		// A drain that does without a cache does so to its end, and does not ask again and again.
		if cache.Lists() == 0 && apierrors.IsForbidden(cache.Err()) {
			stop()
		}
		wake()
	}
	running.Go(func() {
		defer stop()
		cache.Run(ctx)
	})
	return cache
}

// ClusterCaches hold what the drains of all nodes share.
type ClusterCaches struct {
	budgets *kube.Cache[*policyv1.PodDisruptionBudget]
	// attachments is nil with SkipVolumes.
	attachments *kube.Cache[*storagev1.VolumeAttachment]
}

// WatchCluster fills the caches until ctx ends, and calls wake when they change.
func (d Drainer) WatchCluster(ctx context.Context, running *sync.WaitGroup, wake func()) *ClusterCaches {
	caches := &ClusterCaches{budgets: watch(ctx, running, wake, budgetsSource, d.budgets())}
	if !d.SkipVolumes {
		caches.attachments = watch(ctx, running, wake, "volume attachments", d.attachments())
	}
	return caches
}

func (c *ClusterCaches) snapshot() plan.Snapshot {
	s := plan.Snapshot{BudgetsUnseen: c.budgets.Err() != nil, Budgets: c.budgets.All(), Nodes: map[string]plan.NodeSnapshot{}}
	if c.attachments == nil {
		return s
	}
	s.Attachments = &plan.Attachments{Err: c.attachments.Err(), Items: c.attachments.All()}
	// A drain starts without their list only if that is forbidden.
	if c.attachments.Lists() == 0 {
		s.Attachments = &plan.Attachments{InNodeStatus: true}
	}
	return s
}

type nodeCaches struct {
	node func() (*corev1.Node, error)
	pods *kube.Cache[*corev1.Pod]
}

func (c nodeCaches) snapshot() plan.NodeSnapshot {
	podsErr, pods := c.pods.Err(), c.pods.All()
	node, err := c.node()
	return plan.NodeSnapshot{Node: node, Pods: pods, Err: cmp.Or(err, podsErr)}
}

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
	nodes   []nodeCaches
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

// Close stops the watches, and waits for the requests in flight to end.
func (r *Runner) Close() {
	r.cancel()
	r.running.Wait()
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
	for i, name := range r.names {
		snapshot.Nodes[name] = r.nodes[i].snapshot()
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

// fillCaches gives kube.ErrNotListed until every cache has been listed. It starts the watches
// of one node after another, so that a drain of many does not flood the server with lists.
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
	for i := max(len(r.nodes)-1, 0); i < len(r.names); i++ {
		if name := r.names[i]; i == len(r.nodes) {
			caches := nodeCaches{node: r.shared, pods: watch(r.ctx, &r.running, r.wake, "the pods of "+name, d.podsOn(name))}
			if caches.node == nil {
				own := watch(r.ctx, &r.running, r.wake, "node "+name, d.nodes(fields.OneTermEqualSelector("metadata.name", name)))
				caches.node = func() (*corev1.Node, error) {
					err := own.Err()
					node, _ := own.Get("", name)
					return node, err
				}
			}
			r.nodes = append(r.nodes, caches)
		}
		if err := r.nodes[i].snapshot().Err; err != nil {
			return err
		}
	}
	return nil
}
