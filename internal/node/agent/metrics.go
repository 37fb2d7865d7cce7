package agent

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/version"
)

// metrics has only labels from fixed lists: no name of a pod or a file.
type metrics struct {
	findings, garbageBytes, freeAddresses, mode *prometheus.GaugeVec
	removals, removedBytes, failures, passes    *prometheus.CounterVec
	duration                                    prometheus.Histogram
	lastGoodPass, passDeadline, paused, halted  prometheus.Gauge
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
	with.NewGaugeVec(prometheus.GaugeOpts{Name: "swab_build_info", Help: "Always 1. Its label has the version of swab."}, []string{"version"}).
		WithLabelValues(version.Get().Version).Set(1)
	return &metrics{
		mode: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "swab_node_mode", Help: "1 for the mode of the last pass, report or remove, and 0 for the other.",
		}, []string{"mode"}),
		paused:   with.NewGauge(prometheus.GaugeOpts{Name: "swab_node_paused", Help: "1 while the node is marked swab.dev/keep, so that nothing is removed in either mode."}),
		findings: with.NewGaugeVec(prometheus.GaugeOpts{Name: "swab_node_findings", Help: "What the last pass found and left in place."}, []string{"kind", "verdict"}),
		garbageBytes: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "swab_node_garbage_bytes", Help: "The disk space taken by the garbage that the last pass left in place.",
		}, []string{"kind"}),
		freeAddresses: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "swab_node_free_pod_ips", Help: "Addresses left in the active network. Absent unless its IPAM is host-local.",
		}, []string{"family"}),
		removals:     counter("swab_node_removals_total", "Things removed, and pods replaced by CNI repair.", "kind", kinds...),
		removedBytes: counter("swab_node_removed_bytes_total", "The disk space that removals have freed.", "kind", kinds...),
		failures:     counter("swab_node_removal_failures_total", "Removals that failed.", "kind", kinds...),
		passes: counter("swab_node_passes_total", "Passes, by how much they could see: complete, incomplete or skipped.",
			"result", "complete", "incomplete", "skipped"),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "swab_node_pass_duration_seconds", Help: "How long the passes took that were not skipped.", Buckets: prometheus.ExponentialBuckets(0.1, 3, 8),
		}),
		lastGoodPass: with.NewGauge(prometheus.GaugeOpts{Name: "swab_node_last_good_pass_timestamp_seconds", Help: "When the last complete pass ended."}),
		passDeadline: with.NewGauge(prometheus.GaugeOpts{
			Name: "swab_node_pass_deadline_timestamp_seconds", Help: "The time by which a working agent will have ended its next pass. 0 until the first has ended.",
		}),
		halted: with.NewGauge(prometheus.GaugeOpts{Name: "swab_node_cni_repair_halted", Help: "1 while CNI repair has stopped because new pods are on the wrong network too."}),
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

// expectPassWithin is not called at the start, or an agent that crashes in every pass would never look late.
func (m *metrics) expectPassWithin(allowance time.Duration) {
	m.passDeadline.Set(float64(time.Now().Add(allowance).Unix()))
}

func (m *metrics) setMode(mode Mode, paused bool) {
	for _, each := range []Mode{Report, Remove} {
		m.mode.WithLabelValues(string(each)).Set(oneIf(each == mode))
	}
	m.paused.Set(oneIf(paused))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (m *metrics) repairEnded(status cnirepair.Status) {
	// A reconcile that could not judge leaves the last values.
	if m.setFindings(status.Report); len(status.Report.Examined) == 0 {
		return
	}
	m.halted.Set(oneIf(status.Halted != ""))
}

func (m *metrics) setFindings(r report.Report) {
	for _, t := range r.Totals() {
		m.garbageBytes.WithLabelValues(t.Kind).Set(float64(t.GarbageBytes - t.RemovedBytes))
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
