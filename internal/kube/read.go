package kube

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

const (
	// RequestTimeout bounds each request but a watch.
	RequestTimeout = 30 * time.Second
	// PageSize is the usual number of objects in a page of a list.
	PageSize = 500
)

// ListWatcher is a client for one resource, whose lists are of type L.
type ListWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Source is a set of objects of type T, such as *corev1.Pod, that can be listed and watched.
type Source[T runtime.Object] struct {
	ListPage   pager.ListPageFunc
	StartWatch cache.WatchFuncWithContext
	// ListOptions has the selectors. Its Limit is the page size, and 0 reads a list whole.
	metav1.ListOptions
	// PageTimeout is RequestTimeout if it is 0.
	PageTimeout time.Duration
}

// SourceOf gives all the objects of a client, in pages of PageSize.
func SourceOf[T, L runtime.Object](client ListWatcher[L]) Source[T] {
	return Source[T]{
		ListPage: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		StartWatch: client.Watch, ListOptions: metav1.ListOptions{Limit: PageSize},
	}
}

// Each visits every object of a consistent list, and gives the list's resource version.
// It holds only the page that it visits and the next one, which is what keeps memory low.
func (s Source[T]) Each(ctx context.Context, visit func(T)) (string, error) {
	var version string
	pages := pager.ListPager{PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.PageTimeout, RequestTimeout))
		defer cancel()
		if options.Continue != "" {
			options.ResourceVersion = "" // The token has it.
		}
		page, err := s.ListPage(ctx, options)
		if err == nil {
			version, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	}}
	err := pages.EachListItem(ctx, s.ListOptions, func(object runtime.Object) error {
		visit(object.(T))
		return nil
	})
	if err != nil {
		// The pager drops the cause, which says whose time ran out.
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return version, nil
}

// All gives a consistent list. It gives nothing of one that failed part way.
func (s Source[T]) All(ctx context.Context) ([]T, error) {
	var objects []T
	if _, err := s.Each(ctx, func(object T) { objects = append(objects, object) }); err != nil {
		return nil, err
	}
	return objects, nil
}
