// Package view reads a cluster into the collector's graph, for the commands that explain it. It reads only through
// Cluster, and never writes. What it cannot read is remembered as unseen, and the rest goes on.
package view

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const remedyDiscovery = "swab scan names the APIService and its backend"

// View is what one command has read so far. Its methods are for one goroutine.
type View struct {
	owners.Judge
	Shell
	Cluster Cluster
	Now     time.Time
	// ForbiddenRemedy is the advice for what the user may not read, which depends on the command.
	ForbiddenRemedy string
	// Visit, if it is set, sees the metadata of each object that is read, one at a time. It must not keep that.
	Visit func(*owners.Type, *metav1.ObjectMeta)

	// loaded has the namespaces of which every type was asked for.
	loaded map[string]bool
	// claimUsers is by namespace, and then by claim.
	claimUsers map[string]map[string][]*owners.Object
	podReads   map[string]int
	listedPods map[types.UID]*corev1.Pod
	// mu guards what the view's own workers write.
	mu        sync.Mutex
	listed    map[scope]error
	byType    map[*owners.Type][]types.UID
	createdAt map[types.UID]int64
	details   map[types.UID]Detail
	// listedDetails spares a live read for each of many terminating objects.
	listedDetails map[types.UID]Detail
	unseen        map[string]report.Unseen
}

// New gives a view that has read no object yet.
func New(cluster Cluster, catalog *owners.Catalog, shell Shell) *View {
	return &View{
		Judge: owners.Judge{Graph: owners.NewGraph(), Catalog: catalog, Reads: map[owners.Address]owners.Read{}}, Shell: shell, Cluster: cluster, Now: time.Now(),
		loaded: map[string]bool{}, listed: map[scope]error{}, byType: map[*owners.Type][]types.UID{}, createdAt: map[types.UID]int64{},
		details: map[types.UID]Detail{}, unseen: map[string]report.Unseen{}, claimUsers: map[string]map[string][]*owners.Object{},
		podReads: map[string]int{}, listedPods: map[types.UID]*corev1.Pod{}, listedDetails: map[types.UID]Detail{}, ForbiddenRemedy: "ask for get and list on it",
	}
}

// Type gives nil for a resource that is not served.
func (v *View) Type(resource schema.GroupResource) *owners.Type {
	for _, t := range v.Catalog.Types {
		if t.GroupResource() == resource {
			return t
		}
	}
	return nil
}

// ClusterType is for a built-in type without namespaces, whose objects can be read although the discovery of its group has failed.
func (v *View) ClusterType(resource schema.GroupResource, kind string) *owners.Type {
	return cmp.Or(v.Type(resource), &owners.Type{GroupVersionResource: resource.WithVersion("v1"), Kind: kind, Versions: []string{"v1"}})
}

// CheckRead reports whether a read succeeded. Any failure but "not found" makes its source unseen.
func (v *View) CheckRead(source string, err error) bool {
	if err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, ErrAbsent) {
		v.addUnseen(source, err)
	}
	return err == nil
}

