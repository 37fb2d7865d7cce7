package why

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

// Explain answers for an object in the cluster.
func Explain(ctx context.Context, v *view.View, o *owners.Object) []*Cause {
	t := NewTracer(v)
	traces := t.followRoot(ctx, o)
	switch o.Type.GroupResource() {
	case view.Pods:
		traces = append(traces, t.onNode(ctx, o)...)
	case view.Nodes:
		if len(o.Owners) == 0 && !o.Terminating() {
			traces = nil
		}
		traces = append(traces, t.node(ctx, o)...)
	}
	causes := t.withChains(traces)
	for _, cause := range causes {
		t.forAllAlike(cause, o)
	}
	return causes
}

// Blockers gives only what keeps the object itself from going. That is all that swab fix may touch.
func Blockers(ctx context.Context, v *view.View, o *owners.Object) []*Cause {
	t := NewTracer(v)
	return t.withChains(t.followRoot(ctx, o))
}

func (t *Tracer) followRoot(ctx context.Context, o *owners.Object) []*Trace {
	// An owner under an API that is not served can only be found by its UID.
	if slices.ContainsFunc(t.LiveVerdict(ctx, o).Links, IsBad) {
		t.Load(ctx, o.Namespace)
	}
	traces := t.Follow(ctx, o)
	if t.outlivedNamespace(ctx, o) {
		// Nothing can be changed in such a namespace, so this comes first.
		return append(via(o, "is in a namespace that does not exist", ends(t.MissingNamespace(o.Namespace))),
			forReadingOnly(slices.DeleteFunc(slices.Clone(traces), func(trace *Trace) bool { return trace.Cause.Reason == NotDeleted }))...)
	}
	// To clear one owner's way would not remove an object that another keeps.
	kept := slices.ContainsFunc(traces, func(trace *Trace) bool { return trace.Cause.Reason == NotDeleted || trace.Cause.Reason == OwnerRing })
	if !o.Terminating() && (kept || t.wentToNamespace) {
		return forReadingOnly(traces)
	}
	return traces
}

// outlivedNamespace reads the object again, since a namespace that has just gone in the usual way has taken it along.
func (t *Tracer) outlivedNamespace(ctx context.Context, o *owners.Object) bool {
	if !t.namespaceOf(ctx, o).gone {
		return false
	}
	live, _ := t.Cluster.Get(ctx, o.Type, o.Namespace, o.Name) // Without an answer, nothing is claimed.
	return live != nil && live.UID == o.UID
}

// Manifest says where an object that is not in the cluster comes from.
type Manifest struct {
	// File is empty unless kubectl can read it again, and find that object alone in it.
	File string
}

// ExplainManifests answers for objects as they would be once created.
func ExplainManifests(ctx context.Context, v *view.View, objects []*owners.Object, manifest Manifest) []*Cause {
	t := NewTracer(v)
	t.manifest = &manifest
	v.ReadOwners(ctx, objects...)
	var traces []*Trace
	for _, o := range objects {
		if cause := t.BadReference(o, v.Verdict(o)); cause != nil {
			traces = append(traces, via(o, "would be created with a bad owner reference", ends(cause))...)
		} else {
			traces = append(traces, via(o, "would be created with no bad owner reference", ends(causeAt(o, report.Keep, NotDeleted, "the collector would leave it alone")))...)
		}
	}
	return t.withChains(traces)
}

// ExplainGone gives what the nodes still have of a pod that the API server no longer has.
func ExplainGone(ctx context.Context, v *view.View, o *owners.Object) []*Cause {
	var traces []*Trace
	t := NewTracer(v)
	if o.Type.GroupResource() == view.Pods {
		reports, _ := v.NodeReports(ctx) // The view has noted them as unseen.
		for _, r := range reports {
			traces = append(traces, t.leftovers(o, r)...)
		}
	}
	return t.withChains(via(o, "is gone from the API server", traces))
}

// withChains copies each cause, since traces share them.
func (t *Tracer) withChains(traces []*Trace) (all []*Cause) {
	for _, trace := range traces {
		cause := *trace.Cause
		if cause.Steps = slices.Clone(cause.Steps); trace.readOnly {
			for i := range cause.Steps {
				cause.Steps[i].Change = nil
			}
		} else {
			cause.Alike = t.alike[cause.Key()]
		}
		for cause.Chain = []Hop{}; trace.object != nil; trace = trace.next {
			cause.Chain = append(cause.Chain, Hop{view.Name(trace.object), trace.object.Namespace, trace.says})
			t.NoteDeletion(&cause, trace.object)
		}
		all = append(all, &cause)
	}
	return all
}

