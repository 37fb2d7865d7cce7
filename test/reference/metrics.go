package reference

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics is a registry that only takes notes. A real one would leave out vectors that have no series yet.
type Metrics struct {
	prometheus.Registerer
	rows []string
}

// description reads a Desc's String, its only way to give up its parts.
var description = regexp.MustCompile(`fqName: "(\w+)", help: ("(?:[^"\\]|\\.)*").*variableLabels: \{(.*)\}\}`)

// MustRegister notes collectors that hold one metric each.
func (m *Metrics) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		descriptions := make(chan *prometheus.Desc, 1)
		collector.Describe(descriptions)
		parts := description.FindStringSubmatch((<-descriptions).String())
		help, _ := strconv.Unquote(parts[2])
		labels := parts[3]
		if labels != "" {
			labels = "`" + strings.ReplaceAll(labels, ",", "`, `") + "`"
		}
		m.rows = append(m.rows, Row("`"+parts[1]+"`", metricType(collector), labels, help))
	}
}

func metricType(collector prometheus.Collector) string {
	switch collector.(type) {
	case prometheus.Histogram:
		return "histogram"
	// A gauge has a counter's methods too, and a gauge function has only a metric's.
	case *prometheus.GaugeVec, prometheus.Gauge:
		return "gauge"
	case *prometheus.CounterVec, prometheus.Counter:
		return "counter"
	case prometheus.GaugeFunc:
		return "gauge"
	}
	panic(fmt.Sprintf("no type is known for %T", collector))
}

// Table lists what was registered, by name.
func (m *Metrics) Table() string {
	return "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n" + strings.Join(slices.Sorted(slices.Values(m.rows)), "")
}
