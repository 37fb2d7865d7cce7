// Package apiclient implements view.Cluster for an API server. It is the only part of explain that has a client.
package apiclient

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
)

type cluster struct {
	*metaclient.Client
	rest    rest.Interface
	timeout time.Duration
}

// jsonList is a page of a type that client-go does not know.
type jsonList struct {
	metav1.List
	Items []runtime.Unknown `json:"items"`
}

// Connect discovers the API, and reads no object yet.
func Connect(ctx context.Context, config *rest.Config, shell view.Shell) (*view.View, error) {
	config = rest.CopyConfig(config)
	// Listing every type means listing the deprecated ones.
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
	config.Timeout = cmp.Or(config.Timeout, kube.RequestTimeout)
	clients, err := kube.New(config, nil) // The view's number of workers bounds the load.
	if err != nil {
		return nil, err
	}
	c := cluster{metaclient.New(clients), clients.CoreV1().RESTClient(), config.Timeout}
	catalog, err := c.Discover(ctx, nil, true)
	return view.New(c, catalog, shell), err
}

func (c cluster) GetFull(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, into any) error {
	err := decode(c.request(resource, namespace).Name(name).Do(ctx), into)
	if object.Absent(err, name) {
		return view.ErrAbsent
	}
	return err
}

func (c cluster) ListFull(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string, visit func(runtime.Object)) error {
	source := kube.Source[runtime.Object]{ListOptions: metav1.ListOptions{LabelSelector: selector, Limit: kube.PageSize}, PageTimeout: c.timeout}
	source.ListPage = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		request := c.request(resource, namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
		// Pods and nodes are many, and protobuf is much cheaper to decode.
		if scheme.Scheme.IsVersionRegistered(resource.GroupVersion()) {
			return request.SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON).Do(ctx).Get()
		}
		page := &jsonList{}
		return page, decode(request.Do(ctx), page)
	}
	_, err := source.Each(ctx, visit)
	return err
}

func (c cluster) request(resource schema.GroupVersionResource, namespace string) *rest.Request {
	request := c.rest.Get()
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
