package scan

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// firstReportWithin is how long a new node has to pull the agent's image and finish a pass.
const firstReportWithin = 10 * time.Minute

// nodes judges the nodes and their reports, and sums the reports up.
func (s *scanner) nodes(ctx context.Context) Fleet {
	// unreported has the finding that each node gets if it turns out to have no report.
	unreported := map[string]*why.Cause{}
	names, labels, leftOut := map[string]bool{}, map[label]bool{}, map[string]bool{}
	var cordoned []*corev1.Node
	err := view.Each(ctx, s.View, view.Nodes.WithVersion("v1"), "", "", func(node *corev1.Node) {
		names[node.Name] = true
		for key, value := range node.Labels {
			if namesOneNode(key) {
				labels[label{key, value}] = true
			}
		}
		if !s.selects(node.Labels) {
			leftOut[node.Name] = true
			return
		}
		if node.Spec.Unschedulable {
			cordoned = append(cordoned, node)
		}
		if object.HasDrainTaint(node) && !node.Spec.Unschedulable {
			s.add(why.NewCause("node", node.Name, report.Stuck, TaintLeft, "it is uncordoned, and the taint "+object.DrainTaintKey+" still keeps pods off it",
				why.Step{Do: "Remove the taint", Command: s.Command("swab", "", "undrain", node.Name), Risk: "pods are scheduled there again"}))
		}
		if canRunAgent(node) && node.DeletionTimestamp == nil {
			unreported[node.Name] = s.missingReport(node)
		}
	})
	if err == nil {
		s.nodeNames, s.nodeLabels = names, labels
	}
	for _, node := range cordoned {
		s.unfinishedDrain(ctx, node)
	}
	return s.reportsOf(ctx, unreported, func(node string) bool { return !leftOut[node] })
}

// unfinishedDrain leaves alone a node that someone else has cordoned, since pods may be meant to stay there.
func (s *scanner) unfinishedDrain(ctx context.Context, node *corev1.Node) {
	at, began := plan.DrainBegan(node)
	if !began || s.Now.Sub(at) < s.StuckAfter || s.Now.Before(plan.HeldUntil(node)) {
		return
	}
	items, _ := s.PodsToDrain(ctx, node) // The view has noted the pods as unseen.
	if len(items) == 0 {
		return
	}
	cause := why.NewCause("node", node.Name, report.Stuck, DrainUnfinished, "a drain has cordoned it and is no longer running, and it still has "+report.Count(len(items), "pod")+" to remove",
		why.Step{Do: "See what keeps it from being drained", Command: s.Command("swab", "", "why", "node/"+node.Name), Risk: why.OnlyReads},
		why.Step{Do: "Put it back in service", Command: s.Command("swab", "", "undrain", node.Name), Risk: "pods are scheduled there again"})
	cause.Since = at
	for _, item := range items {
		namespace, name, _ := strings.Cut(item.Name, "/")
		s.add(cause, "pod/"+name+" in "+namespace)
	}
}

func (s *scanner) reportsOf(ctx context.Context, unreported map[string]*why.Cause, wanted func(node string) bool) (fleet Fleet) {
	reports, err := s.NodeReports(ctx)
	for _, r := range reports {
		if !wanted(r.Name) {
			continue
		}
		delete(unreported, r.Name)
		fleet.add(r, s.Now)
		if cause := s.ReportCause(r); cause != nil {
			s.add(cause)
		}
		if waiting := r.Status.CNIRepairWaiting; waiting != "" && !why.Stale(r, s.Now) {
			s.add(why.NewCause("node", r.Name, report.Keep, CNIRepairWaiting, "CNI repair there is waiting for "+waiting,
				s.ListPodsOn(r.Name, "If that lasts, check the CNI's pod on the node")))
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
		s.ListPodsOn(node.Name, "See whether an agent's pod runs there"))
	switch created := node.CreationTimestamp.Time; {
	case object.OptedOut(node):
		cause.Verdict, cause.Message = report.Keep, cause.Message+"; it is marked "+object.KeepKey
	case s.Now.Sub(created) < firstReportWithin:
		cause.Verdict, cause.Message = report.Keep, cause.Message+"; it joined only "+s.Since(created)+" ago"
	}
	return cause
}
