package owners

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// Type is a resource at the version in which it is read.
type Type struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Versions are all that are served.
	Versions []string
	Verbs    []string
}

// String gives the name that kubectl takes, as in "deployments.apps".
func (t *Type) String() string { return t.GroupResource().String() }

// Can reports whether the type supports all the verbs.
func (t *Type) Can(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(t.Verbs, verb) })
}

// Ignored are resources to leave alone. The resource "*" stands for a whole group.
type Ignored []schema.GroupResource

// Has reports whether the resource is ignored.
func (i Ignored) Has(resource schema.GroupResource) bool {
	return slices.Contains(i, resource) || slices.Contains(i, schema.GroupResource{Group: resource.Group, Resource: "*"})
}

// Collects reports whether the collector watches and changes objects of a type.
func (i Ignored) Collects(t *Type) bool {
	isEvent := t.Resource == "events" && (t.Group == "" || t.Group == "events.k8s.io")
	return t.Can("list", "watch", "delete") && !isEvent && !i.Has(t.GroupResource())
}

// Unseen is a type or an API that could not be read.
type Unseen struct {
	// Resource is "*" when discovery of the group failed.
	Resource schema.GroupResource
	Err      error
}

func (u *Unseen) Error() string { return fmt.Sprintf("%s cannot be read: %v", u.Resource, u.Err) }
func (u *Unseen) Unwrap() error { return u.Err }

// Catalog is what the API server serves at one moment. It is never changed, only replaced.
type Catalog struct {
	// Types has each resource once, sorted by name. An API in Failed keeps the types that it was last seen with.
	Types []*Type
	// Failed are the APIs whose discovery failed.
	Failed map[schema.GroupVersion]error
	// Unconfirmed is set if the CRDs or APIServices could not be listed. A young type may then be missing.
	Unconfirmed *Unseen

	byKind map[string][]*Type
	// listed is what each API held when it last answered.
	listed map[schema.GroupVersion][]Type
}

// NewCatalog indexes types, each of which must be a different resource.
func NewCatalog(types []*Type, failed map[schema.GroupVersion]error) *Catalog {
	byName := func(a, b *Type) int { return cmp.Compare(a.String(), b.String()) }
	c := &Catalog{Types: slices.SortedFunc(slices.Values(types), byName), Failed: failed, byKind: map[string][]*Type{}}
	for _, t := range c.Types {
		kind := strings.ToLower(t.Kind)
		c.byKind[kind] = append(c.byKind[kind], t)
	}
	return c
}

// Serving returns the type that serves exactly this group, version and kind, or nil.
func (c *Catalog) Serving(kind schema.GroupVersionKind) *Type {
	for _, t := range c.byKind[strings.ToLower(kind.Kind)] {
		if t.Group == kind.Group && slices.Contains(t.Versions, kind.Version) {
			return t
		}
	}
	return nil
}

// successors are where the objects of a kind may live once its version is no longer served: in
// its group, or else in any other, as Deployments moved from extensions to apps.
func (c *Catalog) successors(kind schema.GroupVersionKind) []*Type {
	all := c.byKind[strings.ToLower(kind.Kind)]
	if i := slices.IndexFunc(all, func(t *Type) bool { return t.Group == kind.Group }); i >= 0 {
		return all[i : i+1]
	}
	return all
}

// These are read-only by definition, and the APIs that are most often down.
var metricsGroups = []string{"metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"}

// FailedAPI returns a failed API that may hold collectable objects, or nil if there is none.
func (c *Catalog) FailedAPI(ignored Ignored) *Unseen {
	for _, api := range slices.SortedFunc(maps.Keys(c.Failed), compareAPIs) {
		group := schema.GroupResource{Group: api.Group, Resource: "*"}
		last, seen := c.listed[api]
		mayHold := slices.ContainsFunc(last, func(t Type) bool { return ignored.Collects(&t) }) ||
			!seen && !slices.Contains(metricsGroups, api.Group)
		if mayHold && !ignored.Has(group) {
			return &Unseen{Resource: group, Err: fmt.Errorf("discovery of %s failed: %w", api, c.Failed[api])}
		}
	}
	return nil
}

