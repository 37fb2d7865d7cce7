// Package controller drains the nodes that an admin or an autoscaler has cordoned or tainted, and tidies up afterwards.
//
// One goroutine takes node names from a workqueue and reconciles each from shared caches. Every API call runs on
// another goroutine, which puts the name back in the queue when it is done.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
)

// allNodes is the key in the workqueue for a change that may concern any node.
const allNodes = ""

// Options say which nodes are drained, and how.
type Options struct {
	Drain plan.Options
	// MaxDrains is how many nodes may have pods leaving at once.
	MaxDrains int
	// MaxByCondition is how many nodes may be out of service for a condition alone. A faulty detector can set one on every node.
	MaxByCondition int

	DryRun bool
	Log    *slog.Logger
}

// Controller watches the nodes.
type Controller struct {
	Options
	drainer drain.Drainer
	metrics metrics
	current atomic.Pointer[loop]
}

// New makes a controller and registers its metrics.
func New(client kube.Client, options Options, registry prometheus.Registerer) *Controller {
	return &Controller{Options: options, drainer: drain.Drainer{Client: client, Options: options.Drain, ChunkSize: kube.PageSize}, metrics: newMetrics(registry)}
}

// loop is one call of Run.
type loop struct {
	*Controller
	queue   workqueue.TypedDelayingInterface[string]
	retries workqueue.TypedRateLimiter[string]
	permits semaphore
	running sync.WaitGroup

	cache *kube.Cache[cachedNode]
	// cluster is watched only while a node is being drained.
	cluster     *drain.ClusterCaches
	stopCluster context.CancelFunc
	drains      int
	// nodes has those for which there is a task.
	nodes map[string]*node

	// lostSurges is woken when a count may have been left raised.
	lostSurges backoff.Wakeup

	// runs is written by the watch on Nodes.
	runsMu sync.Mutex
	runs   plan.Runs
}

// cachedNode is empty for a node that is not cordoned, not triggered and not tainted by a drain, as most are.
type cachedNode struct {
	*corev1.Node
	triggered, leftoverTaint bool
	// since is the resource version at which those two took their values. It shows
	// that a trigger went and came back, even if the workqueue has merged the two changes.
	since string
}

// Run works until ctx ends, and leaves the nodes as they are for the next leader. It can be called again after that.
func (c *Controller) Run(ctx context.Context) {
	l := &loop{
		Controller: c, permits: semaphore{size: c.MaxDrains}, nodes: map[string]*node{}, runs: plan.Runs{},
		queue: workqueue.NewTypedDelayingQueue[string](), retries: workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, 2*time.Minute),
	}
	l.cache = kube.NewCache("nodes", kube.SourceOf[*corev1.Node](c.drainer.Client.CoreV1().Nodes()), l.trim)
	l.cache.Changed = l.wakeAll
	c.current.Store(l)
	defer c.current.Store(nil)
	defer l.running.Wait()
	l.running.Go(func() {
		l.cache.Run(ctx)
		l.queue.ShutDown()
	})
	l.lostSurges = backoff.NewWakeup()
	if l.lostSurges.Wake(); !c.DryRun {
		l.running.Go(func() { l.restoreLostSurges(ctx) })
	}
	for ctx.Err() == nil {
		if name, shutDown := l.queue.Get(); !shutDown {
			l.process(ctx, name)
			l.queue.Done(name)
		}
	}
	for _, n := range l.nodes {
		n.stopDrain(context.Cause(ctx))
		n.enter("")
	}
}

// restoreLostSurges puts back the counts that are raised for a node which has gone, or is no longer being drained.
func (l *loop) restoreLostSurges(ctx context.Context) {
	for delays := backoff.New(time.Second, 2*time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case <-l.lostSurges:
		}
		var readErr error
		restored, err := l.drainer.RestoreSurges(ctx, func(name string) bool {
			over, err := l.drainer.DrainIsOver(ctx, name)
			readErr = errors.Join(readErr, err)
			return over
		})
		for _, item := range restored {
			l.Log.Info(item.Message, "node", item.Node)
		}
		if err = errors.Join(err, readErr); err != nil && ctx.Err() == nil {
			l.Log.Warn("could not look for surges that were left", "error", err)
			backoff.Sleep(ctx, delays.Step())
			l.lostSurges.Wake()
		}
	}
}

// conditionAllows reports whether the node's drain may start without taking too many out of service for their conditions.
func (l *loop) conditionAllows(candidate *corev1.Node) bool {
	if !plan.OnlyByCondition(candidate, l.Drain.Triggers) || object.HasDrainTaint(candidate) {
		return true
	}
	taken := 0
	for _, other := range l.cache.All() {
		if other.Node != nil && other.Name != candidate.Name && plan.OnlyByCondition(other.Node, l.Drain.Triggers) &&
			(object.HasDrainTaint(other.Node) || l.nodes[other.Name] != nil && (l.nodes[other.Name].runner != nil || l.nodes[other.Name].done && !l.DryRun)) {
			taken++
		}
	}
	return taken < l.MaxByCondition
}

