package agent

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/report"
)

// metrics has only labels from fixed lists: no name of a pod or a file.
type metrics struct {
	findings, freeAddresses    *prometheus.GaugeVec
	removals, failures, passes *prometheus.CounterVec
	duration                   prometheus.Histogram
	lastGoodPass, halted       prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, kinds []string) *metrics {
	with := promauto.With(registry)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		// A counter that starts at 0 shows its first step as an increase.
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	kinds = append(slices.Clone(kinds), cnirepair.Kind)
	return &metrics{
		findings: with.NewGaugeVec(prometheus.GaugeOpts{Name: "swab_node_findings", Help: "What the last pass found and left in place."}, []string{"kind", "verdict"}),
		freeAddresses: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "swab_node_free_pod_ips", Help: "Addresses left in the active network. Absent unless its IPAM is host-local.",
		}, []string{"family"}),
		removals: counter("swab_node_removals_total", "Things removed, and pods replaced by CNI repair.", "kind", kinds...),
		failures: counter("swab_node_removal_failures_total", "Removals that failed.", "kind", kinds...),
		passes: counter("swab_node_passes_total", "Passes, by how much they could see: complete, incomplete or skipped.",
			"result", "complete", "incomplete", "skipped"),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "swab_node_pass_duration_seconds", Help: "How long the passes took that were not skipped.", Buckets: prometheus.ExponentialBuckets(0.1, 3, 8),
		}),
		lastGoodPass: with.NewGauge(prometheus.GaugeOpts{Name: "swab_node_last_good_pass_timestamp_seconds", Help: "When the last complete pass ended."}),
		halted:       with.NewGauge(prometheus.GaugeOpts{Name: "swab_node_cni_repair_halted", Help: "1 while CNI repair has stopped because new pods are on the wrong network too."}),
	}
}

func (m *metrics) passEnded(r report.Report, took time.Duration) {
	m.setFindings(r)
	m.duration.Observe(took.Seconds())
	if len(r.Unseen) > 0 {
		m.passes.WithLabelValues("incomplete").Inc()
		return
	}
	m.lastGoodPass.SetToCurrentTime()
	m.passes.WithLabelValues("complete").Inc()
}

func (m *metrics) repairEnded(status cnirepair.Status) {
	// A reconcile that could not judge leaves the last values.
	if m.setFindings(status.Report); len(status.Report.Examined) == 0 {
		return
	}
	if status.Halted == "" {
		m.halted.Set(0)
	} else {
		m.halted.Set(1)
	}
}

func (m *metrics) setFindings(r report.Report) {
	for _, t := range r.Totals() {
		for verdict, count := range map[report.Verdict]int{
			report.Garbage: t.Garbage - t.Removed, report.Keep: t.Keep, report.Stuck: t.Stuck, report.Unknown: t.Unknown,
		} {
			m.findings.WithLabelValues(t.Kind, string(verdict)).Set(float64(count))
		}
	}
}

func (m *metrics) setFreeAddresses(free map[string]float64) {
	for _, family := range []string{"ipv4", "ipv6"} {
		if count, known := free[family]; known {
			m.freeAddresses.WithLabelValues(family).Set(count)
		} else {
			m.freeAddresses.DeleteLabelValues(family)
		}
	}
}
