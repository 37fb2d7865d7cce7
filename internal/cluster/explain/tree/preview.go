package tree

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

// A rehearsal plays a deletion on a copy of the graph. The collector's judge decides each step.
type rehearsal struct {
	owners.Judge
	view   *survey.View
	queue  []types.UID
	queued map[types.UID]bool
	// holders are namespaces, CRDs and claims, which wait for other objects.
	holders map[types.UID][]*owners.Object
	// patient is set once every other controller is taken to have removed its finalizers.
	patient bool
	why     map[types.UID]owners.Verdict
}

func rehearse(ctx context.Context, view *survey.View, root *owners.Object, policy metav1.DeletionPropagation) *rehearsal {
	r := &rehearsal{Judge: view.Judge, view: view, queued: map[types.UID]bool{}, holders: map[types.UID][]*owners.Object{}, why: map[types.UID]owners.Verdict{}}
	r.Graph = owners.NewGraph()
	for o := range view.Graph.Objects() {
		r.Graph.Put(o)
	}
	r.delete(ctx, root, policy)
	r.settle(ctx)
	return r
}

// finish plays what follows once the finalizers are gone.
func (r *rehearsal) finish(ctx context.Context) {
	r.patient = true
	for o := range r.Graph.Objects() {
		if o.Terminating() {
			r.enqueue(o.UID)
		}
	}
	r.settle(ctx)
}

func (r *rehearsal) enqueue(uid types.UID) {
	if !r.queued[uid] {
		r.queued[uid], r.queue = true, append(r.queue, uid)
	}
}

func (r *rehearsal) settle(ctx context.Context) {
	for len(r.queue) > 0 {
		uid := r.queue[0]
		r.queue, r.queued[uid] = r.queue[1:], false
		if o := r.Graph.Get(uid); o != nil {
			r.step(ctx, o)
		}
		if len(r.queue) == 0 {
			for uid := range r.holders {
				if o := r.Graph.Get(uid); o != nil && r.free(o) {
					r.enqueue(uid)
				}
			}
		}
	}
}

func (r *rehearsal) step(ctx context.Context, o *owners.Object) {
	if r.free(o) {
		r.Graph.Deleted(o)
		r.wakeOwners(o)
		r.wakeDependents(o)
		return
	}
	r.view.Look(ctx, o)
	for _, ref := range o.Owners {
		// Only an owner that went in the rehearsal is still unread.
		if link := r.Link(o, ref); link.State == owners.Unread {
			r.Reads[link.Address] = owners.Read{}
		}
	}
	verdict, changed := r.Verdict(o), *o
	r.why[o.UID] = verdict
	switch verdict.Step {
	case owners.Delete:
		r.delete(ctx, o, verdict.Policy)
		return
	case owners.Detach:
		changed.Owners = verdict.Remaining
		r.wakeOwners(o)
	case owners.Release:
		changed.Finalizers = without(o.Finalizers, verdict.Finalizer)
		r.wakeDependents(o)
	default:
		return
	}
	r.Graph.Put(&changed)
	r.enqueue(o.UID)
}

func (r *rehearsal) wakeOwners(o *owners.Object) {
	for _, ref := range o.Owners {
		if owner := r.Graph.Get(ref.UID); owner != nil && owner.Terminating() {
			r.enqueue(ref.UID)
		}
	}
}

func (r *rehearsal) wakeDependents(o *owners.Object) {
	for _, dependent := range survey.Sorted(slices.Collect(r.Graph.Dependents(o.UID))) {
		r.enqueue(dependent.UID)
	}
}

// delete does what the API server does, and the controllers that empty a namespace or a CRD.
func (r *rehearsal) delete(ctx context.Context, o *owners.Object, policy metav1.DeletionPropagation) {
	deleted := *o
	deleted.DeletedAt, deleted.Finalizers = &metav1.Time{Time: r.view.Now}, without(o.Finalizers, collectorFinalizers...)
	switch policy {
	case metav1.DeletePropagationForeground:
		deleted.Finalizers = append(deleted.Finalizers, metav1.FinalizerDeleteDependents)
	case metav1.DeletePropagationOrphan:
		deleted.Finalizers = append(deleted.Finalizers, metav1.FinalizerOrphanDependents)
	}
	r.Graph.Put(&deleted)
	r.wakeDependents(o)
	r.enqueue(o.UID)
	if slices.Contains(o.Finalizers, why.ClaimProtection) {
		r.holders[o.UID] = r.view.UsersOf(ctx, o)
	}
	for _, content := range r.view.Contents(ctx, o) {
		if current := r.Graph.Get(content.UID); current != nil {
			r.holders[o.UID] = append(r.holders[o.UID], content)
			r.delete(ctx, current, metav1.DeletePropagationBackground)
		}
	}
}

func (r *rehearsal) free(o *owners.Object) bool {
	return o.Terminating() && !o.Waiting() && !o.Orphaning() && (r.patient || len(foreignFinalizers(o)) == 0) && len(r.heldBy(o)) == 0
}

func (r *rehearsal) heldBy(o *owners.Object) (names []string) {
	for _, held := range r.holders[o.UID] {
		if r.Graph.Get(held.UID) != nil {
			names = append(names, survey.Name(held))
		}
	}
	return names
}

var collectorFinalizers = []string{metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents}

// foreignFinalizers are those whose removal the rehearsal cannot foresee.
func foreignFinalizers(o *owners.Object) []string {
	return without(without(o.Finalizers, collectorFinalizers...), why.ClaimProtection, why.InstanceCleanup, why.JobTracking)
}

func without(list []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(unwanted, item) })
}
