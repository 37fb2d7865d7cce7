package owners

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/report"
)

// Step is what is to be done with an object.
type Step string

// The steps. Only Delete, Detach and Release change anything.
const (
	Keep    Step = "keep"    // Nothing is to be done.
	Look    Step = "look"    // Find the owners of the Unread links, and judge again.
	Hold    Step = "hold"    // The object may be garbage. It is kept and reported.
	Wait    Step = "wait"    // The object's deletion waits for Blocker.
	Delete  Step = "delete"  // Delete it with Policy.
	Detach  Step = "detach"  // Leave it only the references in Remaining.
	Release Step = "release" // Remove Finalizer.
)

// The reasons, which docs/reasons.md explains.
const (
	OwnersGone         report.Reason = "OwnersGone"
	OwnerWaiting       report.Reason = "OwnerWaiting"
	StaleReferences    report.Reason = "StaleReferences"
	Orphaned           report.Reason = "Orphaned"
	DependentsDetached report.Reason = "DependentsDetached"
	DependentsGone     report.Reason = "DependentsGone"
	CycleBroken        report.Reason = "CycleBroken"
	OwnerUnknown       report.Reason = "OwnerUnknown"
	OwnerUnserved      report.Reason = "OwnerUnserved"
	OwnerReplaced      report.Reason = "OwnerReplaced"
	InvalidNamespace   report.Reason = "OwnerRefInvalidNamespace"
)

// Verdict is the next step for one object, with its grounds.
type Verdict struct {
	Step   Step
	Reason report.Reason
	// Links has an entry for each reference.
	Links []Link
	// Cause is the link behind a Hold.
	Cause Link
	// Blocker is one of the dependents that a Wait is for.
	Blocker   *Object
	Policy    metav1.DeletionPropagation
	Remaining []metav1.OwnerReference
	Finalizer string
}

