// Package scan finds all that is stuck or leaked in a cluster, and groups it by root cause.
package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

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
	DrainUnfinished  report.Reason = "DrainUnfinished"
	ReportMissing    report.Reason = "ReportMissing"
	VolumeReleased   report.Reason = "VolumeReleased"
	VolumeOnGoneNode report.Reason = "VolumeOnGoneNode"
	ReleasePending   report.Reason = "ReleasePending"
	CNIRepairWaiting report.Reason = "CNIRepairWaiting"
)

// Options say where to look, and what counts.
type Options struct {
	// Namespace is empty for the whole cluster.
	Namespace  string
	StuckAfter time.Duration
	// FinishedPods is how many finished pods in a namespace make a finding. Zero is off.
	FinishedPods int
	// Selector chooses the objects to judge, and nil is all. Their causes may lie in any other object.
	Selector labels.Selector
	// Only and Skip choose findings.
	Only, Skip []report.Reason
	Accepted   []Acceptance
	// SkipForbidden takes an owner that the user may not read to exist.
	SkipForbidden bool
}

// Result is the outcome of a scan.
type Result struct {
	Findings []*why.Cause
	// Objects counts what was read, and Healthy those that no finding affects.
	Objects, Healthy int
	// Fleet is empty if no node has a report, or if one namespace was scanned.
	Fleet Fleet
	// TooYoung counts the deletions that have not yet taken StuckAfter.
	TooYoung int

	view *view.View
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
	// reported has each pair of a finding's key and a name that it affects.
	reported map[[2]string]bool
	selected map[types.UID]bool
	releases map[release]map[int]revision
	// These are nil unless all nodes have been listed.
	nodeNames  map[string]bool
	nodeLabels map[label]bool
	// This is all that is kept of the pods, beyond their metadata.
	podsByNode          map[string][]string
	finishedByNamespace map[string]int
}

// Run scans.
func Run(ctx context.Context, v *view.View, options Options) Result {
	s := &scanner{
		Tracer: why.NewTracer(v), Options: options, byKey: map[string]*why.Cause{}, affected: map[string]bool{}, reported: map[[2]string]bool{},
		selected: map[types.UID]bool{}, releases: map[release]map[int]revision{}, podsByNode: map[string][]string{}, finishedByNamespace: map[string]int{},
	}
	v.Visit = s.visit
	v.LoadWithPods(ctx, s.Namespace, s.podVisitor(ctx))
	result := Result{Objects: v.Graph.Len(), view: v}
	s.missingNamespaces(ctx)
	result.TooYoung = s.objects(ctx)
	if s.Namespace == "" {
		for _, cause := range slices.Concat(s.UnavailableAPIs(ctx, s.wanted), s.DownWebhooks(ctx, s.wanted), s.DownConversions(ctx, s.wanted)) {
			// A deletion that it holds up has already given the same remedy.
			if !slices.ContainsFunc(s.findings, func(f *why.Cause) bool { return f.SameRemedy(cause) }) {
				s.add(cause)
			}
		}
		volumes := s.readVolumes(ctx)
		result.Fleet = s.nodes(ctx)
		s.volumes(volumes)
		s.attachments(ctx)
	}
	s.pods(ctx)
	s.surges(ctx)
	s.pendingReleases()
	slices.SortStableFunc(s.findings, func(a, b *why.Cause) int {
		return cmp.Or(a.Verdict.Compare(b.Verdict), cmp.Compare(a.Reason, b.Reason), len(b.Affects)-len(a.Affects))
	})
	result.Findings, result.Healthy = s.findings, max(result.Objects-len(s.affected), 0)
	return result
}

func (s *scanner) visit(t *owners.Type, meta *metav1.ObjectMeta) {
	if s.Selector != nil {
		s.selected[meta.UID] = s.selects(meta.Labels)
	}
	s.noteRevision(t, meta)
}

func (s *scanner) selects(set labels.Set) bool { return s.Selector == nil || s.Selector.Matches(set) }

func (s *scanner) wanted(uid types.UID) bool { return s.Selector == nil || s.selected[uid] }

// add gives the finding that the cause has become part of.
func (s *scanner) add(cause *why.Cause, affects ...string) *why.Cause {
	key := cause.Key()
	if s.byKey[key] == nil {
		s.byKey[key] = new(*cause) // A copy, since traces share their causes.
		if s.accept(s.byKey[key], s.Now); s.reports(cause.Reason) {
			s.findings = append(s.findings, s.byKey[key])
		}
	}
	for _, name := range affects {
		if !s.reported[[2]string{key, name}] {
			s.byKey[key].Affects = append(s.byKey[key].Affects, name)
		}
		s.affected[name], s.reported[[2]string{key, name}] = true, true
	}
	return s.byKey[key]
}

func (s *scanner) overdue(o *owners.Object) bool {
	return o.Terminating() && s.Now.Sub(o.DeletedAt.Time) >= s.StuckAfter
}

func (s *scanner) hasBadReference(o *owners.Object) bool {
	return !o.Terminating() && slices.ContainsFunc(s.Verdict(o).Links, why.IsBad)
}

// objects finds stuck deletions and bad references. Lists are not made at one instant, so each candidate is read again.
func (s *scanner) objects(ctx context.Context) (tooYoung int) {
	var candidates []*owners.Object
	for o := range s.Graph.Objects() {
		switch {
		case !s.wanted(o.UID):
		case s.overdue(o) || s.hasBadReference(o):
			candidates = append(candidates, o)
		case o.Terminating():
			tooYoung++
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
					s.NoteDeletion(s.add(trace.Cause, view.NameFrom("", o)), o)
				}
			}
		case !o.Terminating():
			s.references(o, s.LiveVerdict(ctx, o))
		}
	}
	return tooYoung
}

func (s *scanner) references(o *owners.Object, verdict owners.Verdict) {
	cause := s.BadReference(o, verdict)
	forbidden := slices.ContainsFunc(verdict.Links, func(l owners.Link) bool { return apierrors.IsForbidden(l.Err) })
	if cause != nil && (!s.SkipForbidden || !forbidden || cause.Reason != owners.OwnerUnknown) {
		s.add(cause, view.NameFrom("", o))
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
		if pod.DeletionTimestamp != nil || !s.selects(pod.Labels) {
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
