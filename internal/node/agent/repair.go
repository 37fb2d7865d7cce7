//go:build linux

package agent

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/report"
)

// repairLog renders the rounds of CNI repair. They can come every second, so it says only what is new.
type repairLog struct {
	*agent
	last     cnirepair.Status
	findings []report.Finding
}

func (l *repairLog) record(ctx context.Context, status cnirepair.Status) {
	findings := slices.Collect(status.Report.All())
	for _, f := range findings {
		if slices.Contains(l.findings, f) {
			continue
		}
		if l.logAction(f); f.Result == "" && f.Remains() {
			l.Log.Warn("miswired", "pod", f.Pod, "verdict", f.Verdict, "reason", f.Reason, "evidence", f.Message)
		}
	}
	if status.Waiting != "" && status.Waiting != l.last.Waiting {
		l.Log.Info("CNI repair is waiting", "for", status.Waiting)
	}
	if !slices.Equal(status.Report.Unseen, l.last.Report.Unseen) {
		l.logUnseen("CNI repair cannot see", status.Report)
	}
	if status.JustHalted {
		message := "CNI repair has stopped: the new pod " + status.Halted + " came up miswired too. It resumes once a new pod is wired well."
		l.Log.Error(message)
		l.publisher.event(ctx, status.Node, corev1.EventTypeWarning, "CNIRepairHalted", message)
	}
	l.last, l.findings = status, findings
	l.metrics.repairEnded(status)
	l.publisher.publish(ctx, repairPart, summarize(status.Report), status.Node)
}