// Read is the outcome of looking for an owner live. The zero value says that it does not exist.
type Read struct {
	// Owner has the UID that was looked for.
	Owner *Object
	// Namesake has the name, and another UID.
	Namesake *Object
	Err      error
	// Expires is for a caller that runs for long. A Judge does not look at it.
	Expires time.Time
}

// Find looks for an owner with get, which gives nil if a type has no object at the address. If the owner's
// API is not served, it looks at the same kind in the versions and groups that are.
func (c *Catalog) Find(a Address, get func(*Type) (*metav1.ObjectMeta, error)) Read {
	candidates := []*Type{c.Serving(a.Kind)}
	if candidates[0] == nil {
		for api, err := range c.Failed {
			if api.Group == a.Kind.Group {
				return Read{Err: &Unseen{Resource: schema.GroupResource{Group: api.Group, Resource: "*"}, Err: fmt.Errorf("discovery failed: %w", err)}}
			}
		}
		candidates = c.successors(a.Kind)
	}
	var read Read
	for _, t := range candidates {
		if t.Namespaced && a.Namespace == "" {
			continue
		}
		switch meta, err := get(t); {
		case err != nil:
			read.Err = &Unseen{Resource: t.GroupResource(), Err: err}
		case meta == nil:
		case meta.UID == a.UID:
			return Read{Owner: ObjectOf(t, meta)}
		default:
			read.Namesake = ObjectOf(t, meta)
		}
	}
	return read
}

// Discovery trails the objects that register APIs, so those are read too: a type can have objects before it is listed.
var (
	Definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	APIServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// RegistersAPIs reports whether a change to an object of this type can change the catalog.
func (t *Type) RegistersAPIs() bool {
	return t.GroupResource() == Definitions.GroupResource() || t.GroupResource() == APIServices.GroupResource()
}

// Discovery is what the server said about its APIs.
type Discovery struct {
	Groups    []*metav1.APIGroup
	Resources []*metav1.APIResourceList
	Failed    map[schema.GroupVersion]error
	// APIServices are the names of the aggregated APIs.
	APIServices []string
}

// CatalogBuilder makes a Catalog of discovery, and of the CRDs that discovery does not list yet.
type CatalogBuilder struct {
	previous    *Catalog
	failed      map[schema.GroupVersion]error
	listed      map[schema.GroupVersion][]Type
	types       map[schema.GroupResource]*Type
	unconfirmed *Unseen
}

// NewCatalogBuilder starts from discovery. previous, which may be nil, supplies the types of the APIs that failed.
func NewCatalogBuilder(d Discovery, previous *Catalog) *CatalogBuilder {
	if previous == nil {
		previous = &Catalog{}
	}
	b := &CatalogBuilder{previous: previous, failed: map[schema.GroupVersion]error{}, listed: map[schema.GroupVersion][]Type{}, types: map[schema.GroupResource]*Type{}}
	maps.Copy(b.failed, d.Failed)
	for _, list := range d.Resources {
		b.list(list)
	}
	for _, name := range d.APIServices {
		var api schema.GroupVersion
		api.Version, api.Group, _ = strings.Cut(name, ".")
		if _, listed := b.listed[api]; !listed && b.failed[api] == nil {
			b.failed[api] = errors.New("it has an APIService, and discovery does not list it")
		}
	}
	for api := range b.failed {
		delete(b.listed, api)
		if last, seen := previous.listed[api]; seen {
			b.listed[api] = last
		}
	}
	for _, group := range d.Groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if api := (schema.GroupVersion{Group: group.Name, Version: version.Version}); b.failed[api] == nil {
				b.add(b.listed[api]...)
			}
		}
	}
	// Last, so that a type is read at a version that works if it has one.
	for _, api := range slices.SortedFunc(maps.Keys(b.failed), compareAPIs) {
		b.add(b.listed[api]...)
	}
	return b
}

