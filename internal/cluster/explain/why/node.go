package why

// This file says what keeps a node from being drained, by the rules of a drain.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// PodsToDrain gives what a drain with no flags would say of each running pod that it has to remove.
func (t *Tracer) PodsToDrain(ctx context.Context, node *corev1.Node) (items []plan.Item, read bool) {
	pods, err := t.Cluster.PodsOn(ctx, node.Name)
	snapshot := t.budgets.get("", func() (read plan.Snapshot) {
		read.BudgetsUnseen = view.Each(ctx, t.View, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), "", "", func(budget *policyv1.PodDisruptionBudget) {
			read.Budgets = append(read.Budgets, budget)
		}) != nil
		return read
	})
	snapshot.Nodes = map[string]plan.NodeSnapshot{node.Name: {Node: node, Pods: slices.DeleteFunc(pods, object.Finished)}}
	_, forecast := plan.Step(plan.NewState(plan.Options{Mode: plan.Forecast}, node.Name), snapshot, t.Now)
	return plan.Where(forecast.Result.Items, plan.Item.Pending), t.CheckRead(view.Pods.String(), err)
}

// node gives nothing that swab fix may act on, since none of it holds up a deletion of the Node.
func (t *Tracer) node(ctx context.Context, o *owners.Object) (traces []*Trace) {
	node, _ := view.Read[corev1.Node](ctx, t.View, view.Nodes, "", o.Name)
	if node == nil {
		return ends(unreadable(o, "the node"))
	}
	state := "is in service"
	if node.Spec.Unschedulable {
		state = "is cordoned"
	}
	switch items, read := t.PodsToDrain(ctx, node); {
	case !read:
		traces = via(o, state, ends(unreadable(o, "its pods")))
	case len(items) == 0:
		traces = via(o, state, ends(causeAt(o, report.Keep, NotDeleted, "no pod keeps it from being drained",
			Step{Do: "Check its volumes too", Command: t.Command("swab", "", "drained", o.Name), Risk: OnlyReads})))
	default:
		traces = via(o, state+", and has "+report.Count(len(items), "pod")+" that a drain must remove", t.drainBlockers(ctx, node, items))
	}
	if r := t.NodeReport(ctx, o.Name); r.Name != "" {
		cause := t.ReportCause(r)
		if cause == nil {
			cause = causeAt(o, report.Keep, NotDeleted, "its agent reports nothing that has leaked")
		}
		traces = append(traces, via(o, "has a NodeReport", ends(cause))...)
	}
	return forReadingOnly(traces)
}

// drainBlockers gives a cause for each reason among the pods. That is stuck only on a node that someone has cordoned.
func (t *Tracer) drainBlockers(ctx context.Context, node *corev1.Node, items []plan.Item) (traces []*Trace) {
	showPlan := Step{Do: "See the plan of a drain", Command: t.Command("swab", "", "drain", node.Name, "--dry-run"), Risk: OnlyReads}
	var reasons []report.Reason
	for _, item := range items {
		namespace, name, _ := strings.Cut(item.Name, "/")
		if slices.Contains([]report.Reason{plan.Terminating, plan.Finalizer, plan.Unconfirmed}, item.Reason) {
			if pod, err := t.Get(ctx, t.Type(view.Pods), namespace, name); t.CheckRead(view.Pods.String(), err) && pod != nil && pod.Terminating() {
				traces = append(traces, t.Follow(ctx, pod)...)
			}
		} else if item.Reason != plan.InOrder && !slices.Contains(reasons, item.Reason) {
			reasons = append(reasons, item.Reason)
			cause := NewCause("pod", item.Name, report.Keep, item.Reason, "pod/"+name+" in "+namespace+": "+item.Message, showPlan)
			if more := len(plan.Where(items, func(other plan.Item) bool { return other.Reason == item.Reason })) - 1; more > 0 {
				cause.Message += fmt.Sprintf(" (and %d more with that reason)", more)
			}
			if item.Stuck() && node.Spec.Unschedulable {
				cause.Verdict = report.Stuck
			}
			traces = append(traces, ends(cause)...)
		}
	}
	if len(traces) == 0 {
		return ends(NewCause("node", node.Name, report.Keep, plan.InOrder, "nothing blocks a drain", showPlan))
	}
	return t.distinct(traces)
}
