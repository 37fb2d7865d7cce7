// Package owners holds the graph of owner references and the rules that judge it. A Judge is a pure
// function of what package metaclient has read. Nothing here talks to a server.
package owners

import (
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
