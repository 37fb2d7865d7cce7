// Package tree shows an object's owners and dependents, and what deleting it would do to them.
package tree

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Node is one object. The document is flat, since a nested one could be too deep to parse.
type Node struct {
	UID       types.UID `json:"uid"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	// Place is "root", "owner" or "dependent".
	Place       string   `json:"place"`
	Terminating bool     `json:"terminating,omitempty"`
	Finalizers  []string `json:"finalizers,omitempty"`
	Owners      []Edge   `json:"owners,omitempty"`
	// In is the namespace or CRD that takes the object with it.
	In      types.UID `json:"in,omitempty"`
	Outcome Outcome   `json:"fate,omitempty"`
	Note    string    `json:"note,omitempty"`

	object *owners.Object
	// below has each dependent once, under the first parent that led to it.
	below []*Node
}

// Edge is an owner reference, as the collector judges it.
type Edge struct {
	UID    types.UID    `json:"uid"`
	Kind   string       `json:"kind"`
	Name   string       `json:"name"`
	State  owners.State `json:"state"`
	Blocks bool         `json:"blocks,omitempty"`
}

// Tree has the root first, then what is below it, then what is above.
type Tree struct {
	Nodes []*Node
	// Findings are what a previewed delete would be blocked by, and the claims that it would take.
	Findings []report.Finding

	byUID map[types.UID]*Node
}

// Build previews a delete too, unless the policy is empty.
func Build(ctx context.Context, v *view.View, root *owners.Object, policy metav1.DeletionPropagation) *Tree {
	v.Load(ctx, root.Namespace)
	t := &Tree{byUID: map[types.UID]*Node{}}
	t.add(ctx, v, root, "root")
	for i := 0; i < len(t.Nodes); i++ {
		parent := t.Nodes[i]
		contents := v.Contents(ctx, parent.object)
		below := slices.Concat(v.Dependents(parent.object), contents)
		v.ReadOwners(ctx, below...)
		for _, o := range below {
			if t.byUID[o.UID] == nil {
				parent.below = append(parent.below, t.add(ctx, v, o, "dependent"))
			}
		}
		for _, o := range contents {
			t.byUID[o.UID].In = parent.UID
		}
	}
	if policy != "" {
		t.preview(ctx, v, policy)
	}
	for above := []*owners.Object{root}; len(above) > 0; above = above[1:] {
		for _, link := range v.LiveVerdict(ctx, above[0]).Links {
			if link.Owner != nil && t.byUID[link.Owner.UID] == nil {
				above = append(above, t.add(ctx, v, link.Owner, "owner").object)
			}
		}
	}
	return t
}

func (t *Tree) add(ctx context.Context, v *view.View, o *owners.Object, place string) *Node {
	n := &Node{UID: o.UID, Kind: view.Kind(o.Type), Namespace: o.Namespace, Name: o.Name, Place: place, Terminating: o.Terminating(), Finalizers: o.Finalizers, object: o}
	v.ReadOwners(ctx, o)
	for _, ref := range o.Owners {
		n.Owners = append(n.Owners, Edge{ref.UID, strings.ToLower(ref.Kind), ref.Name, v.Link(o, ref).State, ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion})
	}
	t.Nodes, t.byUID[o.UID] = append(t.Nodes, n), n
	return n
}