// Judge applies the rules to what was observed. It looks at current state only, never at a transition.
type Judge struct {
	Graph   *Graph
	Catalog *Catalog
	// Reads are the answers to earlier Look verdicts.
	Reads map[Address]Read
	// CollectUnserved lets a reference to an API that is not served make its dependent garbage.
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
	// The stale references go in the same patch as an orphaning one, or they would make the
	// orphan garbage. For the same reason that patch waits while the only other owners are unknown.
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
func (v Verdict) detach(reason report.Reason, drop func(Link) bool) Verdict {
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

// orphan releases an owner that nothing in the graph refers to. Whoever acts on that must first
// prove that the graph is complete, since a dependent that it lacks would be collected.
func (j Judge) orphan(o *Object, v Verdict) Verdict {
	for dependent := range j.Graph.Dependents(o.UID) {
		v.Step, v.Blocker = Wait, dependent
		return v
	}
	v.Step, v.Reason, v.Finalizer = Release, DependentsDetached, metav1.FinalizerOrphanDependents
	return v
}

func (j Judge) foreground(o *Object, v Verdict) Verdict {
	for dependent := range j.Graph.Dependents(o.UID) {
		if dependent.Blocks(o) {
			v.Blocker = dependent
			break
		}
	}
	switch {
	case v.Blocker == nil:
		v.Reason = DependentsGone
	case j.deadlocked(o):
		v.Reason = CycleBroken
	default:
		v.Step = Wait
		return v
	}
	v.Step, v.Finalizer = Release, metav1.FinalizerDeleteDependents
	return v
}

// deadlocked reports whether all that o waits for, directly or not, waits for o in turn. A ring that
// also waits for something outside it is left until that has gone, and so is an owner above a ring.
func (j Judge) deadlocked(o *Object) bool {
	// A copy that was just read may have owners that the graph's has not.
	if j.Graph.Get(o.UID) == o && !j.Graph.mayBeInRing(o, map[types.UID]bool{}) {
		return false
	}
	below := map[types.UID]bool{o.UID: true}
	for stack := []*Object{o}; len(stack) > 0; {
		owner := pop(&stack)
		for dependent := range j.Graph.Dependents(owner.UID) {
			if below[dependent.UID] || !dependent.Blocks(owner) {
				continue
			}
			if !dependent.Waiting() {
				return false
			}
			below[dependent.UID] = true
			stack = append(stack, dependent)
		}
	}
	delete(below, o.UID)
	for stack := []*Object{o}; len(stack) > 0; {
		dependent := pop(&stack)
		for _, ref := range dependent.Owners {
			if owner := j.Graph.Get(ref.UID); below[ref.UID] && dependent.Blocks(owner) {
				delete(below, ref.UID)
				stack = append(stack, owner)
			}
		}
	}
	return len(below) == 0
}

func pop(stack *[]*Object) *Object {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}

// Incomplete says why a list of every type could still miss a dependent, or is nil. No orphan deletion may end until it is.
func (c *Catalog) Incomplete(ignored Ignored) *Unseen {
	if unseen := c.FailedAPI(ignored); unseen != nil {
		return unseen
	}
	if c.Unconfirmed != nil && !ignored.Has(c.Unconfirmed.Resource) {
		return c.Unconfirmed
	}
	return nil
}

// QuietRetries is how often a failure may be a passing one, and worth no Event.
const QuietRetries = 3

// OrphanCheck is the outcome of listing every type for the dependents of an owner in orphan deletion.
type OrphanCheck struct {
	// Dependent is one that was found.
	Dependent *Object
	Err       error
	// Retries is how many checks have failed before.
	Retries int
}

// Passed reports whether the owner may be released.
func (c OrphanCheck) Passed() bool { return c.Dependent == nil && c.Err == nil }

// Cause is what to report of a check that failed, or nil while that may still pass by itself. The resource is empty if discovery failed.
func (c OrphanCheck) Cause() (resource string, cause error) {
	switch unseen, isUnseen := errors.AsType[*Unseen](c.Err); {
	// A 404 is most often for a CRD that has just been deleted, and a watch is most often just behind.
	case isUnseen && (c.Retries >= QuietRetries || !apierrors.IsNotFound(c.Err)):
		return unseen.Resource.String(), c.Err
	case c.Dependent != nil && c.Retries >= 2*QuietRetries:
		return c.Dependent.Type.String(), fmt.Errorf("%s is a dependent, and the watch of its type has not delivered it", c.Dependent)
	case c.Retries >= QuietRetries:
		return "", c.Err
	}
	return "", nil
}

// State is what a reference amounts to.
type State string

// The states of a reference.
const (
	Solid     State = "solid"     // The owner exists.
	Waiting   State = "waiting"   // The owner is in foreground deletion.
	Orphaning State = "orphaning" // The owner is being deleted without its dependents.
	Dangling  State = "dangling"  // The owner is proven gone, or is in another namespace.
	Invalid   State = "invalid"   // The dependent is cluster-scoped, and the owner's kind is not.
	Replaced  State = "replaced"  // The API is not served, and the name belongs to an object with another UID.
	Unknown   State = "unknown"   // A live read failed.
	Unread    State = "unread"    // Only a live read can tell.
)

// Link is one reference, judged.
type Link struct {
	Reference metav1.OwnerReference
	Address   Address
	State     State
	// Unserved is set if the reference names an API that is not served.
	Unserved bool
	// Elsewhere is set if the UID belongs to an object in another namespace.
	Elsewhere bool
	// Live is set if the state rests on a read that no watch will bring up to date.
	Live bool
	// Owner is nil unless it exists. Namesake comes with Replaced, and Err with Unknown.
	Owner, Namesake *Object
	Err             error
}

// Link judges one of an object's references.
func (j Judge) Link(dependent *Object, ref metav1.OwnerReference) Link {
	a := Address{Kind: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), Namespace: dependent.Namespace, Name: ref.Name, UID: ref.UID}
	served, known := j.Catalog.Serving(a.Kind), j.Graph.Get(ref.UID)
	if served != nil && !served.Namespaced {
		a.Namespace = ""
	}
	link := Link{Reference: ref, Address: a, Unserved: served == nil, Elsewhere: known != nil && !known.mayOwn(dependent)}
	switch {
	case known != nil && known.Orphaning():
		return link.to(known)
	case known != nil && !link.Elsewhere && (link.Unserved || known.isAt(a)):
		return link.to(known)
	case dependent.Namespace == "" && j.namespaced(link, served):
		link.State = Invalid
	case j.provenGone(dependent, link):
		link.State, link.Unserved = Dangling, false
	default:
		return j.read(link)
	}
	return link
}

func (l Link) to(owner *Object) Link {
	l.Owner, l.State = owner, Solid
	if owner.Orphaning() {
		l.State = Orphaning
	} else if owner.Waiting() {
		l.State = Waiting
	}
	return l
}

func (j Judge) namespaced(link Link, served *Type) bool {
	if served != nil {
		return served.Namespaced
	}
	successors := j.Catalog.successors(link.Address.Kind)
	return link.Elsewhere || len(successors) > 0 && !slices.ContainsFunc(successors, func(t *Type) bool { return !t.Namespaced })
}

func (j Judge) provenGone(dependent *Object, link Link) bool {
	p := j.Graph.gone[link.Address.UID]
	if p == nil {
		return false
	}
	// A deleted CRD takes its API with it. What counts is that the API was served when the owner was seen to go.
	if o := p.deleted; o != nil && o.mayOwn(dependent) && o.isAt(link.Address) && slices.Contains(o.Type.Versions, link.Address.Kind.Version) {
		return true
	}
	return slices.Contains(p.absent, link.Address)
}

func (j Judge) read(link Link) Link {
	read, done := j.Reads[link.Address]
	link.Live = true
	switch {
	case !done:
		link.State = Unread
	case read.Owner != nil:
		return link.to(read.Owner)
	case read.Err != nil:
		link.State, link.Err = Unknown, read.Err
	case read.Namesake != nil && link.Unserved:
		link.State, link.Namesake = Replaced, read.Namesake
	default:
		link.State = Dangling
	}
	return link
}

// Problem says what is wrong with a reference, and is empty if nothing is.
func (l Link) Problem() string {
	owner := fmt.Sprintf("owner %s %s %q", l.Reference.APIVersion, l.Reference.Kind, l.Reference.Name)
	switch {
	case l.State == Unknown:
		return fmt.Sprintf("%s may exist, as %v", owner, l.Err)
	case l.State == Invalid:
		return owner + " is of a namespaced kind, which cannot own a cluster-scoped object"
	case l.State == Replaced:
		return fmt.Sprintf("%s names an API that is not served, and %s has that name and another UID", owner, l.Namesake)
	case l.Unserved && l.State == Waiting:
		return owner + " names an API that is not served, and is in foreground deletion"
	case l.Unserved && l.State == Dangling:
		return owner + " names an API that is not served, and was found in no other"
	case l.Elsewhere:
		return fmt.Sprintf("%s is not in namespace %q, and counts as absent", owner, l.Address.Namespace)
	}
	return ""
}