// Ready says why the nodes cannot be seen.
func (c *Controller) Ready() error {
	l := c.current.Load()
	if l == nil {
		return errors.New("drain on cordon: not running")
	}
	if err := l.cache.Err(); err != nil {
		return fmt.Errorf("drain on cordon: %w", err)
	}
	return nil
}

func (l *loop) wakeAll() { l.queue.Add(allNodes) }

// heldUntil says until when a swab drain holds the node, be it at work there or has it queued.
func (l *loop) heldUntil(n *corev1.Node) time.Time {
	l.runsMu.Lock()
	defer l.runsMu.Unlock()
	return l.runs.HeldUntil(n)
}

func (l *loop) trim(n *corev1.Node) cachedNode {
	l.runsMu.Lock()
	l.runs.Note(n, time.Now())
	l.runsMu.Unlock()
	triggered := plan.Triggered(n, l.Drain.Triggers)
	if !triggered && !n.Spec.Unschedulable && !object.HasDrainTaint(n) {
		return cachedNode{}
	}
	cached := cachedNode{Node: n, triggered: triggered, leftoverTaint: !triggered && !n.Spec.Unschedulable, since: n.ResourceVersion}
	if before, _ := l.cache.Get("", n.Name); before.Node != nil && before.triggered == triggered && before.leftoverTaint == cached.leftoverTaint {
		cached.since = before.since
	}
	return cached
}

func (l *loop) process(ctx context.Context, name string) {
	if name == allNodes {
		for name := range l.nodes {
			l.queue.Add(name)
		}
		for _, cached := range l.cache.All() {
			if cached.Node != nil {
				l.queue.Add(cached.Name)
			}
		}
		return
	}
	n := l.nodes[name]
	if n == nil {
		n = &node{loop: l, name: name, log: l.Log.With("node", name)}
		l.nodes[name] = n
	}
	if wake := n.reconcile(ctx); !wake.IsZero() {
		l.queue.AddAfter(name, time.Until(wake))
	}
	if n.goal.task == plan.NoTask && n.call == nil {
		delete(l.nodes, name)
	}
}

// watchCluster starts the shared caches if no other drain has. Each call is matched by one of releaseCluster.
func (l *loop) watchCluster(ctx context.Context) *drain.ClusterCaches {
	if l.drains++; l.drains == 1 {
		ctx, l.stopCluster = context.WithCancel(ctx)
		l.cluster = l.drainer.WatchCluster(ctx, &l.running, l.wakeAll)
	}
	return l.cluster
}

func (l *loop) releaseCluster() {
	if l.drains--; l.drains == 0 {
		l.stopCluster()
		l.cluster = nil
	}
}

// state is where a marked node stands.
type state string

const (
	queued     state = "queued"
	draining   state = "draining"
	blocked    state = "blocked"
	drained    state = "drained"
	incomplete state = "incomplete"
	failing    state = "failing"
	held       state = "held"
	kept       state = "kept"
	dryRun     state = "dry-run"
)

type metrics struct {
	nodes        *prometheus.GaugeVec
	drains, pods *prometheus.CounterVec
	untainted    prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	m := metrics{
		nodes: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "swab_drain_nodes", Help: "Marked nodes: queued, draining, blocked, drained, incomplete, failing, held (by swab drain), kept or dry-run.",
		}, []string{"state"}),
		drains: with.NewCounterVec(prometheus.CounterOpts{
			Name: "swab_drains_total", Help: "Drains, by how each ended: drained, incomplete, stopped or failed.",
		}, []string{"result"}),
		pods:      with.NewCounterVec(prometheus.CounterOpts{Name: "swab_drain_pods_total", Help: "Pods that a drain removed, by evict or delete."}, []string{"action"}),
		untainted: with.NewCounter(prometheus.CounterOpts{Name: "swab_drain_taints_removed_total", Help: "Drain taints removed from nodes that are no longer marked."}),
	}
	for _, s := range []state{queued, draining, blocked, drained, incomplete, failing, held, kept} {
		m.nodes.WithLabelValues(string(s))
	}
	return m
}

// enter moves the node to another state, or with "" to none. It reports whether that is a change.
func (n *node) enter(next state) bool {
	if next == n.state {
		return false
	}
	if n.state != "" {
		n.metrics.nodes.WithLabelValues(string(n.state)).Dec()
	}
	if n.state = next; next != "" {
		n.metrics.nodes.WithLabelValues(string(next)).Inc()
	}
	return true
}
