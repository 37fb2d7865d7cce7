package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

const longestStartPause = 30 * time.Second

var errStarting = errors.New("still reading the cluster")

// ownerCollector runs the gc library as a feature.
type ownerCollector struct {
	config  *rest.Config
	options gc.Options

	mu        sync.Mutex
	collector *gc.Collector
	// unready is why collector is nil.
	unready error
}

func newOwnerCollector(config *rest.Config, options gc.Options, registry prometheus.Registerer) *ownerCollector {
	o := &ownerCollector{config: config, options: options, unready: errStarting}
	metrics := promauto.With(registry)
	actions := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "swab_gc_actions_total", Help: "What the owner-reference collector did, or declined to do.",
	}, []string{"verb", "reason", "result"})
	o.options.OnAction = func(a gc.Action) { actions.WithLabelValues(a.Verb, a.Reason, a.Result).Inc() }

	gauge := func(name, help string, pick func(gc.Stats) int) {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(pick(o.stats())) })
	}
	gauge("swab_gc_objects", "Objects that are tracked.", func(s gc.Stats) int { return s.Objects })
	gauge("swab_gc_queued_objects", "Objects that wait for a worker.", func(s gc.Stats) int { return s.Queued })
	gauge("swab_gc_held_objects", "Objects that are reported and left as they are.", func(s gc.Stats) int { return s.Held })
	gauge("swab_gc_types", "Types that are watched.", func(s gc.Stats) int { return s.Types })
	gauge("swab_gc_broken_types", "Types and API groups that cannot be read.", func(s gc.Stats) int { return len(s.Broken) })
	return o
}

// Run keeps trying to start, because an API server that is down now will come back.
func (o *ownerCollector) Run(ctx context.Context) {
	defer o.set(nil, errStarting)
	for delay := time.Second; ; delay = min(2*delay, longestStartPause) {
		collector, err := gc.Start(ctx, o.config, o.options)
		if err == nil {
			o.set(collector, nil)
			collector.Wait()
			return
		}
		if ctx.Err() != nil {
			return
		}
		o.set(nil, err)
		o.options.Logger.Error("cannot start", "error", err, "retryIn", delay.String())
		if !backoff.Sleep(ctx, delay) {
			return
		}
	}
}

func (o *ownerCollector) Ready() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unready != nil {
		return fmt.Errorf("owner-reference collector: %w", o.unready)
	}
	if stats := o.collector.Stats(); stats.Types > 0 && len(stats.Broken) >= stats.Types {
		return errors.New("owner-reference collector: no type can be read; the log says why")
	}
	return nil
}

func (o *ownerCollector) set(collector *gc.Collector, unready error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.collector, o.unready = collector, unready
}

func (o *ownerCollector) stats() gc.Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.collector == nil {
		return gc.Stats{}
	}
	return o.collector.Stats()
}
