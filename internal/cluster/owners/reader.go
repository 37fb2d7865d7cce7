package owners

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube"
)

const (
	// RequestTimeout bounds each request but a watch.
	RequestTimeout = 30 * time.Second
	// PageSize is the number of objects in a page of a list.
	PageSize = 500
)

// Reader reads metadata and nothing else. It drops the last-applied annotation, which can hold a Secret's data.
type Reader struct {
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient
}

// NewReader sends its requests through client.
func NewReader(config *rest.Config, client *http.Client) (*Reader, error) {
	objects, metadataErr := metadata.NewForConfigAndClient(config, client)
	apis, discoveryErr := discovery.NewDiscoveryClientForConfigAndClient(config, client)
	return &Reader{metadata: objects, discovery: apis}, errors.Join(metadataErr, discoveryErr)
}

// List makes a consistent read of a type, in one namespace or in all, and returns its resource
// version. It holds one page at a time, which is what keeps memory low.
func (r *Reader) List(ctx context.Context, t *Type, namespace string, each func(page []metav1.PartialObjectMetadata)) (string, error) {
	if !t.Namespaced {
		namespace = ""
	}
	return r.pages(ctx, t.GroupVersionResource, namespace, metav1.ListOptions{}, each)
}

func (r *Reader) pages(ctx context.Context, resource schema.GroupVersionResource, namespace string, options metav1.ListOptions, each func([]metav1.PartialObjectMetadata)) (string, error) {
	options.Limit = PageSize
	for {
		pageCtx, cancel := context.WithTimeout(ctx, RequestTimeout)
		page, err := r.metadata.Resource(resource).Namespace(namespace).List(pageCtx, options)
		cancel()
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			delete(page.Items[i].Annotations, corev1.LastAppliedConfigAnnotation)
		}
		each(page.Items)
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		options.Continue, options.ResourceVersion = page.Continue, ""
	}
}

// Get makes a live read. It returns nil only if the server says that there is no such object.
func (r *Reader) Get(ctx context.Context, t *Type, namespace, name string) (*metav1.ObjectMeta, error) {
	// A reference can hold any text, and the client would make a path of it.
	if problems := rest.IsValidPathSegmentName(name); len(problems) > 0 {
		return nil, fmt.Errorf("the name %q %s", name, problems[0])
	}
	if !t.Namespaced {
		namespace = ""
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	object, err := r.metadata.Resource(t.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case kube.Absent(err, name):
		return nil, nil
	case err != nil:
		return nil, err
	}
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	return &object.ObjectMeta, nil
}
