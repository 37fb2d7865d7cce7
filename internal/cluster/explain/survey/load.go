package survey

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// workers is how many requests are under way at once.
const workers = 16

// A scope is a type in one namespace, or in all.
type scope struct {
	*owners.Type
	namespace string
}

func inParallel[T any](items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { do(item); return nil })
	}
	_ = group.Wait()
}

// Collected gives the types that the collector looks at: in one namespace, or for "" in the whole cluster.
func (v *View) Collected(namespace string) []*owners.Type {
	return slices.DeleteFunc(slices.Clone(v.Catalog.Types), func(t *owners.Type) bool {
		return !owners.Ignored(nil).Collects(t) || namespace != "" && !t.Namespaced
	})
}

// Load reads the metadata of every collected type, once.
func (v *View) Load(ctx context.Context, namespace string) { v.LoadWithPods(ctx, namespace, nil) }

// LoadWithPods is Load, but reads pods whole and shows each to visit, which must not keep it.
func (v *View) LoadWithPods(ctx context.Context, namespace string, visit func(*corev1.Pod)) {
	if v.loaded[namespace] {
		return
	}
	v.loaded[namespace] = true
	v.missFailedAPIs()
	inParallel(v.Collected(namespace), func(t *owners.Type) { _ = v.list(ctx, scope{t, namespace}, visit) })
}

// List puts the objects of one type in the graph, once.
func (v *View) List(ctx context.Context, t *owners.Type, namespace string) error {
	return v.list(ctx, scope{t, namespace}, nil)
}

// Blind reports whether an object in a namespace, or for "" anywhere, could be out of sight.
func (v *View) Blind(ctx context.Context, namespace string) bool {
	return v.Catalog.FailedAPI(nil) != nil ||
		slices.ContainsFunc(v.Collected(namespace), func(t *owners.Type) bool { return v.List(ctx, t, namespace) != nil })
}

// LoadType gives the objects of one type in order. After an error it may still give some.
func (v *View) LoadType(ctx context.Context, resource schema.GroupResource, namespace string) (objects []*owners.Object, err error) {
	t := v.Type(resource)
	if t == nil {
		return nil, nil
	}
	err = v.List(ctx, t, namespace)
	for _, uid := range v.byType[t] {
		if o := v.Graph.Get(uid); o != nil && (namespace == "" || o.Namespace == namespace) {
			objects = append(objects, o)
		}
	}
	return Sorted(objects), err
}

func (v *View) list(ctx context.Context, s scope, visit func(*corev1.Pod)) error {
	v.mu.Lock()
	everywhereErr, everywhere := v.listed[scope{Type: s.Type}]
	err, done := v.listed[s]
	v.mu.Unlock()
	if done || everywhere && everywhereErr == nil {
		return err
	}
	if visit != nil && s.GroupResource() == Pods {
		err = v.EachPod(ctx, s.namespace, func(pod *corev1.Pod) {
			visit(pod)
			v.mu.Lock()
			defer v.mu.Unlock()
			v.put(s.Type, &pod.ObjectMeta)
		})
	} else {
		err = v.reader.List(ctx, s.Type, s.namespace, func(meta *metav1.ObjectMeta) {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.put(s.Type, meta)
		})
	}
	if err != nil {
		v.miss(s.String(), err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listed[s] = err
	return err
}

func (v *View) put(t *owners.Type, meta *metav1.ObjectMeta) *owners.Object {
	o := owners.ObjectOf(t, meta)
	if v.Graph.Get(o.UID) == nil {
		v.byType[t] = append(v.byType[t], o.UID)
	}
	v.Graph.Put(o)
	if len(o.Owners) > 0 {
		v.born[o.UID] = meta.CreationTimestamp.Unix()
	}
	return o
}

// Born gives the time at which a dependent was created.
func (v *View) Born(dependent *owners.Object) time.Time { return time.Unix(v.born[dependent.UID], 0) }

// Dependents gives, in order, the objects that refer to an owner.
func (v *View) Dependents(owner *owners.Object) []*owners.Object {
	return Sorted(slices.Collect(v.Graph.Dependents(owner.UID)))
}

// Holds gives the types that go with a namespace or a CRD, and where they are. Other objects hold none.
func (v *View) Holds(o *owners.Object) (held []*owners.Type, namespace string) {
	switch o.Type.GroupResource() {
	case Namespaces:
		return v.Collected(o.Name), o.Name
	case Definitions:
		if t := v.Type(schema.ParseGroupResource(o.Name)); t != nil {
			return []*owners.Type{t}, ""
		}
	}
	return nil, ""
}

// Contents gives what is in a namespace, or the instances of a CRD.
func (v *View) Contents(ctx context.Context, o *owners.Object) (contents []*owners.Object) {
	held, namespace := v.Holds(o)
	if namespace != "" {
		v.Load(ctx, namespace)
	}
	for _, t := range held {
		objects, _ := v.LoadType(ctx, t.GroupResource(), namespace)
		contents = append(contents, objects...)
	}
	return contents
}

// Sorted puts objects in order of type, namespace and name.
func Sorted(objects []*owners.Object) []*owners.Object {
	slices.SortFunc(objects, func(a, b *owners.Object) int {
		return cmp.Or(cmp.Compare(a.Type.Resource, b.Type.Resource), cmp.Compare(a.Type.Group, b.Type.Group),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return objects
}
