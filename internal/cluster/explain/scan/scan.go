// Package scan finds all that is stuck or leaked in a cluster, and groups it by root cause.
package scan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Options say where to look, and what counts.
type Options struct {
	// Namespace is empty for the whole cluster.
	Namespace  string
	StuckAfter time.Duration
	// Pile is how many finished pods in a namespace make a finding. Zero is off.
	Pile int
}

// Finding is one root cause. Its steps are for the first of the objects.
type Finding struct {
	why.Cause
	Affects []string `json:"affects,omitempty"`
}

// Result is the outcome of a scan.
type Result struct {
	Findings []*Finding
	// Objects counts what was read, and Healthy those that no finding affects.
	Objects, Healthy int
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
	findings []*Finding
	byKey    map[string]*Finding
	affected map[string]bool
}

// Run scans.
func Run(ctx context.Context, view *survey.View, options Options) Result {
	s := &scanner{Tracer: why.NewTracer(view), Options: options, byKey: map[string]*Finding{}, affected: map[string]bool{}}
	pods := s.newCensus(ctx)
	view.LoadWithPods(ctx, s.Namespace, pods.count)
	objects := view.Graph.Len()
	if s.Namespace == "" {
		for _, cause := range s.DeadAPIs(ctx) {
			s.add(cause)
		}
		s.nodes(ctx)
	}
	s.objects(ctx)
	s.pods(ctx, pods)
	slices.SortStableFunc(s.findings, func(a, b *Finding) int {
		return cmp.Or(a.Verdict.Compare(b.Verdict), cmp.Compare(a.Reason, b.Reason), len(b.Affects)-len(a.Affects))
	})
	return Result{s.findings, objects, max(objects-len(s.affected), 0)}
}

func (s *scanner) add(cause *why.Cause, affects ...string) {
	key := cause.Key()
	if s.byKey[key] == nil {
		s.byKey[key] = &Finding{Cause: *cause}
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

func (s *scanner) badlyOwned(o *owners.Object) bool {
	return !o.Terminating() && slices.ContainsFunc(s.Verdict(o).Links, why.Suspect)
}

// objects finds stuck deletions and bad references. Lists are not made at one instant, so each suspect is read again.
func (s *scanner) objects(ctx context.Context) {
	var suspects []*owners.Object
	for o := range s.Graph.Objects() {
		if s.overdue(o) || s.badlyOwned(o) {
			suspects = append(suspects, o)
		}
	}
	s.Look(ctx, suspects...)
	suspects = survey.Sorted(slices.DeleteFunc(suspects, func(o *owners.Object) bool { return !s.overdue(o) && !s.badlyOwned(o) }))
	s.Refresh(ctx, suspects...)
	for _, suspect := range suspects {
		switch o := s.Graph.Get(suspect.UID); {
		case o == nil:
		case s.overdue(o):
			for _, trail := range s.Trace(ctx, o) {
				if trail.Cause.Verdict != report.Keep {
					s.add(trail.Cause, survey.NameFrom("", o))
				}
			}
		case !o.Terminating():
			if cause := s.BadReference(o, s.Decide(ctx, o)); cause != nil {
				s.add(cause, survey.NameFrom("", o))
			}
		}
	}
}
