package scan

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// What can be wrong with a node.
const (
	TaintLeft   report.Reason = "DrainTaintLeft"
	ReportStale report.Reason = "ReportStale"
)

func (s *scanner) nodes(ctx context.Context) {
	s.Saw(survey.Nodes.String(), survey.Paged(func(options metav1.ListOptions) (string, error) {
		page, err := s.Client.CoreV1().Nodes().List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			if node := &page.Items[i]; object.HasDrainTaint(node) && !node.Spec.Unschedulable {
				s.add(why.NewCause("node", node.Name, report.Stuck, TaintLeft, "it is uncordoned, and the taint "+object.DrainTaintKey+" still keeps pods off it",
					why.Step{Do: "Remove the taint", Command: s.Command("swab", "", "undrain", node.Name), Risk: "pods are scheduled there again"}))
			}
		}
		return page.Continue, nil
	}))
	for _, r := range s.NodeReports(ctx) {
		if cause := s.judgeReport(r); cause != nil {
			s.add(cause)
		}
	}
}

func (s *scanner) judgeReport(r v1alpha1.NodeReport) *why.Cause {
	status := r.Status
	cause := why.NewCause("node", r.Name, report.Unknown, why.LeftOnNode,
		fmt.Sprintf("its agent reports %d garbage, %d stuck and %d unknown", status.Garbage, status.Stuck, status.Unknown), why.OnNode(r.Name, v1alpha1.Finding{})...)
	// The agent puts the most urgent first.
	if i := slices.IndexFunc(status.Findings, why.Open); i >= 0 {
		cause.Message, cause.Steps = cause.Message+"; first, "+why.Reported(status.Findings[i]), why.OnNode(r.Name, status.Findings[i])
	}
	for _, unseen := range status.Unseen {
		cause.Message += "; it cannot see " + unseen.Source
	}
	switch {
	case why.Stale(r, s.Now):
		cause.Reason, cause.Message = ReportStale, "stale, written "+s.Since(status.HeartbeatTime.Time)+" ago: "+cause.Message
		cause.Steps = []why.Step{{
			Do: "Find out why its agent has stopped", Risk: why.OnlyReads,
			Command: s.Command("kubectl", "", "get", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+r.Name),
		}}
	case status.Stuck > 0:
		cause.Verdict = report.Stuck
	case status.Garbage > 0:
		cause.Verdict = report.Garbage
	case status.Unknown == 0 && len(status.Unseen) == 0:
		return nil
	}
	return cause
}
