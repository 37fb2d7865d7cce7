//go:build linux

package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// The reasons that several kinds share.
const (
	reasonPodGone         report.Reason = "PodGone"
	reasonSandboxGone     report.Reason = "SandboxGone"
	reasonDamaged         report.Reason = "Damaged"
	reasonInUse           report.Reason = "InUse"
	reasonStillReported   report.Reason = "StillReported"
	reasonStaticPod       report.Reason = "StaticPod"
	reasonNotKubernetes   report.Reason = "NotKubernetes"
	reasonOptedOut        report.Reason = "OptedOut"
	reasonTooYoung        report.Reason = "TooYoung"
	reasonWorkloadRunning report.Reason = "WorkloadRunning"
	reasonProcessesLeft   report.Reason = "ProcessesLeft"
	reasonUnreadable      report.Reason = "Unreadable"
	reasonRecheckFailed   report.Reason = "RecheckFailed"
)

// A judge's two answers that are no finding.
var (
	healthy = report.Finding{}
	// uncounted has gone since it was listed, or is part of another candidate.
	uncounted = report.Finding{Reason: "uncounted"}
)

func finding(verdict report.Verdict, reason report.Reason, format string, args ...any) report.Finding {
	return report.Finding{Verdict: verdict, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func doubt(reason report.Reason, message string, err error) report.Finding {
	return report.Finding{Verdict: report.Unknown, Reason: reason, Message: message, Error: err.Error()}
}

// spare applies the exemptions that hold for every kind. What has opted out is not even stuck.
func (w *witnesses) spare(f report.Finding, podUID string, changed time.Time) report.Finding {
	switch {
	case f.Verdict != report.Garbage && f.Verdict != report.Stuck:
		return f
	case w.nodeOptedOut:
		return finding(report.Keep, reasonOptedOut, "the node is marked %s", object.KeepKey)
	case w.podOptedOut[podUID]:
		return finding(report.Keep, reasonOptedOut, "its pod is marked %s", object.KeepKey)
	case f.Verdict == report.Garbage && w.young(changed):
		return finding(report.Keep, reasonTooYoung, "%s, but it is younger than %s", f.Message, w.minAge)
	default:
		return f
	}
}

// young also holds for a time in the future, which a step of the clock leaves behind.
func (w *witnesses) young(changed time.Time) bool {
	return w.minAge > 0 && w.asked.Sub(changed) < w.minAge
}

func shortID(id string) string { return id[:min(len(id), 12)] }

// sorted sorts in place, and drops repeats.
func sorted[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

// ignore drops an error that the caller has turned into evidence.
func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
