package why

import (
	"context"
	"fmt"
	"slices"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// maxOwnerGets is the length of chain beyond which one list is cheaper than a read for each owner.
const maxOwnerGets = 50

// notDeleted explains an object whose deletion has not begun.
func (t *Tracer) notDeleted(ctx context.Context, o *owners.Object) (traces []*Trace) {
	verdict := t.LiveVerdict(ctx, o)
	leaving := slices.IndexFunc(verdict.Links, func(l owners.Link) bool { return l.State == owners.Waiting || l.State == owners.Orphaning })
	switch {
	case leaving >= 0 && verdict.Step == owners.Delete:
		return via(o, "has no owner that stays", t.collectorPending(ctx, o, remove, "delete it"))
	case leaving >= 0 && verdict.Step == owners.Detach:
		return via(o, "stays, and still refers to an owner that is being deleted", t.collectorPending(ctx, o, update, "remove the reference"))
	}
	if cause := t.BadReference(o, verdict); cause != nil {
		traces = via(o, "has a bad owner reference", ends(cause))
	}
	if verdict.Step == owners.Delete {
		traces = append(traces, via(o, "has outlived its owners", t.collectorPending(ctx, o, remove, "delete it"))...)
	}
	if len(o.Owners) == 0 {
		return t.unowned(ctx, o)
	}
	for _, link := range verdict.Links {
		if link.State != owners.Solid {
			continue
		}
		if link.Live && len(t.traces) > maxOwnerGets {
			_ = t.List(ctx, link.Owner.Type, link.Owner.Namespace) // A failure is noted, and the owners are then read one by one.
		}
		above := t.Follow(ctx, link.Owner)
		if len(above) == 0 {
			above = ends(causeAt(o, report.Keep, OwnerRing, "that closes a ring of owners, which keep each other alive until one is deleted", t.preview(o)))
		}
		traces = append(traces, via(o, "is kept by its owner "+view.Name(link.Owner), above)...)
	}
	return traces
}

func (t *Tracer) unowned(ctx context.Context, o *owners.Object) []*Trace {
	if namespace := t.namespaceOf(ctx, o).object; namespace != nil && namespace.Terminating() {
		if traces := t.Follow(ctx, namespace); len(traces) > 0 {
			t.wentToNamespace = true
			return via(o, "has no owner, and goes with its namespace", forReadingOnly(traces))
		}
	}
	return via(o, "has no owner", ends(causeAt(o, report.Keep, NotDeleted, "it stays until someone deletes it", t.preview(o))))
}

func (t *Tracer) preview(o *owners.Object) Step {
	return Step{Do: "See what deleting it would take with it", Command: t.Command("swab", o.Namespace, "tree", view.Name(o), "--cascade=background"), Risk: OnlyReads}
}

// IsBad reports whether a reference is, or may turn out to be, dangling or invalid.
func IsBad(l owners.Link) bool { return l.Owner == nil || l.Unserved }

// BadReference gives the worst of an object's references, with what the collector will do about it, or nil.
func (t *Tracer) BadReference(o *owners.Object, v owners.Verdict) *Cause {
	i := slices.IndexFunc(v.Links, IsBad)
	if v.Step == owners.Hold {
		i = slices.IndexFunc(v.Links, func(l owners.Link) bool { return l.Address == v.Cause.Address })
	}
	if i < 0 {
		return nil
	}
	link, path := v.Links[i], fmt.Sprint("/metadata/ownerReferences/", i)
	ref, namesake := link.Reference, t.Reads[link.Address].Namesake
	cause := NewCause("owner", ref.Kind+"/"+ref.Name, report.Stuck, v.Reason, t.problem(link))
	keep := t.keep(o, v)
	discard := Step{Do: "If it is not needed, delete it", Command: t.Kubectl("delete", o, "--wait=false"), Risk: "its dependents go with it"}
	repoint := func(owner *owners.Object) Step {
		step := Step{
			Do: "Point the reference at " + view.Name(owner), Risk: "it goes when that owner does",
			Command: t.patch(o, Operation{"test", path + "/uid", ref.UID}, Operation{"replace", path + "/uid", owner.UID},
				Operation{"replace", path + "/apiVersion", owner.Type.GroupVersion().String()}),
		}
		if step.Command == "" {
			step.Do += fmt.Sprintf(", which has the uid %s and the apiVersion %s", owner.UID, owner.Type.GroupVersion())
		}
		return step
	}
	switch {
	case link.State == owners.Unknown:
		cause.Verdict, cause.Reason = report.Unknown, owners.OwnerUnknown
	case link.State == owners.Solid:
		cause.Verdict, cause.Reason, cause.Steps = report.Keep, owners.OwnerUnserved, []Step{repoint(link.Owner)}
		cause.Message += "; the dependent will be left behind when that owner goes"
	case v.Step == owners.Delete:
		cause.Verdict, cause.Steps = report.Garbage, []Step{keep, discard}
		cause.Message += "; the collector will delete the dependent"
	case v.Step == owners.Detach:
		keep.Risk = "none, it has another owner"
		cause.Verdict, cause.Steps = report.Garbage, []Step{keep}
		cause.Message += "; the collector will remove the reference, and keep the dependent"
	default:
		if cause.Steps = []Step{keep, discard}; v.Step != owners.Hold {
			cause.Verdict, cause.Reason, cause.Steps = report.Keep, owners.StaleReferences, []Step{keep}
		}
		cause.Message += "; the collector will leave the dependent as it is"
	}
	if namesake != nil {
		if cause.Steps = append([]Step{repoint(namesake)}, cause.Steps...); v.Step == owners.Delete {
			cause.Reason = OwnerRecreated
		}
	}
	if t.manifest != nil && len(cause.Steps) > 0 {
		cause.Steps = cause.Steps[:1]
	}
	return cause
}

// keep removes every reference that gives no ground to keep the object, since a single one that stayed would have it collected.
func (t *Tracer) keep(o *owners.Object, v owners.Verdict) Step {
	var operations []Operation
	for i, link := range slices.Backward(v.Links) {
		if path := fmt.Sprint("/metadata/ownerReferences/", i); link.State != owners.Solid && link.State != owners.Unknown {
			operations = append(operations, Operation{"test", path + "/uid", link.Reference.UID}, Operation{Op: "remove", Path: path})
		}
	}
	step := Step{Do: "To keep it, remove the reference", Command: t.patch(o, operations...), Risk: "nothing will collect it"}
	if count := len(operations) / 2; count > 1 {
		step.Do = fmt.Sprintf("To keep it, remove all %d references that do not keep it", count)
	}
	return step
}

func (t *Tracer) problem(l owners.Link) string {
	owner := fmt.Sprintf("owner %s %s %q", l.Reference.APIVersion, l.Reference.Kind, l.Reference.Name)
	switch {
	case l.Problem() != "":
		return l.Problem()
	case l.Owner != nil:
		return owner + " exists, but that API is not served"
	case t.Reads[l.Address].Namesake != nil:
		return owner + " is gone, and what has its name now has another UID, as after a restore"
	}
	return owner + " is gone"
}
