package why

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Trail leads from an object to one cause. Trails share their ends, so that a long chain is walked once.
type Trail struct {
	Cause *Cause
	// object is nil at the end.
	object *owners.Object
	says   string
	next   *Trail
}

// Tracer finds causes, and reads what it needs through its view.
type Tracer struct {
	*survey.View
	// manifest is the file that the object in question comes from, if it is not in the cluster.
	manifest string
	// trails has nil for an object that is being traced.
	trails     map[types.UID][]*Trail
	webhooks   memo[string, []webhook]
	backends   memo[survey.ServiceName, backend]
	operators  memo[string, search]
	nodes      memo[string, *Cause]
	namespaces memo[string, *owners.Object]
	deadAPIs   memo[string, []*Cause]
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
func NewTracer(view *survey.View) *Tracer {
	return &Tracer{View: view, trails: map[types.UID][]*Trail{}}
}

// Trace gives a trail for each root cause. It gives none for an object that is already on the way here.
func (t *Tracer) Trace(ctx context.Context, o *owners.Object) []*Trail {
	if trails, seen := t.trails[o.UID]; seen {
		return trails
	}
	t.trails[o.UID] = nil
	if o.Terminating() {
		t.trails[o.UID] = distinct(t.terminating(ctx, o))
	} else {
		t.trails[o.UID] = distinct(t.alive(ctx, o))
	}
	return t.trails[o.UID]
}

func ends(causes ...*Cause) (trails []*Trail) {
	for _, cause := range causes {
		trails = append(trails, &Trail{Cause: cause})
	}
	return trails
}

// via puts a statement about an object before each trail.
func via(o *owners.Object, says string, rest []*Trail) (trails []*Trail) {
	for _, next := range rest {
		trails = append(trails, &Trail{Cause: next.Cause, object: o, says: says, next: next})
	}
	return trails
}

func distinct(trails []*Trail) []*Trail {
	seen := map[string]bool{}
	return slices.DeleteFunc(trails, func(trail *Trail) bool {
		key := trail.Cause.Key()
		defer func() { seen[key] = true }()
		return seen[key]
	})
}

// followedAlike bounds the live reads for a flood of like objects.
const followedAlike = 25

// traceSome follows a sample of each sort among the objects.
func (t *Tracer) traceSome(ctx context.Context, objects []*owners.Object) (trails []*Trail) {
	followed := map[string]int{}
	for _, o := range objects {
		sort := fmt.Sprint(o.Type, o.Terminating(), o.Finalizers)
		if followed[sort]++; followed[sort] <= followedAlike {
			trails = append(trails, t.Trace(ctx, o)...)
		}
	}
	return trails
}

func unreadable(o *owners.Object, what string) *Cause {
	return causeAt(o, report.Unknown, Unreadable, what+" could not be read, so the cause is not known")
}
