package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

var starting = &ownerState{err: errors.New("still reading the cluster")}

// ownerCollector runs the gc library as a feature.
type ownerCollector struct {
	config  *rest.Config
	options gc.Options
	state   atomic.Pointer[ownerState]
}

// ownerState has the running collector, or the reason why there is none.
type ownerState struct {
	collector *gc.Collector
	err       error
}

func newOwnerCollector(config *rest.Config, options gc.Options, registry prometheus.Registerer) *ownerCollector {
	o := &ownerCollector{config: config, options: options}
	o.state.Store(starting)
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
	defer o.state.Store(starting)
	for delays := backoff.New(time.Second, 30*time.Second); ctx.Err() == nil; {
		collector, err := gc.Start(ctx, o.config, o.options)
		o.state.Store(&ownerState{collector, err})
		if err == nil {
			collector.Wait()
		} else if ctx.Err() == nil {
			delay := delays.Step()
			o.options.Logger.Error("cannot start", "error", err, "retryIn", delay.String())
			backoff.Sleep(ctx, delay)
		}
	}
}

func (o *ownerCollector) Ready() error {
	if err := o.state.Load().err; err != nil {
		return fmt.Errorf("owner-reference collector: %w", err)
	}
	if stats := o.stats(); stats.Types > 0 && len(stats.Broken) >= stats.Types {
		return errors.New("owner-reference collector: no type can be read; the log says why")
	}
	return nil
}

func (o *ownerCollector) stats() gc.Stats {
	if collector := o.state.Load().collector; collector != nil {
		return collector.Stats()
	}
	return gc.Stats{}
}
