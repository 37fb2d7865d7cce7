package why

import (
	"context"
	"slices"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// climbedSingly is the length of chain beyond which one list is cheaper than a read for each owner.
const climbedSingly = 50

// alive explains an object whose deletion has not begun.
func (t *Tracer) alive(ctx context.Context, o *owners.Object) (trails []*Trail) {
	verdict := t.Decide(ctx, o)
	leaving := slices.IndexFunc(verdict.Links, func(l owners.Link) bool { return l.State == owners.Waiting || l.State == owners.Orphaning })
	switch {
	case leaving >= 0 && verdict.Step == owners.Delete:
		return via(o, "has no owner that stays", t.pending(ctx, o, remove, "delete it"))
	case leaving >= 0 && verdict.Step == owners.Detach:
		return via(o, "stays, and still refers to an owner that is being deleted", t.pending(ctx, o, update, "remove the reference"))
	}
	if cause := t.BadReference(o, verdict); cause != nil {
		trails = via(o, "has a bad owner reference", ends(cause))
	}
	if verdict.Step == owners.Delete {
		trails = append(trails, via(o, "has outlived its owners", t.pending(ctx, o, remove, "delete it"))...)
	}
	if len(o.Owners) == 0 {
		return t.unowned(ctx, o)
	}
	for _, link := range verdict.Links {
		if link.State != owners.Solid {
			continue
		}
		if link.Live && len(t.trails) > climbedSingly {
			_ = t.List(ctx, link.Owner.Type, link.Owner.Namespace) // A failure is noted, and the climb goes on singly.
		}
		above := t.Trace(ctx, link.Owner)
		if len(above) == 0 {
			above = ends(causeAt(o, report.Keep, OwnerRing, "that closes a ring of owners, which keep each other alive until one is deleted", t.preview(o)))
		}
		trails = append(trails, via(o, "is kept by its owner "+survey.Name(link.Owner), above)...)
	}
	return trails
}

func (t *Tracer) unowned(ctx context.Context, o *owners.Object) []*Trail {
	if namespace := t.namespaceOf(ctx, o); namespace != nil && namespace.Terminating() {
		if trails := t.Trace(ctx, namespace); len(trails) > 0 {
			return via(o, "has no owner, and goes with its namespace", trails)
		}
	}
	return via(o, "has no owner", ends(causeAt(o, report.Keep, NotDeleted, "it stays until someone deletes it", t.preview(o))))
}

func (t *Tracer) preview(o *owners.Object) Step {
	return Step{Do: "See what deleting it would take with it", Command: t.Command("swab", o.Namespace, "tree", survey.Name(o), "--cascade=background"), Risk: OnlyReads}
}
