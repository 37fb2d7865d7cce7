// Package podgc removes pods that have finished, and pods that no kubelet will ever finish.
package podgc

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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

const (
	workers = 10
	// passTimeout ends a pass that slow answers hold up, so that the next can put more urgent pods first.
	passTimeout = 2 * time.Minute
)

// Options adjust the collector.
type Options struct {
	Rules
	// Namespaces and Selector limit every rule. No namespace means all; the selector must not be nil.
	Namespaces []string
	Selector   labels.Selector
	// Interval is the time between passes, and MaxDeletions the cap on each, or 0 for none.
	Interval     time.Duration
	MaxDeletions int
	// NodeGrace is how long a node must have been missing before its pods are garbage.
	NodeGrace time.Duration

	DryRun bool
	Log    *slog.Logger
}

// Collector removes pods in passes. Watches nominate them, and live reads confirm each one.
type Collector struct {
	Options
	client  kube.Client
	metrics metrics
	caches  atomic.Pointer[caches]
}

// New makes a collector and registers its metrics.
func New(client kube.Client, options Options, registry prometheus.Registerer) *Collector {
	return &Collector{Options: options, client: client, metrics: newMetrics(registry)}
}

// Run collects until ctx ends. It can be called again after that, and then starts afresh.
func (c *Collector) Run(ctx context.Context) {
	cached := newCaches(c.client, c.Options)
	var watching sync.WaitGroup
	defer watching.Wait()
	for _, cache := range cached.all {
		watching.Go(func() { cache.Run(ctx) })
	}
	c.caches.Store(cached)
	defer c.caches.Store(nil)
	defer c.metrics.idle()

	ticker := time.NewTicker(c.Interval)
	defer ticker.Stop()
	// The first pass comes as soon as all is listed.
	listed := cached.listed
	for tried := (attempts{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-listed:
			listed = nil
		case <-ticker.C:
		}
		tried = c.pass(ctx, cached, tried)
	}
}

// Ready says what the collector cannot see.
func (c *Collector) Ready() error {
	cached := c.caches.Load()
	if cached == nil {
		return errors.New("pod collector: not running")
	}
	if err := cached.err(); err != nil {
		return fmt.Errorf("pod collector: %w", err)
	}
	return nil
}

func (c *Collector) pass(ctx context.Context, cached *caches, before attempts) attempts {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	watchErr := cached.err()
	if watchErr != nil {
		c.Log.Warn("a watch is out of date, and the pods that depend on it are left alone", "error", watchErr)
	}
	now := time.Now()
	states := cached.observe(now)
	due, left, after := schedule(c.judge(states, now), before, c.MaxDeletions)

	results := make([]report.Result, len(due))
	workqueue.ParallelizeUntil(ctx, workers, len(due), func(i int) { results[i] = c.collect(ctx, cached, due[i]) })
	for i, g := range due {
		switch results[i] {
		case "":
			left++
		case report.Failed, spared:
			after[g.uid] = attempt{failures: after[g.uid].failures + 1}
		default:
			after[g.uid] = attempt{settled: true}
		}
	}
	if left > 0 {
		c.Log.Info("left pods for the next pass", "pods", left, "cap", c.MaxDeletions)
	}
	c.metrics.passed(states, left, watchErr == nil)
	return after
}

type metrics struct {
	pods, passes            *prometheus.CounterVec
	finished, held, backlog prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	m := metrics{
		pods: with.NewCounterVec(prometheus.CounterOpts{
			Name: "swab_podgc_pods_total",
			Help: "Pods that a rule picked: deleted, marked-failed (finalizers hold it), gone, spared (by the check before deletion), failed or dry-run.",
		}, []string{"reason", "result"}),
		passes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "swab_podgc_passes_total", Help: "Passes: full, or partial while a watch is broken.",
		}, []string{"view"}),
		finished: with.NewGauge(prometheus.GaugeOpts{Name: "swab_podgc_finished_pods", Help: "Finished pods that count towards the threshold."}),
		held:     with.NewGauge(prometheus.GaugeOpts{Name: "swab_podgc_held_pods", Help: "Deleted pods that only finalizers keep."}),
		backlog:  with.NewGauge(prometheus.GaugeOpts{Name: "swab_podgc_backlog_pods", Help: "Pods that the last pass left for the next."}),
	}
	// A series that starts at 1 shows no increase.
	for _, reason := range byUrgency {
		m.pods.WithLabelValues(string(reason), string(deleted))
		m.pods.WithLabelValues(string(reason), string(report.Failed))
	}
	m.passes.WithLabelValues("full")
	m.passes.WithLabelValues("partial")
	return m
}

func (m metrics) passed(states []podState, left int, full bool) {
	var finished, held float64
	for _, s := range states {
		if s.collectable() {
			finished++
		}
		if s.held {
			held++
		}
	}
	m.finished.Set(finished)
	m.held.Set(held)
	m.backlog.Set(float64(left))
	if full {
		m.passes.WithLabelValues("full").Inc()
	} else {
		m.passes.WithLabelValues("partial").Inc()
	}
}

// idle keeps a former leader from adding to the sums.
func (m metrics) idle() {
	m.finished.Set(0)
	m.held.Set(0)
	m.backlog.Set(0)
}
