package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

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
