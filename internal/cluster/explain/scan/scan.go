// Package scan finds all that is stuck or leaked in a cluster, and groups it by root cause.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// The reasons that only a scan gives.
const (
	FinishedPods     report.Reason = "FinishedPods"
	TaintLeft        report.Reason = "DrainTaintLeft"
	SurgeLeft        report.Reason = "SurgeLeft"
	ReportStale      report.Reason = "ReportStale"
	ReportMissing    report.Reason = "ReportMissing"
	NodePaused       report.Reason = "NodePaused"
	CNIRepairWaiting report.Reason = "CNIRepairWaiting"
)

// Options say where to look, and what counts.
type Options struct {
	// Namespace is empty for the whole cluster.
	Namespace  string
	StuckAfter time.Duration
	// FinishedPods is how many finished pods in a namespace make a finding. Zero is off.
	FinishedPods int
}

// Result is the outcome of a scan.
type Result struct {
	Findings []*why.Cause
	// Objects counts what was read, and Healthy those that no finding affects.
	Objects, Healthy int
	// Fleet is empty if no node has a report, or if one namespace was scanned.
	Fleet Fleet
}

// Totals has a row for the healthy objects, and one for each kind of thing at fault.
func (r Result) Totals() []report.Examined {
	kinds := []report.Examined{{Kind: "object", Healthy: r.Healthy}}
	for _, f := range r.Findings {
		if kind := (report.Examined{Kind: f.Kind}); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

type scanner struct {
	*why.Tracer
	Options
	findings []*why.Cause
	byKey    map[string]*why.Cause
	affected map[string]bool
	// This is all that is kept of the pods, beyond their metadata.
	podsByNode          map[string][]string
	finishedByNamespace map[string]int
}

// Run scans.
func Run(ctx context.Context, v *view.View, options Options) Result {
	s := &scanner{
		Tracer: why.NewTracer(v), Options: options, byKey: map[string]*why.Cause{}, affected: map[string]bool{},
		podsByNode: map[string][]string{}, finishedByNamespace: map[string]int{},
	}
	v.LoadWithPods(ctx, s.Namespace, s.podVisitor(ctx))
	objects := v.Graph.Len()
	var fleet Fleet
	if s.Namespace == "" {
		for _, cause := range s.UnavailableAPIs(ctx) {
			s.add(cause)
		}
		fleet = s.nodes(ctx)
	}
	s.objects(ctx)
	s.pods(ctx)
	s.surges(ctx)
	slices.SortStableFunc(s.findings, func(a, b *why.Cause) int {
		return cmp.Or(a.Verdict.Compare(b.Verdict), cmp.Compare(a.Reason, b.Reason), len(b.Affects)-len(a.Affects))
	})
	return Result{s.findings, objects, max(objects-len(s.affected), 0), fleet}
}

func (s *scanner) add(cause *why.Cause, affects ...string) {
	key := cause.Key()
	if s.byKey[key] == nil {
		s.byKey[key] = new(*cause) // A copy, since traces share their causes.
		s.findings = append(s.findings, s.byKey[key])
	}
	s.byKey[key].Affects = append(s.byKey[key].Affects, affects...)
	for _, name := range affects {
		s.affected[name] = true
	}
}

func (s *scanner) overdue(o *owners.Object) bool {
	return o.Terminating() && s.Now.Sub(o.DeletedAt.Time) >= s.StuckAfter
}

func (s *scanner) hasBadReference(o *owners.Object) bool {
	return !o.Terminating() && slices.ContainsFunc(s.Verdict(o).Links, why.IsBad)
}

// objects finds stuck deletions and bad references. Lists are not made at one instant, so each candidate is read again.
func (s *scanner) objects(ctx context.Context) {
	var candidates []*owners.Object
	for o := range s.Graph.Objects() {
		if s.overdue(o) || s.hasBadReference(o) {
			candidates = append(candidates, o)
		}
	}
	s.ReadOwners(ctx, candidates...)
	candidates = view.Sorted(slices.DeleteFunc(candidates, func(o *owners.Object) bool { return !s.overdue(o) && !s.hasBadReference(o) }))
	s.Refresh(ctx, candidates...)
	for _, candidate := range candidates {
		switch o := s.Graph.Get(candidate.UID); {
		case o == nil:
		case s.overdue(o):
			for _, trace := range s.Follow(ctx, o) {
				if trace.Cause.Verdict != report.Keep {
					s.add(trace.Cause, view.NameFrom("", o))
				}
			}
		case !o.Terminating():
			if cause := s.BadReference(o, s.LiveVerdict(ctx, o)); cause != nil {
				s.add(cause, view.NameFrom("", o))
			}
		}
	}
}

// podVisitor gives a function that judges each pod as it is listed, so that none has to be kept.
func (s *scanner) podVisitor(ctx context.Context) func(*corev1.Pod) {
	var budgets []*policyv1.PodDisruptionBudget
	_ = view.Each(ctx, s.View, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), s.Namespace, "", func(budget *policyv1.PodDisruptionBudget) {
		budget.Annotations = nil
		budgets = append(budgets, budget)
	})
	blockers := plan.Blockers(budgets)
	return func(pod *corev1.Pod) {
		name := "pod/" + pod.Name + " in " + pod.Namespace
		// A terminating pod is traced, once it is overdue.
		if pod.DeletionTimestamp != nil {
			return
		}
		if pod.Spec.NodeName != "" {
			s.podsByNode[pod.Spec.NodeName] = append(s.podsByNode[pod.Spec.NodeName], name)
		}
		if object.Finished(pod) && !object.OptedOut(pod) {
			s.finishedByNamespace[pod.Namespace]++
		}
		if names, reason, message := blockers(pod); len(names) > 0 {
			s.add(why.NewCause("poddisruptionbudget.policy", pod.Namespace+"/"+strings.Join(names, ","), report.Stuck, reason, "no drain can evict such a pod: "+message, why.Step{
				Do: "Review the budget", Command: s.Command("kubectl", pod.Namespace, "describe", "poddisruptionbudget/"+names[0]), Risk: why.OnlyReads,
			}), name)
		}
	}
}

func (s *scanner) pods(ctx context.Context) {
	for _, namespace := range slices.Sorted(maps.Keys(s.finishedByNamespace)) {
		if count := s.finishedByNamespace[namespace]; s.FinishedPods > 0 && count >= s.FinishedPods {
			s.add(why.NewCause("namespace", namespace, report.Garbage, FinishedPods, "it has "+report.Count(count, "finished pod"), why.Step{
				Do: "Delete those that ended over a day ago", Risk: "their logs go with them; it runs until it is stopped",
				Command: s.Command("swab", "", "controller", "--enable-pod-gc", "--pod-gc-namespaces="+namespace, "--delete-succeeded-after=24h", "--delete-failed-after=24h"),
			}))
		}
	}
	if len(s.podsByNode) == 0 {
		return
	}
	nodes, err := s.LoadType(ctx, view.Nodes, "")
	if err != nil {
		return
	}
	for _, node := range nodes {
		delete(s.podsByNode, node.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.podsByNode)) {
		if node, err := s.Get(ctx, s.Type(view.Nodes), "", name); s.CheckRead(view.Nodes.String(), err) && node == nil {
			s.add(why.MissingNode(name), s.podsByNode[name]...)
		}
	}
}

// shownPerReason keeps many findings of one verdict and reason from hiding the others.
const shownPerReason = 3

// Lines words the result for a person, with the most urgent last. The lines are not yet printable.
func (r Result) Lines() (lines []string) {
	type group struct {
		verdict report.Verdict
		reason  report.Reason
	}
	total, shown := map[group]int{}, map[group]int{}
	for _, f := range r.Findings {
		total[group{f.Verdict, f.Reason}]++
	}
	for _, f := range r.Findings {
		g := group{f.Verdict, f.Reason}
		if shown[g]++; shown[g] == shownPerReason+1 {
			lines = append(lines, fmt.Sprintf("… and %d more of %s, which -o json lists", total[g]-shownPerReason, f.Reason), "")
		}
		if shown[g] > shownPerReason {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s: %s %s [%s]", f.Verdict, f.Kind, f.Name, f.Reason), "  "+f.Message)
		if len(f.Affects) > 0 {
			lines = append(lines, "  Affects: "+report.Some(f.Affects))
		}
		if len(f.Steps) > 0 && !f.Steps[0].LastResort {
			if lines = append(lines, fmt.Sprintf("  Next: %s. Risk: %s.", f.Steps[0].Do, f.Steps[0].Risk)); f.Steps[0].Command != "" {
				lines = append(lines, "    "+f.Steps[0].Command)
			}
		}
		lines = append(lines, "")
	}
	lines = append(lines, r.Fleet.lines()...)
	return append(lines, report.Count(len(r.Findings), "finding")+" in "+report.Count(r.Objects, "object")+".")
}
