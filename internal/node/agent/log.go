package agent

import (
	"log/slog"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/report"
)

func (a *agent) logUnseen(message string, r report.Report) {
	for _, unseen := range r.Unseen {
		a.Log.Error(message, "source", unseen.Source, "error", unseen.Error, "remedy", unseen.Remedy)
	}
}

func (a *agent) logPass(r report.Report, took time.Duration, mode Mode, paused bool) {
	a.logUnseen("pass incomplete", r)
	var sum report.Total
	for _, t := range r.Totals() {
		sum.Garbage, sum.Removed, sum.Stuck, sum.Unknown = sum.Garbage+t.Garbage, sum.Removed+t.Removed, sum.Stuck+t.Stuck, sum.Unknown+t.Unknown
	}
	a.Log.Info("pass ended", "garbage", sum.Garbage, "removed", sum.Removed, "stuck", sum.Stuck, "unknown", sum.Unknown,
		"took", took.Round(time.Millisecond), "mode", mode, "paused", paused)
}

func (a *agent) logAbout(f report.Finding) *slog.Logger {
	return a.Log.With(slog.String("kind", f.Kind), slog.String("name", f.Name), slog.String("pod", f.Pod),
		slog.String("reason", string(f.Reason)), slog.String("evidence", f.Message))
}

// logAction writes one line, with the evidence, for a removal or a failure, and counts it.
func (a *agent) logAction(f report.Finding) {
	switch f.Result {
	case report.Removed:
		a.logAbout(f).Info("removed", "bytes", f.Bytes)
		a.metrics.removals.WithLabelValues(f.Kind).Inc()
		a.metrics.removedBytes.WithLabelValues(f.Kind).Add(float64(max(f.Bytes, 0)))
	case report.Failed:
		a.logAbout(f).Error("could not remove", "error", f.Error)
		a.metrics.failures.WithLabelValues(f.Kind).Inc()
	}
}

// logFinding names something that is garbage or stuck, and still there.
func (a *agent) logFinding(f report.Finding) {
	if f.Verdict == report.Stuck {
		a.logAbout(f).Warn("found something stuck")
	} else {
		a.logAbout(f).Info("found garbage", "bytes", f.Bytes)
	}
}

// maxCarriedOver bounds the hashes that pile up while no pass can see everything. They take 4 MiB.
const maxCarriedOver = 1 << 19

// loggedFindings remembers what the log has named. It holds sorted hashes, as a node can have hundreds of thousands of leaks.
type loggedFindings struct {
	identity func(report.Finding) uint64
	hashes   []uint64
}

// update calls log for whatever remains after a pass and has not been logged yet.
func (l *loggedFindings) update(r report.Report, log func(report.Finding)) {
	var current []uint64
	added, sawAll := 0, len(r.Unseen) == 0
	for f := range r.All() {
		sawAll = sawAll && f.Verdict != report.Unknown
		if !f.Remains() {
			continue
		}
		hash := l.identity(f)
		if _, logged := slices.BinarySearch(l.hashes, hash); !logged {
			log(f)
			added++
		}
		current = append(current, hash)
	}
	switch {
	// What this pass could not see is probably still there, so it is not forgotten.
	case !sawAll && added == 0:
		return
	case !sawAll && len(l.hashes)+added <= maxCarriedOver:
		current = append(current, l.hashes...)
	}
	slices.Sort(current)
	l.hashes = slices.Clone(slices.Compact(current))
}
