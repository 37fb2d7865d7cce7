package owners

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
