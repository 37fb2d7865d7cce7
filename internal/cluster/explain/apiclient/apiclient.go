// Package apiclient implements view.Cluster and fix.Writer for an API server. It is the only part of explain that has a client.
package apiclient

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
)

// Cluster is a connection to an API server.
type Cluster struct {
	*metaclient.Client
	clients *kube.Clientset
	timeout time.Duration
}

// jsonList is a page of a type that client-go does not know.
type jsonList struct {
	metav1.List
	Items []runtime.Unknown `json:"items"`
}

// Connect makes no request yet.
func Connect(config *rest.Config) (Cluster, error) {
	config = rest.CopyConfig(config)
	// Listing every type means listing the deprecated ones.
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
	config.Timeout = cmp.Or(config.Timeout, kube.RequestTimeout)
	clients, err := kube.New(config, nil) // The number of workers bounds the load.
	return Cluster{metaclient.New(clients), clients, config.Timeout}, err
}

// View discovers the API, and reads no object yet.
func (c Cluster) View(ctx context.Context, shell view.Shell) (*view.View, error) {
	catalog, err := c.Discover(ctx, nil, true)
	return view.New(c, catalog, shell), err
}

// GetFull implements view.Cluster.
func (c Cluster) GetFull(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, into any) error {
	err := decode(c.request(resource, namespace).Name(name).Do(ctx), into)
	if object.Absent(err, name) {
		return view.ErrAbsent
	}
	return err
}

// ListFull implements view.Cluster.
func (c Cluster) ListFull(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string, visit func(runtime.Object)) error {
	// Pods and nodes are many, and protobuf is much cheaper to decode.
	_, err := c.source(resource, namespace, selector, scheme.Scheme.IsVersionRegistered(resource.GroupVersion())).Each(ctx, visit)
	return err
}

// definitionsPerPage is low because a CRD's schema can take a megabyte.
const definitionsPerPage = 25

func (c Cluster) source(resource schema.GroupVersionResource, namespace, selector string, typed bool) kube.Source[runtime.Object] {
	source := kube.Source[runtime.Object]{ListOptions: metav1.ListOptions{LabelSelector: selector, Limit: kube.PageSize}, PageTimeout: c.timeout}
	if resource == owners.Definitions {
		source.Limit = definitionsPerPage
	}
	source.ListPage = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		request := c.request(resource, namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
		if typed {
			return request.SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON).Do(ctx).Get()
		}
		page := &jsonList{}
		return page, decode(request.Do(ctx), page)
	}
	return source
}

// PodsOn implements view.Cluster.
func (c Cluster) PodsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	source := kube.SourceOf[*corev1.Pod](c.clients.CoreV1().Pods(metav1.NamespaceAll))
	source.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	return source.All(ctx)
}

func (c Cluster) request(resource schema.GroupVersionResource, namespace string) *rest.Request {
	request := c.clients.CoreV1().RESTClient().Get()
	if resource.Group != "" {
		request.AbsPath("apis", resource.Group, resource.Version)
	}
	return request.NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON)
}

func decode(result rest.Result, into any) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}