// NoteDeletion moves a cause's Since back to an object's deletion. That of a pod is the end of its grace period, and may be yet to come.
func (t *Tracer) NoteDeletion(cause *Cause, o *owners.Object) {
	if o.Terminating() && !o.DeletedAt.After(t.Now) && (cause.Since.IsZero() || o.DeletedAt.Time.Before(cause.Since)) {
		cause.Since = o.DeletedAt.UTC()
	}
}

// Trace leads from an object to one cause. Traces share their ends, so that a long chain is walked once.
type Trace struct {
	Cause *Cause
	// object is nil at the end.
	object *owners.Object
	says   string
	next   *Trace
	// readOnly says that the cause does not block the object that the trace begins at, so swab fix leaves it alone.
	readOnly bool
}

// Tracer finds causes, and reads what it needs through its view.
type Tracer struct {
	*view.View
	// manifest is nil for an object in the cluster.
	manifest *Manifest
	// wentToNamespace says that the traces include what holds up a whole namespace, for an object that was never deleted itself.
	wentToNamespace bool
	// alike has, by key, the causes that were left out because an equal one came first.
	alike   map[string][]*Cause
	leftOut map[*Cause]bool
	// traces has nil for an object that is being traced.
	traces          map[types.UID][]*Trace
	webhooks        memo[string, []webhook]
	backends        memo[serviceName, backend]
	controllers     memo[string, controllerMatch]
	policies        memo[string, []policy]
	leases          memo[string, leases]
	attachments     memo[string, attachments]
	nodes           memo[string, *Cause]
	budgets         memo[string, plan.Snapshot]
	nodesOff        memo[string, bool]
	deletedClaims   memo[string, []*owners.Object]
	namespaces      memo[string, namespaceRead]
	unavailableAPIs memo[string, []*Cause]
}

type memo[K comparable, V any] map[K]V

func (m *memo[K, V]) get(key K, read func() V) V {
	if *m == nil {
		*m = memo[K, V]{}
	}
	if _, done := (*m)[key]; !done {
		(*m)[key] = read()
	}
	return (*m)[key]
}

// NewTracer remembers what it reads, for as long as it lives.
func NewTracer(v *view.View) *Tracer {
	return &Tracer{View: v, traces: map[types.UID][]*Trace{}, alike: map[string][]*Cause{}, leftOut: map[*Cause]bool{}}
}

// Follow gives a trace for each root cause. It gives none for an object that is already on the way here.
func (t *Tracer) Follow(ctx context.Context, o *owners.Object) []*Trace {
	if traces, seen := t.traces[o.UID]; seen {
		return traces
	}
	t.traces[o.UID] = nil
	if o.Terminating() {
		t.traces[o.UID] = t.distinct(t.terminating(ctx, o))
	} else {
		t.traces[o.UID] = t.distinct(t.notDeleted(ctx, o))
	}
	return t.traces[o.UID]
}

func ends(causes ...*Cause) (traces []*Trace) {
	for _, cause := range causes {
		traces = append(traces, &Trace{Cause: cause})
	}
	return traces
}

// via puts a statement about an object before each trace.
func via(o *owners.Object, says string, rest []*Trace) (traces []*Trace) {
	for _, next := range rest {
		traces = append(traces, &Trace{Cause: next.Cause, object: o, says: says, next: next, readOnly: next.readOnly})
	}
	return traces
}

func forReadingOnly(traces []*Trace) (marked []*Trace) {
	for _, trace := range traces {
		marked = append(marked, &Trace{Cause: trace.Cause, object: trace.object, says: trace.says, next: trace.next, readOnly: true})
	}
	return marked
}

func (t *Tracer) distinct(traces []*Trace) []*Trace {
	first := map[string]*Cause{}
	return slices.DeleteFunc(traces, func(trace *Trace) bool {
		key := trace.Cause.Key()
		if first[key] == nil {
			first[key] = trace.Cause
			return false
		}
		if first[key] != trace.Cause && !t.leftOut[trace.Cause] && !trace.readOnly {
			t.leftOut[trace.Cause], t.alike[key] = true, append(t.alike[key], trace.Cause)
		}
		return true
	})
}

// sampleSize bounds the live reads for many objects of one sort that have not been deleted.
const sampleSize = 25

// followEach follows every object that is terminating, and a sample of each sort among the others.
func (t *Tracer) followEach(ctx context.Context, objects []*owners.Object) (traces []*Trace, leftOut int) {
	followed := map[*owners.Type]int{}
	for _, o := range objects {
		if !o.Terminating() {
			followed[o.Type]++
		}
		if o.Terminating() || followed[o.Type] <= sampleSize {
			traces = append(traces, t.Follow(ctx, o)...)
		} else {
			leftOut++
		}
	}
	return traces, leftOut
}
