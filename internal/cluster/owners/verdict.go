package owners

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Reason is a stable code for a verdict.
type Reason string

// The reasons, which docs/reasons.md explains.
const (
	OwnersGone         Reason = "OwnersGone"
	OwnerWaiting       Reason = "OwnerWaiting"
	StaleReferences    Reason = "StaleReferences"
	Orphaned           Reason = "Orphaned"
	DependentsDetached Reason = "DependentsDetached"
	DependentsGone     Reason = "DependentsGone"
	CycleBroken        Reason = "CycleBroken"
	OwnerUnknown       Reason = "OwnerUnknown"
	OwnerUnserved      Reason = "OwnerUnserved"
	OwnerReplaced      Reason = "OwnerReplaced"
	InvalidNamespace   Reason = "OwnerRefInvalidNamespace"
)

// Verdict is the next step for one object, with its grounds.
type Verdict struct {
	Step   Step
	Reason Reason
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
