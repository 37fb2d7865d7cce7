//go:build linux && bench

// Package bench measures swab on real nodes, beside a peer in the same run. A missed target fails.
package bench

import (
	"testing"
	"time"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestMain(m *testing.M) {
	runStopwatchIfAsked()
	fixture.Main(m.Run)
}

func startNode(b *testing.B) *fixture.Node {
	b.Helper()
	labtest.RequireNodes(b)
	binary := fixture.Static(b)
	// The first of 110 pods that start together may be the last to run.
	n := fixture.On(b, labtest.Start(b, lab.Options{Nodes: 1, Audit: true}), binary).Within(3 * time.Minute)
	n.Install("/proc/self/exe", stopwatch)
	// The time of a whole benchmark is mostly set-up, and means nothing.
	b.ReportMetric(0, "ns/op")
	return n
}

// target reports a figure, and fails the benchmark if it is above its limit.
func target(b *testing.B, unit string, got, limit float64) {
	b.Helper()
	b.ReportMetric(got, unit)
	// A failed benchmark prints no metrics.
	b.Logf("%.3g %s", got, unit)
	if got > limit {
		b.Errorf("missed: %.2f %s, and the target is at most %g", got, unit, limit)
	}
}

// A growth is the time for ten times the work, over the time for the work.
func growth(few, many []run) float64 { return medianSeconds(many) / medianSeconds(few) }

// targetGrowth compares with a floor, because the kernel and the API server do not grow in a straight line either.
func targetGrowth(b *testing.B, name string, swab, floor float64) {
	b.Helper()
	b.Logf("%s grows %.1f times, and its floor %.1f times", name, swab, floor)
	target(b, "x-growth-of-floor-"+name, swab/floor, 1.2)
}
