package owners

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// Discovery trails the objects that register APIs, so those are read too: a type can have objects before it is listed.
var (
	definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// RegistersAPIs reports whether a change to an object of this type can change the catalog.
func (t *Type) RegistersAPIs() bool {
	return t.GroupResource() == definitions.GroupResource() || t.GroupResource() == apiServices.GroupResource()
}

// registrations is empty on a server that has no such type, or for a user who may not list it. The draft notes the second.
func (r *Reader) registrations(ctx context.Context, d *draft, resource schema.GroupVersionResource, options metav1.ListOptions, consistent bool) ([]string, error) {
	if !consistent {
		options.ResourceVersion = "0"
	}
	var names []string
	_, err := r.pages(ctx, resource, "", options, func(page []metav1.PartialObjectMetadata) {
		for i := range page {
			names = append(names, page[i].Name)
		}
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
	}
	if _, served := d.listed[resource.GroupVersion()]; served && err != nil {
		d.unconfirmed = &Unseen{Resource: resource.GroupResource(), Err: err}
	}
	return names, nil
}

func (r *Reader) addAPIServices(ctx context.Context, d *draft, consistent bool) error {
	aggregated := metav1.ListOptions{LabelSelector: "!kube-aggregator.kubernetes.io/automanaged"}
	names, err := r.registrations(ctx, d, apiServices, aggregated, consistent)
	for _, name := range names {
		var api schema.GroupVersion
		api.Version, api.Group, _ = strings.Cut(name, ".")
		if _, listed := d.listed[api]; !listed && d.failed[api] == nil {
			d.failed[api] = errors.New("it has an APIService, and discovery does not list it")
		}
	}
	return err
}

func (r *Reader) addDefinitions(ctx context.Context, d *draft, consistent bool) error {
	names, err := r.registrations(ctx, d, definitions, metav1.ListOptions{}, consistent)
	for _, name := range names {
		resource := schema.ParseGroupResource(name)
		if d.types[resource] != nil {
			continue
		}
		var crd definition
		body, err := r.discovery.RESTClient().Get().AbsPath("apis", definitions.Group, definitions.Version, definitions.Resource, name).DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &crd)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			d.failed[schema.GroupVersion{Group: resource.Group, Version: "*"}] = fmt.Errorf("read the definition of %s: %w", name, err)
		}
		d.add(crd.types(resource)...)
	}
	return err
}

// definition is the part of a CustomResourceDefinition that says what it serves.
type definition struct {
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

// types are in the order of discovery, with its verbs, so that nothing changes once that has caught up.
func (d definition) types(resource schema.GroupResource) []Type {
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
	return types
}
