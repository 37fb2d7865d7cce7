package owners

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Graph holds objects, who refers to whom, and which owners are proven gone. It is not safe for concurrent use.
type Graph struct {
	objects    map[types.UID]*Object
	dependents map[types.UID]map[*Object]struct{}
	gone       map[types.UID]*proof
}

// A proof shows that an owner is gone. UIDs are not reused, so it holds for ever.
type proof struct {
	deleted *Object
	absent  []Address
	aged    bool
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{objects: map[types.UID]*Object{}, dependents: map[types.UID]map[*Object]struct{}{}, gone: map[types.UID]*proof{}}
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
	g.shareOwners(o)
	g.Forget(o.UID)
	g.objects[o.UID] = o
	for _, ref := range o.Owners {
		if g.dependents[ref.UID] == nil {
			g.dependents[ref.UID] = map[*Object]struct{}{}
		}
		g.dependents[ref.UID][o] = struct{}{}
	}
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