func (b *CatalogBuilder) list(list *metav1.APIResourceList) {
	api, err := schema.ParseGroupVersion(list.GroupVersion)
	if err != nil {
		return
	}
	b.listed[api] = nil
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			verbs := slices.Sorted(slices.Values(r.Verbs))
			b.listed[api] = append(b.listed[api], Type{GroupVersionResource: api.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced, Verbs: verbs})
		}
	}
}

// add takes the first version of a resource as the one to read.
func (b *CatalogBuilder) add(types ...Type) {
	for _, t := range types {
		if b.types[t.GroupResource()] == nil {
			b.types[t.GroupResource()] = &t
		}
		if first := b.types[t.GroupResource()]; !slices.Contains(first.Versions, t.Version) {
			first.Versions = append(first.Versions, t.Version)
		}
	}
}

// Has reports whether the resource is known so far.
func (b *CatalogBuilder) Has(resource schema.GroupResource) bool { return b.types[resource] != nil }

// ListFailed notes that the CRDs or the APIServices could not be listed, unless the server has no such API.
func (b *CatalogBuilder) ListFailed(resource schema.GroupVersionResource, err error) {
	if _, served := b.listed[resource.GroupVersion()]; served {
		b.unconfirmed = &Unseen{Resource: resource.GroupResource(), Err: err}
	}
}

// Definition is the part of a CustomResourceDefinition that says what it serves.
type Definition struct {
	Spec struct {
		Scope    string
		Versions []struct {
			Name   string
			Served bool
		}
	}
	Status struct {
		AcceptedNames struct{ Kind string }
		Conditions    []metav1.Condition
	}
}

// AddDefinition adds what a CRD serves, in discovery's order and with its verbs, so that nothing changes once that has caught up.
func (b *CatalogBuilder) AddDefinition(resource schema.GroupResource, d Definition) {
	// With several API servers, a type is served some seconds before it is called established.
	served := meta.IsStatusConditionTrue(d.Status.Conditions, "Established") || meta.IsStatusConditionTrue(d.Status.Conditions, "NamesAccepted")
	var types []Type
	for _, v := range d.Spec.Versions {
		if v.Served && served {
			types = append(types, Type{
				GroupVersionResource: resource.WithVersion(v.Name), Kind: d.Status.AcceptedNames.Kind, Namespaced: d.Spec.Scope == "Namespaced",
				Verbs: []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
			})
		}
	}
	slices.SortFunc(types, func(a, b Type) int { return version.CompareKubeAwareVersionStrings(b.Version, a.Version) })
	b.add(types...)
}

// DefinitionFailed makes the whole group of a CRD that could not be read count as failed.
func (b *CatalogBuilder) DefinitionFailed(resource schema.GroupResource, err error) {
	b.failed[schema.GroupVersion{Group: resource.Group, Version: "*"}] = fmt.Errorf("read the definition of %s: %w", resource, err)
}

// Shrinks reports whether a type or a failed API of the previous catalog is missing, which only a consistent read can prove.
func (b *CatalogBuilder) Shrinks() bool {
	for api := range b.previous.Failed {
		if b.failed[api] == nil {
			return true
		}
	}
	return slices.ContainsFunc(b.previous.Types, func(t *Type) bool { return !b.Has(t.GroupResource()) })
}

// Catalog ends the build. A type that has not changed keeps its pointer.
func (b *CatalogBuilder) Catalog() *Catalog {
	for _, t := range b.previous.Types {
		if reflect.DeepEqual(t, b.types[t.GroupResource()]) {
			b.types[t.GroupResource()] = t
		}
	}
	c := NewCatalog(slices.Collect(maps.Values(b.types)), b.failed)
	c.listed, c.Unconfirmed = b.listed, b.unconfirmed
	return c
}

func compareAPIs(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }
