package why

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Explain answers for an object in the cluster.
func Explain(ctx context.Context, v *view.View, o *owners.Object) []*Cause {
	t := NewTracer(v)
	// An owner under an API that is not served can only be found by its UID.
	if slices.ContainsFunc(v.LiveVerdict(ctx, o).Links, IsBad) {
		v.Load(ctx, o.Namespace)
	}
	traces := t.Follow(ctx, o)
	if o.Type.GroupResource() == view.Pods {
		traces = append(traces, t.onNode(ctx, o)...)
	}
	return withChains(traces)
}

// ExplainManifest answers for an object as it would be once created from a file.
func ExplainManifest(ctx context.Context, v *view.View, o *owners.Object, file string) []*Cause {
	t := NewTracer(v)
	t.manifest = file
	if cause := t.BadReference(o, v.LiveVerdict(ctx, o)); cause != nil {
		return withChains(via(o, "would be created with a bad owner reference", ends(cause)))
	}
	return withChains(via(o, "would be created with no bad owner reference", ends(causeAt(o, report.Keep, NotDeleted, "the collector would leave it alone"))))
}

// ExplainGone gives what the nodes still have of a pod that the API server no longer has.
func ExplainGone(ctx context.Context, v *view.View, o *owners.Object) []*Cause {
	var traces []*Trace
	if t := NewTracer(v); o.Type.GroupResource() == view.Pods {
		reports, _ := v.NodeReports(ctx) // The view has noted them as unseen.
		for _, r := range reports {
			traces = append(traces, t.leftovers(o, r)...)
		}
	}
	return withChains(via(o, "is gone from the API server", traces))
}

// withChains copies each cause, since traces share them.
func withChains(traces []*Trace) (all []*Cause) {
	for _, trace := range traces {
		cause := *trace.Cause
		for cause.Chain = []Hop{}; trace.object != nil; trace = trace.next {
			cause.Chain = append(cause.Chain, Hop{view.Name(trace.object), trace.object.Namespace, trace.says})
		}
		all = append(all, &cause)
	}
	return all
}

// Trace leads from an object to one cause. Traces share their ends, so that a long chain is walked once.
type Trace struct {
	Cause *Cause
	// object is nil at the end.
	object *owners.Object
	says   string
	next   *Trace
}

// Tracer finds causes, and reads what it needs through its view.
type Tracer struct {
	*view.View
	// manifest is the file that the object in question comes from, if it is not in the cluster.
	manifest string
	// traces has nil for an object that is being traced.
	traces          map[types.UID][]*Trace
	webhooks        memo[string, []webhook]
	backends        memo[serviceName, backend]
	controllers     memo[string, workloadMatch]
	nodes           memo[string, *Cause]
	namespaces      memo[string, *owners.Object]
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
	return &Tracer{View: v, traces: map[types.UID][]*Trace{}}
}

// Follow gives a trace for each root cause. It gives none for an object that is already on the way here.
func (t *Tracer) Follow(ctx context.Context, o *owners.Object) []*Trace {
	if traces, seen := t.traces[o.UID]; seen {
		return traces
	}
	t.traces[o.UID] = nil
	if o.Terminating() {
		t.traces[o.UID] = distinct(t.terminating(ctx, o))
	} else {
		t.traces[o.UID] = distinct(t.notDeleted(ctx, o))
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
		traces = append(traces, &Trace{Cause: next.Cause, object: o, says: says, next: next})
	}
	return traces
}

func distinct(traces []*Trace) []*Trace {
	seen := map[string]bool{}
	return slices.DeleteFunc(traces, func(trace *Trace) bool {
		key := trace.Cause.Key()
		defer func() { seen[key] = true }()
		return seen[key]
	})
}

// sampleSize bounds the live reads for many objects of one sort.
const sampleSize = 25

// followSample follows a sample of each sort among the objects.
func (t *Tracer) followSample(ctx context.Context, objects []*owners.Object) (traces []*Trace) {
	followed := map[string]int{}
	for _, o := range objects {
		sort := fmt.Sprint(o.Type, o.Terminating(), o.Finalizers)
		if followed[sort]++; followed[sort] <= sampleSize {
			traces = append(traces, t.Follow(ctx, o)...)
		}
	}
	return traces
}
