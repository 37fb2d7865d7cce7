package owners

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Judge applies the rules to what was observed. It looks at current state only, never at a transition.
type Judge struct {
	Graph   *Graph
	Catalog *Catalog
	// Reads are the answers to earlier Look verdicts.
	Reads map[Address]Read
	// CollectUnserved lets a reference to an API that is not served condemn its dependent.
	CollectUnserved bool
}

// Verdict says what is next for an object, which may be newer than the graph's copy. A step only ever changes that object.
func (j Judge) Verdict(o *Object) Verdict {
	v := Verdict{Step: Keep, Links: make([]Link, len(o.Owners))}
	for i, ref := range o.Owners {
		v.Links[i] = j.Link(o, ref)
	}
	switch {
	case o.Terminating() && v.has(Orphaning):
		return v.detach(Orphaned, func(l Link) bool { return l.State == Orphaning })
	case o.Orphaning():
		return j.orphan(o, v)
	case o.Waiting():
		return j.foreground(o, v)
	case o.Terminating() || len(o.Owners) == 0:
		return v
	case v.has(Unread):
		v.Step = Look
		return v
	}
	return j.dependent(o, v)
}

func (j Judge) dependent(o *Object, v Verdict) Verdict {
	switch {
	// The stale references go in the same patch as an orphaning one, or they would condemn the
	// orphan. For the same reason that patch waits while the only other owners are unknown.
	case v.has(Orphaning) && (v.has(Solid) || !v.has(Unknown)):
		return v.detach(Orphaned, func(l Link) bool { return l.State == Orphaning || j.stale(l) })
	case v.has(Solid):
		return v.detach(StaleReferences, func(l Link) bool { return l.State == Waiting || j.stale(l) })
	case v.has(Unknown):
		return v.hold(v.Links[v.index(Unknown)])
	}
	if i := slices.IndexFunc(v.Links, func(l Link) bool { return !j.stale(l) }); i >= 0 {
		// The object stays for good, so no owner should wait for it.
		if freed := v.detach(StaleReferences, func(l Link) bool { return l.State == Waiting && !l.Unserved }); freed.Step == Detach {
			return freed
		}
		return v.hold(v.Links[i])
	}
	v.Step, v.Reason, v.Policy = Delete, OwnersGone, metav1.DeletePropagationBackground
	if v.has(Waiting) {
		v.Reason = OwnerWaiting
	}
	switch {
	case v.has(Waiting) && len(j.Graph.dependents[o.UID]) > 0, slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents):
		v.Policy = metav1.DeletePropagationForeground
	case slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents):
		v.Policy = metav1.DeletePropagationOrphan
	}
	return v
}

// stale reports whether a reference gives no ground to keep its dependent.
func (j Judge) stale(l Link) bool {
	return (l.State == Dangling || l.State == Waiting) && (!l.Unserved || j.CollectUnserved)
}

func (v Verdict) index(state State) int {
	return slices.IndexFunc(v.Links, func(l Link) bool { return l.State == state })
}

func (v Verdict) has(state State) bool { return v.index(state) >= 0 }

// detach changes nothing if no link is to be dropped.
func (v Verdict) detach(reason Reason, drop func(Link) bool) Verdict {
	if !slices.ContainsFunc(v.Links, drop) {
		return v
	}
	v.Step, v.Reason = Detach, reason
	for _, l := range v.Links {
		if !drop(l) {
			v.Remaining = append(v.Remaining, l.Reference)
		}
	}
	return v
}

func (v Verdict) hold(cause Link) Verdict {
	v.Step, v.Cause = Hold, cause
	switch cause.State {
	case Unknown:
		v.Reason = OwnerUnknown
	case Invalid:
		v.Reason = InvalidNamespace
	case Replaced:
		v.Reason = OwnerReplaced
	default:
		v.Reason = OwnerUnserved
	}
	return v
}
