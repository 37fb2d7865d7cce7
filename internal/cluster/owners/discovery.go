package owners

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// Discover reads what the server serves now. A type that has not changed since previous, which may be
// nil, keeps its pointer. With consistent, no API that was registered before the call is missing.
func (r *Reader) Discover(ctx context.Context, previous *Catalog, consistent bool) (*Catalog, error) {
	if previous == nil {
		previous = &Catalog{}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()
	groups, lists, err := r.discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, fmt.Errorf("discover the API: %w", err)
	}
	d := draft{failed: map[schema.GroupVersion]error{}, listed: map[schema.GroupVersion][]Type{}, types: map[schema.GroupResource]*Type{}}
	maps.Copy(d.failed, failed)
	for _, list := range lists {
		d.list(list)
	}
	if err := r.addAPIServices(ctx, &d, consistent); err != nil {
		return nil, err
	}
	for api := range d.failed {
		delete(d.listed, api)
		if last, seen := previous.listed[api]; seen {
			d.listed[api] = last
		}
	}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if api := (schema.GroupVersion{Group: group.Name, Version: version.Version}); d.failed[api] == nil {
				d.add(d.listed[api]...)
			}
		}
	}
	// Last, so that a type is read at a version that works if it has one.
	for _, api := range slices.SortedFunc(maps.Keys(d.failed), compareAPIs) {
		d.add(d.listed[api]...)
	}
	if err := r.addDefinitions(ctx, &d, consistent); err != nil {
		return nil, err
	}
	if !consistent && d.lacksSomeOf(previous) {
		return r.Discover(ctx, previous, true) // Absence needs a consistent read.
	}
	return d.catalog(previous), nil
}

// A draft is a catalog in the making.
type draft struct {
	failed map[schema.GroupVersion]error
	listed map[schema.GroupVersion][]Type
	types  map[schema.GroupResource]*Type

	unconfirmed *Unseen
}

func (d *draft) list(list *metav1.APIResourceList) {
	api, err := schema.ParseGroupVersion(list.GroupVersion)
	if err != nil {
		return
	}
	d.listed[api] = nil
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			verbs := slices.Sorted(slices.Values(r.Verbs))
			d.listed[api] = append(d.listed[api], Type{GroupVersionResource: api.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced, Verbs: verbs})
		}
	}
}

// add takes the first version of a resource as the one to read.
func (d *draft) add(types ...Type) {
	for _, t := range types {
		if d.types[t.GroupResource()] == nil {
			d.types[t.GroupResource()] = &t
		}
		if first := d.types[t.GroupResource()]; !slices.Contains(first.Versions, t.Version) {
			first.Versions = append(first.Versions, t.Version)
		}
	}
}

func (d *draft) lacksSomeOf(previous *Catalog) bool {
	for api := range previous.Failed {
		if d.failed[api] == nil {
			return true
		}
	}
	return slices.ContainsFunc(previous.Types, func(t *Type) bool { return d.types[t.GroupResource()] == nil })
}

func (d *draft) catalog(previous *Catalog) *Catalog {
	for _, t := range previous.Types {
		if reflect.DeepEqual(t, d.types[t.GroupResource()]) {
			d.types[t.GroupResource()] = t
		}
	}
	c := NewCatalog(slices.Collect(maps.Values(d.types)), d.failed)
	c.listed, c.Unconfirmed = d.listed, d.unconfirmed
	return c
}

func compareAPIs(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }
