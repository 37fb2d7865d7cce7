// Package metaclient reads what package owners judges: the types that a server has, and the metadata of their objects.
package metaclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
)

// Client reads metadata and nothing else. List and Get drop the last-applied annotation, which can hold a Secret's data.
type Client struct {
	clients *kube.Clientset
}

// New reads through clients.
func New(clients *kube.Clientset) *Client { return &Client{clients} }

func (c *Client) resource(t *owners.Type, namespace string) metadata.ResourceInterface {
	if !t.Namespaced {
		namespace = ""
	}
	return c.clients.Metadata.Resource(t.GroupVersionResource).Namespace(namespace)
}

// List makes a consistent read of a type, in one namespace or in all. A visit that keeps its argument keeps a whole page.
func (c *Client) List(ctx context.Context, t *owners.Type, namespace string, visit func(*metav1.ObjectMeta)) error {
	_, err := kube.SourceOf[*metav1.PartialObjectMetadata](c.resource(t, namespace)).Each(ctx, func(o *metav1.PartialObjectMetadata) {
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
		visit(&o.ObjectMeta)
	})
	return err
}

// Get makes a live read. It returns nil only if the server says that there is no such object.
func (c *Client) Get(ctx context.Context, t *owners.Type, namespace, name string) (*metav1.ObjectMeta, error) {
	// A reference can hold any text, and the client would make a path of it.
	if problems := rest.IsValidPathSegmentName(name); len(problems) > 0 {
		return nil, fmt.Errorf("the name %q %s", name, problems[0])
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	found, err := c.resource(t, namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case object.Absent(err, name):
		return nil, nil
	case err != nil:
		return nil, err
	}
	delete(found.Annotations, corev1.LastAppliedConfigAnnotation)
	return &found.ObjectMeta, nil
}

// Find looks for an owner live, wherever the catalog says that it may be.
func (c *Client) Find(ctx context.Context, catalog *owners.Catalog, a owners.Address) owners.Read {
	return catalog.Find(a, func(t *owners.Type) (*metav1.ObjectMeta, error) { return c.Get(ctx, t, a.Namespace, a.Name) })
}

// Discover reads what the server serves now. A type that has not changed since previous, which may be
// nil, keeps its pointer. With consistent, no API that was registered before the call is missing.
func (c *Client) Discover(ctx context.Context, previous *owners.Catalog, consistent bool) (*owners.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*kube.RequestTimeout)
	defer cancel()
	groups, lists, err := c.clients.Discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, fmt.Errorf("discover the API: %w", err)
	}
	services, servicesErr := c.names(ctx, owners.APIServices, "!kube-aggregator.kubernetes.io/automanaged", consistent)
	builder := owners.NewCatalogBuilder(owners.Discovery{Groups: groups, Resources: lists, Failed: failed, APIServices: services}, previous)
	if err := tolerate(builder, owners.APIServices, servicesErr); err != nil {
		return nil, err
	}
	definitions, err := c.names(ctx, owners.Definitions, "", consistent)
	if err := tolerate(builder, owners.Definitions, err); err != nil {
		return nil, err
	}
	for _, name := range definitions {
		if resource := schema.ParseGroupResource(name); !builder.Has(resource) {
			c.addDefinition(ctx, builder, resource)
		}
	}
	if !consistent && builder.Shrinks() {
		return c.Discover(ctx, previous, true)
	}
	catalog := builder.Catalog()
	// Without it a cluster would look empty. A 404 for it is no error to client-go.
	if !slices.ContainsFunc(catalog.Types, func(t *owners.Type) bool { return t.Group == "" }) {
		return nil, fmt.Errorf("discover the core API: %w", cmp.Or(failed[corev1.SchemeGroupVersion], errors.New("the server does not list it")))
	}
	return catalog, nil
}

func (c *Client) names(ctx context.Context, resource schema.GroupVersionResource, selector string, consistent bool) ([]string, error) {
	source := kube.SourceOf[*metav1.PartialObjectMetadata](c.clients.Metadata.Resource(resource))
	if source.LabelSelector = selector; !consistent {
		source.ResourceVersion = "0"
	}
	var names []string
	_, err := source.Each(ctx, func(o *metav1.PartialObjectMetadata) { names = append(names, o.Name) })
	return names, err
}

// tolerate lets discovery go on for a server that has no such resource, and for a user who may not list it.
func tolerate(builder *owners.CatalogBuilder, resource schema.GroupVersionResource, err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		builder.ListFailed(resource, err)
	} else if err != nil {
		return fmt.Errorf("list %s: %w", resource.Resource, err)
	}
	return nil
}

func (c *Client) addDefinition(ctx context.Context, builder *owners.CatalogBuilder, resource schema.GroupResource) {
	var crd owners.Definition
	body, err := c.clients.Discovery.RESTClient().Get().AbsPath("apis", owners.Definitions.GroupVersion().String(), owners.Definitions.Resource, resource.String()).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &crd)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		builder.DefinitionFailed(resource, err)
	}
	builder.AddDefinition(resource, crd)
}
