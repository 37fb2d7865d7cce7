package scan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// firstReportWithin is how long a new node has to pull the agent's image and finish a pass.
const firstReportWithin = 10 * time.Minute

// nodes judges the nodes and their reports, and sums the reports up.
func (s *scanner) nodes(ctx context.Context) (fleet Fleet) {
	// unreported has the finding that each node gets if it turns out to have no report.
	unreported := map[string]*why.Cause{}
	_ = view.Each(ctx, s.View, view.Nodes.WithVersion("v1"), "", "", func(node *corev1.Node) {
		if object.HasDrainTaint(node) && !node.Spec.Unschedulable {
			s.add(why.NewCause("node", node.Name, report.Stuck, TaintLeft, "it is uncordoned, and the taint "+object.DrainTaintKey+" still keeps pods off it",
				why.Step{Do: "Remove the taint", Command: s.Command("swab", "", "undrain", node.Name), Risk: "pods are scheduled there again"}))
		}
		if canRunAgent(node) && node.DeletionTimestamp == nil {
			unreported[node.Name] = s.missingReport(node)
		}
	})
	reports, err := s.NodeReports(ctx)
	for _, r := range reports {
		delete(unreported, r.Name)
		fleet.add(r, s.Now)
		if cause := s.judgeReport(r); cause != nil {
			s.add(cause)
		}
		if waiting := r.Status.CNIRepairWaiting; waiting != "" && !why.Stale(r, s.Now) {
			s.add(why.NewCause("node", r.Name, report.Keep, CNIRepairWaiting, "CNI repair there is waiting for "+waiting,
				s.listPodsOn(r.Name, "If that lasts, check the CNI's pod on the node")))
		}
	}
	// A cluster with no report at all does not use the agent, and a list that failed may have left some out.
	if err != nil || len(reports) == 0 {
		return fleet
	}
	fleet.missing = len(unreported)
	for _, name := range slices.Sorted(maps.Keys(unreported)) {
		s.add(unreported[name])
	}
	return fleet
}

// canRunAgent is false for Windows nodes, and for virtual nodes, which run no DaemonSets.
func canRunAgent(node *corev1.Node) bool {
	os := node.Labels[corev1.LabelOSStable]
	return (os == "" || os == "linux") && node.Labels["type"] != "virtual-kubelet" && node.Labels["eks.amazonaws.com/compute-type"] != "fargate"
}

func (s *scanner) missingReport(node *corev1.Node) *why.Cause {
	cause := why.NewCause("node", node.Name, report.Unknown, ReportMissing, "other nodes have an agent, and none has reported on this one",
		s.listPodsOn(node.Name, "See whether an agent's pod runs there"))
	switch created := node.CreationTimestamp.Time; {
	case object.OptedOut(node):
		cause.Verdict, cause.Message = report.Keep, cause.Message+"; it is marked "+object.KeepKey
	case s.Now.Sub(created) < firstReportWithin:
		cause.Verdict, cause.Message = report.Keep, cause.Message+"; it joined only "+s.Since(created)+" ago"
	}
	return cause
}

func (s *scanner) listPodsOn(node, purpose string) why.Step {
	return why.Step{Do: purpose, Risk: why.OnlyReads, Command: s.Command("kubectl", "", "get", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+node)}
}

// judgeReport gives nil for a node that is known to be clean.
func (s *scanner) judgeReport(r v1alpha1.NodeReport) *why.Cause {
	status := r.Status
	cause := why.NewCause("node", r.Name, report.Unknown, why.LeftOnNode,
		fmt.Sprintf("its agent reports %d garbage, %d stuck and %d unknown", status.Garbage, status.Stuck, status.Unknown), s.StepsOnNode(r, v1alpha1.Finding{})...)
	// The agent puts the most urgent first.
	if i := slices.IndexFunc(status.Findings, why.Unresolved); i >= 0 {
		cause.Message, cause.Steps = cause.Message+"; first, "+why.DescribeFinding(status.Findings[i]), s.StepsOnNode(r, status.Findings[i])
	}
	for _, unseen := range status.Unseen {
		cause.Message += "; it cannot see " + unseen.Source
		if unseen.Error != "" {
			cause.Message += " (" + unseen.Error + ")"
		}
	}
	if why.Paused(r) {
		cause.Reason, cause.Message = NodePaused, "it is paused with "+object.KeepKey+", so nothing is removed; "+cause.Message
		if unpause := s.Unpause(r.Name); status.Garbage > 0 && cause.Steps[0] != unpause {
			cause.Steps = append(cause.Steps, unpause)
		}
	}
	switch {
	case why.Stale(r, s.Now):
		written := "stale, written " + s.Since(status.HeartbeatTime.Time) + " ago"
		if status.Interval != "" {
			written += " by an agent with an interval of " + status.Interval
		}
		cause.Reason, cause.Message = ReportStale, written+": "+cause.Message
		cause.Steps = []why.Step{s.listPodsOn(r.Name, "Find out why its agent has stopped")}
	case status.Stuck > 0:
		cause.Verdict = report.Stuck
	case status.Garbage > 0:
		cause.Verdict = report.Garbage
	case status.Unknown == 0 && len(status.Unseen) == 0:
		return nil
	}
	return cause
}