func (v *View) addUnseen(source string, err error) {
	unseen := report.Unseen{Source: source, Error: err.Error()}
	if apierrors.IsForbidden(err) {
		unseen.Remedy = v.ForbiddenRemedy
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unseen[source] = cmp.Or(v.unseen[source], unseen)
}

func (v *View) addFailedAPIs() {
	for api, err := range v.Catalog.Failed {
		v.unseen[api.String()] = report.Unseen{Source: api.String(), Error: fmt.Sprint("discovery failed: ", err), Remedy: remedyDiscovery}
	}
}

// Unseen lists what was needed and could not be read.
func (v *View) Unseen() []report.Unseen {
	return slices.SortedFunc(maps.Values(v.unseen), func(a, b report.Unseen) int { return cmp.Compare(a.Source, b.Source) })
}

// SkipForbidden takes what the user may not read out of Unseen, and gives its names.
func (v *View) SkipForbidden() (sources []string) {
	for _, unseen := range v.Unseen() {
		if unseen.Remedy == v.ForbiddenRemedy {
			delete(v.unseen, unseen.Source)
			sources = append(sources, unseen.Source)
		}
	}
	return sources
}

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

// collected gives the types that the collector looks at: in one namespace, or for "" in the whole cluster.
func (v *View) collected(namespace string) []*owners.Type {
	return slices.DeleteFunc(slices.Clone(v.Catalog.Types), func(t *owners.Type) bool {
		return !owners.Ignored(nil).Collects(t) || namespace != "" && !t.Namespaced
	})
}

// unwatchable gives the types that the collector passes over, and that a namespace must be emptied of all the same.
func (v *View) unwatchable() []*owners.Type {
	return slices.DeleteFunc(slices.Clone(v.Catalog.Types), func(t *owners.Type) bool { return !t.Namespaced || !t.Can("list", "delete") || t.Can("watch") })
}

// Load reads the metadata of every collected type, once.
func (v *View) Load(ctx context.Context, namespace string) { v.LoadWithPods(ctx, namespace, nil) }

// LoadWithPods is Load, but reads the full pods and shows each to visit, which must not keep it.
func (v *View) LoadWithPods(ctx context.Context, namespace string, visit func(*corev1.Pod)) {
	if v.loaded[namespace] {
		return
	}
	v.loaded[namespace] = true
	v.addFailedAPIs()
	inParallel(v.collected(namespace), func(t *owners.Type) { _ = v.list(ctx, scope{t, namespace}, visit) })
}

// List puts the objects of one type in the graph, once.
func (v *View) List(ctx context.Context, t *owners.Type, namespace string) error {
	return v.list(ctx, scope{t, namespace}, nil)
}

// Incomplete reports whether an object in a namespace, or for "" anywhere, could be missing from the graph.
func (v *View) Incomplete(ctx context.Context, namespace string) bool {
	return v.Catalog.FailedAPI(nil) != nil ||
		slices.ContainsFunc(v.collected(namespace), func(t *owners.Type) bool { return v.List(ctx, t, namespace) != nil })
}

// LoadType gives the objects of one type in order. After an error it may still give some.
func (v *View) LoadType(ctx context.Context, resource schema.GroupResource, namespace string) (objects []*owners.Object, err error) {
	t := v.Type(resource)
	if t == nil {
		return nil, nil
	}
	err = v.List(ctx, t, namespace)
	for _, uid := range v.byType[t] {
		if o := v.Graph.Get(uid); o != nil && o.Type == t && (namespace == "" || o.Namespace == namespace) {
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
	put := func(meta *metav1.ObjectMeta) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.put(s.Type, meta)
	}
	if visit != nil && s.GroupResource() == Pods {
		err = v.eachPod(ctx, s.namespace, func(pod *corev1.Pod) { visit(pod); put(&pod.ObjectMeta) })
	} else {
		err = v.Cluster.List(ctx, s.Type, s.namespace, put)
	}
	if err != nil {
		v.addUnseen(s.String(), err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listed[s] = err
	return err
}

func (v *View) put(t *owners.Type, meta *metav1.ObjectMeta) *owners.Object {
	o, known := owners.ObjectOf(t, meta), v.Graph.Get(meta.UID)
	if known != nil && known.Type != t && compareTypes(known.Type, t) < 0 {
		return known
	}
	if known == nil || known.Type != t {
		v.byType[t] = append(v.byType[t], o.UID)
	}
	if v.Graph.Put(o); o.Terminating() {
		v.listedDetails[o.UID] = detailOf(meta)
	}
	if v.Visit != nil {
		v.Visit(t, meta)
	}
	if len(o.Owners) > 0 {
		v.createdAt[o.UID] = meta.CreationTimestamp.Unix()
	}
	return o
}

// compareTypes puts Kubernetes' own first. Of two types that serve one object, as OpenShift's Project serves a Namespace, the first counts.
func compareTypes(a, b *owners.Type) int {
	addOn := func(t *owners.Type) int {
		if strings.Contains(t.Group, ".") && !strings.HasSuffix(t.Group, ".k8s.io") {
			return 1
		}
		return 0
	}
	return cmp.Or(addOn(a)-addOn(b), cmp.Compare(a.String(), b.String()))
}

// CreatedAt gives the time at which a dependent was created.
func (v *View) CreatedAt(dependent *owners.Object) time.Time {
	return time.Unix(v.createdAt[dependent.UID], 0)
}

// Dependents gives, in order, the objects that refer to an owner.
func (v *View) Dependents(owner *owners.Object) []*owners.Object {
	return Sorted(slices.Collect(v.Graph.Dependents(owner.UID)))
}

// ContentTypes gives the types that go with a namespace or a CRD, and where they are. Other objects hold none.
func (v *View) ContentTypes(o *owners.Object) (held []*owners.Type, namespace string) {
	switch o.Type.GroupResource() {
	case Namespaces:
		return append(v.collected(o.Name), v.unwatchable()...), o.Name
	case Definitions:
		if t := v.Type(schema.ParseGroupResource(o.Name)); t != nil {
			return []*owners.Type{t}, ""
		}
	}
	return nil, ""
}

// Contents gives what is in a namespace, or the instances of a CRD.
func (v *View) Contents(ctx context.Context, o *owners.Object) (contents []*owners.Object) {
	held, namespace := v.ContentTypes(o)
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

// Detail is what a live read adds to the graph's copy of an object.
type Detail struct {
	Labels map[string]string
	// FinalizerManagers has the field manager of each finalizer, and OwnerManager is that of the owner references.
	FinalizerManagers map[string]string
	OwnerManager      string
	// Err is why the read failed.
	Err error
}

// Get reads an object live and puts it in the graph. It gives nil if there is none.
func (v *View) Get(ctx context.Context, t *owners.Type, namespace, name string) (*owners.Object, error) {
	meta, err := v.Cluster.Get(ctx, t, namespace, name)
	if meta == nil {
		return nil, err
	}
	if t.Kind == "Project" && !t.Namespaced {
		if namespace, _ := v.Get(ctx, v.Type(Namespaces), "", name); namespace != nil && namespace.UID == meta.UID {
			return namespace, nil
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.details[meta.UID] = detailOf(meta)
	return v.put(t, meta), nil
}

// Refresh reads objects live, once each. The graph takes the answers, and forgets what has gone.
func (v *View) Refresh(ctx context.Context, objects ...*owners.Object) {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *owners.Object) bool { _, done := v.details[o.UID]; return done })
	inParallel(objects, func(o *owners.Object) {
		live, err := v.Get(ctx, o.Type, o.Namespace, o.Name)
		if err != nil {
			v.addUnseen(o.Type.String(), err)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		if live == nil || live.UID != o.UID {
			if v.details[o.UID] = (Detail{Err: err}); err == nil {
				v.Graph.Forget(o.UID)
			}
		}
	})
}

// Detail refreshes an object, unless a list has shown it terminating. It is empty if the object has gone.
func (v *View) Detail(ctx context.Context, o *owners.Object) Detail {
	if _, refreshed := v.details[o.UID]; !refreshed && v.listedDetails[o.UID].FinalizerManagers != nil {
		return v.listedDetails[o.UID]
	}
	v.Refresh(ctx, o)
	return v.details[o.UID]
}

func detailOf(meta *metav1.ObjectMeta) Detail {
	d := Detail{Labels: meta.Labels, FinalizerManagers: map[string]string{}}
	for _, entry := range meta.ManagedFields {
		var fields struct {
			Metadata struct {
				Finalizers map[string]struct{} `json:"f:finalizers"`
				Owners     map[string]struct{} `json:"f:ownerReferences"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for key := range fields.Metadata.Finalizers {
			var finalizer string
			if json.Unmarshal([]byte(strings.TrimPrefix(key, "v:")), &finalizer) == nil {
				d.FinalizerManagers[finalizer] = entry.Manager
			}
		}
		if len(fields.Metadata.Owners) > 0 {
			d.OwnerManager = entry.Manager
		}
	}
	return d
}

// ReadOwners makes the live reads that the judge needs for these objects' references.
func (v *View) ReadOwners(ctx context.Context, objects ...*owners.Object) {
	unread := map[owners.Address]bool{}
	for _, o := range objects {
		for _, ref := range o.Owners {
			if link := v.Link(o, ref); link.State == owners.Unread {
				unread[link.Address] = true
			}
		}
	}
	inParallel(slices.Collect(maps.Keys(unread)), func(a owners.Address) {
		read := v.Catalog.Find(a, func(t *owners.Type) (*metav1.ObjectMeta, error) { return v.Cluster.Get(ctx, t, a.Namespace, a.Name) })
		if unseen, ok := errors.AsType[*owners.Unseen](read.Err); ok {
			v.addUnseen(unseen.Resource.String(), unseen.Err)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.Reads[a] = read
	})
}

// LiveVerdict gives the collector's verdict, with every reference looked up.
func (v *View) LiveVerdict(ctx context.Context, o *owners.Object) owners.Verdict {
	v.ReadOwners(ctx, o)
	return v.Verdict(o)
}
