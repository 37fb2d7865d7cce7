package owners

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
