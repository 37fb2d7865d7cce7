//go:build linux

package agent

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
)

func (a *agent) pass(ctx context.Context) {
	// Minutes of idleness follow.
	defer debug.FreeOSMemory()
	started := time.Now()
	a.gate.node.Store(nil)
	r := a.sweep(ctx)
	a.gate.remember(r)
	a.logActions(r)
	if ctx.Err() != nil {
		return
	}
	took, node := time.Since(started), a.gate.node.Load()
	if node == nil {
		a.skipped(r)
	} else {
		a.metrics.passEnded(r, took)
		a.logPass(r, took)
		if _, err := modeOn(node, a.Mode); err != nil {
			a.Log.Warn("only reporting", "error", err)
		}
	}
	a.publisher.publish(ctx, sweepPart, summarize(r), node)
}

func (a *agent) sweep(ctx context.Context) report.Report {
	ctx, cancel := context.WithTimeoutCause(ctx, a.Timeout, fmt.Errorf("not finished within the --timeout of %s", a.Timeout))
	defer cancel()
	n, err := a.connect(ctx)
	if err != nil {
		return report.Blind("node", err)
	}
	defer n.Close()
	r := sweep.Run(ctx, n, a.Sweep)
	if node := a.gate.node.Load(); node != nil {
		a.metrics.setFreeAddresses(n.CNI(ctx, a.Sweep.Dirs.CNI).Active.FreeAddresses(node.Spec.PodCIDRs))
	}
	return r
}

func (a *agent) skipped(r report.Report) {
	a.metrics.passes.WithLabelValues("skipped").Inc()
	a.logUnseen("pass skipped", r)
}

func (a *agent) logUnseen(message string, r report.Report) {
	for _, unseen := range r.Unseen {
		a.Log.Error(message, "source", unseen.Source, "error", unseen.Error, "remedy", unseen.Remedy)
	}
}

func (a *agent) logPass(r report.Report, took time.Duration) {
	a.logUnseen("pass incomplete", r)
	var sum report.Total
	for _, t := range r.Totals() {
		sum.Garbage, sum.Removed, sum.Stuck, sum.Unknown = sum.Garbage+t.Garbage, sum.Removed+t.Removed, sum.Stuck+t.Stuck, sum.Unknown+t.Unknown
	}
	a.Log.Info("pass ended", "garbage", sum.Garbage, "removed", sum.Removed, "stuck", sum.Stuck, "unknown", sum.Unknown, "took", took.Round(time.Millisecond))
}

// logActions writes one line, with the evidence, for each removal and each failure, and counts them.
func (a *agent) logActions(r report.Report) {
	for f := range r.All() {
		a.logAction(f)
	}
}

func (a *agent) logAction(f report.Finding) {
	if f.Result != report.Removed && f.Result != report.Failed {
		return
	}
	log := a.Log.With(slog.String("kind", f.Kind), slog.String("name", f.Name), slog.String("pod", f.Pod),
		slog.String("reason", string(f.Reason)), slog.String("evidence", f.Message))
	if f.Result == report.Removed {
		log.Info("removed", "bytes", f.Bytes)
		a.metrics.removals.WithLabelValues(f.Kind).Inc()
	} else {
		log.Error("could not remove", "error", f.Error)
		a.metrics.failures.WithLabelValues(f.Kind).Inc()
	}
}
