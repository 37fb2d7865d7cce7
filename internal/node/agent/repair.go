package agent

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

func (a *agent) repair(ctx context.Context, api *node.Node) {
	pods, changed := api.PodCache(cnirepair.TrimPod), backoff.NewWakeup()
	pods.Changed = func() {
		if err := pods.Err(); err != nil && !errors.Is(err, kube.ErrNotListed) {
			a.Log.Warn("CNI repair cannot watch", "error", err)
		}
		changed.Wake()
	}
	go pods.Run(ctx)
	ports := &portCleaner{agent: a, pods: pods.All, evicted: backoff.NewWakeup()}
	if a.Repair.Mode == cnirepair.Evict || a.Repair.Mode == cnirepair.Delete {
		go ports.run(ctx)
	}
	repairer := cnirepair.Repairer{
		Options: a.Repair, Dirs: a.Sweep.Dirs.CNI, OwnPodUID: host.OwnPodUID(), HistoryFile: cnirepair.HistoryFile,
		Connect: ports.connect, MayAct: a.policy.mayRepair, Publish: (&repairLog{agent: a}).record,
	}
	repairer.Run(ctx, pods.All, changed, a.passEnded)
}

// repairLog renders the outcomes of CNI repair. They can come every second, so it says only what is new.
type repairLog struct {
	*agent
	last     cnirepair.Status
	findings []report.Finding
	// unused outlasts the reconciles that fail.
	unused []string
}

func (l *repairLog) record(ctx context.Context, status cnirepair.Status) {
	findings := slices.Collect(status.Report.All())
	for _, f := range findings {
		if slices.Contains(l.findings, f) {
			continue
		}
		if l.logAction(f); (f.Result == "" || f.Result == report.Paused) && f.Remains() {
			l.Log.Warn("miswired", "pod", f.Pod, "verdict", f.Verdict, "reason", f.Reason, "evidence", f.Message)
		}
	}
	if status.Waiting != "" && status.Waiting != l.last.Waiting {
		l.Log.Info("CNI repair is waiting", "for", status.Waiting)
	}
	for _, why := range status.Unused {
		if !slices.Contains(l.unused, why) {
			l.unused = append(l.unused, why)
			l.Log.Info("CNI repair skips a CNI", "because", why)
		}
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
	s := summarize(status.Report)
	s.waiting = status.Waiting
	l.publisher.publish(ctx, repairPart, s, status.Node)
}
