package why

import (
	"fmt"
	"slices"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Suspect reports whether a reference is, or may turn out to be, dangling or invalid.
func Suspect(l owners.Link) bool { return l.Owner == nil || l.Unserved }

// BadReference gives the worst of an object's references, with what the collector will do about it, or nil.
func (t *Tracer) BadReference(o *owners.Object, v owners.Verdict) *Cause {
	i := slices.IndexFunc(v.Links, Suspect)
	if v.Step == owners.Hold {
		i = slices.IndexFunc(v.Links, func(l owners.Link) bool { return l.Address == v.Cause.Address })
	}
	if i < 0 {
		return nil
	}
	link, path := v.Links[i], fmt.Sprint("/metadata/ownerReferences/", i)
	ref, namesake := link.Reference, t.Reads[link.Address].Namesake
	unchanged := operation{"test", path + "/uid", ref.UID}
	cause := NewCause("owner", ref.Kind+"/"+ref.Name, report.Stuck, report.Reason(v.Reason), t.problem(link))
	keep := Step{Do: "To keep it, remove the reference", Command: t.patch(o, unchanged, operation{Op: "remove", Path: path}), Risk: "nothing will collect it"}
	discard := Step{Do: "If it is not needed, delete it", Command: t.Kubectl("delete", o, "--wait=false"), Risk: "its dependents go with it"}
	repoint := func(owner *owners.Object) Step {
		return Step{
			Do: "Point the reference at " + survey.Name(owner), Risk: "it goes when that owner does",
			Command: t.patch(o, unchanged, operation{"replace", path + "/uid", owner.UID},
				operation{"replace", path + "/apiVersion", owner.Type.GroupVersion().String()}),
		}
	}
	switch {
	case link.State == owners.Unknown:
		cause.Verdict, cause.Reason = report.Unknown, report.Reason(owners.OwnerUnknown)
	case link.State == owners.Solid:
		cause.Verdict, cause.Reason, cause.Steps = report.Keep, report.Reason(owners.OwnerUnserved), []Step{repoint(link.Owner)}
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
			cause.Verdict, cause.Reason, cause.Steps = report.Keep, report.Reason(owners.StaleReferences), []Step{keep}
		}
		cause.Message += "; the collector will leave the dependent as it is"
	}
	if namesake != nil {
		if cause.Steps = append([]Step{repoint(namesake)}, cause.Steps...); v.Step == owners.Delete {
			cause.Reason = OwnerRecreated
		}
	}
	if t.manifest != "" && len(cause.Steps) > 0 {
		cause.Steps = cause.Steps[:1]
	}
	return cause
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
