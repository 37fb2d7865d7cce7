// Package owners holds the graph of owner references and the rules that judge it. A Judge is a pure
// function of what package metaclient has read. Nothing here talks to a server.
package owners

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Object is the little that the rules need of an API object. It is never changed, only replaced.
type Object struct {
	Type                             *Type
	UID                              types.UID
	Namespace, Name, ResourceVersion string
	Owners                           []metav1.OwnerReference
	Finalizers                       []string
	// DeletedAt is the deletion timestamp, and nil unless the object is terminating.
	DeletedAt *metav1.Time
}

// ObjectOf keeps no label, annotation or managed field, which are most of an object's metadata.
func ObjectOf(t *Type, meta *metav1.ObjectMeta) *Object {
	return &Object{
		Type: t, UID: meta.UID, Namespace: unique.Make(meta.Namespace).Value(), Name: meta.Name, ResourceVersion: meta.ResourceVersion,
		Owners: meta.OwnerReferences, Finalizers: meta.Finalizers, DeletedAt: meta.DeletionTimestamp,
	}
}

// Terminating reports whether the object's deletion has begun.
func (o *Object) Terminating() bool { return o.DeletedAt != nil }

// Orphaning reports whether the object waits for its dependents to be detached.
func (o *Object) Orphaning() bool {
	return o.Terminating() && slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents)
}

// Waiting reports whether the object waits for its dependents to be deleted.
func (o *Object) Waiting() bool {
	return o.Terminating() && !o.Orphaning() && slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents)
}

// Blocks reports whether a foreground deletion of owner must wait for this object.
func (o *Object) Blocks(owner *Object) bool {
	return owner.mayOwn(o) && slices.ContainsFunc(o.Owners, func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.UID && ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
	})
}

// String gives the type and the name, as in "deployments.apps shop/web".
func (o *Object) String() string {
	return o.Type.String() + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// mayOwn is the namespace rule.
func (o *Object) mayOwn(dependent *Object) bool {
	return o.Namespace == "" || o.Namespace == dependent.Namespace
}

func (o *Object) isAt(a Address) bool {
	return o.Name == a.Name && o.Type.Group == a.Kind.Group && strings.EqualFold(o.Type.Kind, a.Kind.Kind)
}

// Address is where a reference says that its owner is.
type Address struct {
	Kind schema.GroupVersionKind
	// Namespace is the dependent's, or empty if the kind is known to have none.
	Namespace, Name string
	UID             types.UID
}

// Graph holds objects, who refers to whom, and which owners are proven gone. It is not safe for concurrent use.
type Graph struct {
	objects    map[types.UID]*Object
	dependents map[types.UID]map[*Object]struct{}
	gone       map[types.UID]*proof
	// ringFree remembers the objects that are known not to own themselves, directly or not.
	ringFree map[types.UID]bool
}

// A proof shows that an owner is gone. UIDs are not reused, so it holds for ever.
type proof struct {
	deleted *Object
	absent  []Address
	aged    bool
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{objects: map[types.UID]*Object{}, dependents: map[types.UID]map[*Object]struct{}{}, gone: map[types.UID]*proof{}, ringFree: map[types.UID]bool{}}
}

// Len is the number of objects.
func (g *Graph) Len() int { return len(g.objects) }

// Get returns nil for an object that the graph does not hold.
func (g *Graph) Get(uid types.UID) *Object { return g.objects[uid] }

// Objects yields every object, in no order.
func (g *Graph) Objects() iter.Seq[*Object] { return maps.Values(g.objects) }

// Dependents yields the objects that refer to a UID, in no order, whether or not the reference is valid.
func (g *Graph) Dependents(owner types.UID) iter.Seq[*Object] {
	return maps.Keys(g.dependents[owner])
}

// Put adds an object, or replaces the one with its UID. The graph owns it from then on.
func (g *Graph) Put(o *Object) {
	old := g.objects[o.UID]
	g.shareOwners(o)
	g.Forget(o.UID)
	g.objects[o.UID] = o
	for _, ref := range o.Owners {
		if g.dependents[ref.UID] == nil {
			g.dependents[ref.UID] = map[*Object]struct{}{}
		}
		g.dependents[ref.UID][o] = struct{}{}
	}
	// Only a new reference from an object that has dependents can close a ring.
	sameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }
	if len(g.ringFree) > 0 && len(o.Owners) > 0 && g.dependents[o.UID] != nil && (old == nil || !slices.EqualFunc(old.Owners, o.Owners, sameOwner)) {
		clear(g.ringFree)
	}
}

// mayBeInRing is false only for an object that is in no ring. It keeps each link of a long chain from walking the rest.
func (g *Graph) mayBeInRing(o *Object, onPath map[types.UID]bool) bool {
	if o == nil || g.ringFree[o.UID] {
		return false
	}
	if onPath[o.UID] {
		return true
	}
	onPath[o.UID] = true
	if slices.ContainsFunc(o.Owners, func(ref metav1.OwnerReference) bool { return g.mayBeInRing(g.objects[ref.UID], onPath) }) {
		return true
	}
	g.ringFree[o.UID] = true
	return false
}

// shareOwners lets siblings use one list of references, which would otherwise be half of their size.
func (g *Graph) shareOwners(o *Object) {
	if len(o.Owners) == 0 {
		return
	}
	for sibling := range g.dependents[o.Owners[0].UID] {
		if reflect.DeepEqual(sibling.Owners, o.Owners) {
			o.Owners = sibling.Owners
		}
		return
	}
}

// Forget drops an object without claiming that it is gone.
func (g *Graph) Forget(uid types.UID) {
	o := g.objects[uid]
	if o == nil {
		return
	}
	delete(g.objects, uid)
	delete(g.ringFree, uid)
	for _, ref := range o.Owners {
		delete(g.dependents[ref.UID], o)
		if len(g.dependents[ref.UID]) == 0 {
			delete(g.dependents, ref.UID)
		}
	}
}

// Deleted drops an object whose deletion was observed.
func (g *Graph) Deleted(o *Object) {
	g.Forget(o.UID)
	g.proofOf(o.UID).deleted = &Object{Type: o.Type, UID: o.UID, Namespace: o.Namespace, Name: o.Name}
}

// Absent records that a live read of a served API found no such owner.
func (g *Graph) Absent(a Address) {
	if p := g.proofOf(a.UID); !slices.Contains(p.absent, a) {
		p.absent = append(p.absent, a)
	}
}

func (g *Graph) proofOf(uid types.UID) *proof {
	if g.gone[uid] == nil {
		g.gone[uid] = &proof{}
	}
	return g.gone[uid]
}

// Prune drops the proofs that nothing refers to. Each survives one call, for dependents whose watch is behind.
func (g *Graph) Prune() {
	for uid, p := range g.gone {
		if p.aged && g.dependents[uid] == nil {
			delete(g.gone, uid)
		}
		p.aged = true
	}
}
