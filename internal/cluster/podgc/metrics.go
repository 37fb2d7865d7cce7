package podgc

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	pods, passes            *prometheus.CounterVec
	finished, held, backlog prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	m := metrics{
		pods: with.NewCounterVec(prometheus.CounterOpts{
			Name: "swab_podgc_pods_total",
			Help: "Pods that a rule picked: deleted, marked-failed (finalizers hold it), gone, spared (on the second look), failed or dry-run.",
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
		m.pods.WithLabelValues(string(reason), string(failed))
	}
	m.passes.WithLabelValues("full")
	m.passes.WithLabelValues("partial")
	return m
}

func (m metrics) passed(situations []situation, left int, sawAll bool) {
	var finished, held float64
	for _, s := range situations {
		if s.leftover() {
			finished++
		}
		if s.held {
			held++
		}
	}
	m.finished.Set(finished)
	m.held.Set(held)
	m.backlog.Set(float64(left))
	if sawAll {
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
