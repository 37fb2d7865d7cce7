package digest

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	pageSize  = 500
	pageLimit = time.Minute
)

// entry carries a digest through the reflector, which wants objects.
type entry[D comparable] struct {
	name   cache.ObjectName
	digest D
}

func (entry[D]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e entry[D]) DeepCopyObject() runtime.Object { return e }

// source is the reflector's view of the server.
type source[D comparable] struct {
	list     cache.ListWithContextFunc
	watch    cache.WatchFuncWithContext
	selector string
	digest   func(object any) entry[D]
	report   func(error)
}

// listWatch turns streamed lists off: the reflector would gather one in a store of its own.
func (s source[D]) listWatch() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: s.listPage, WatchFuncWithContext: s.startWatch}, s)
}

func (source[D]) IsWatchListSemanticsUnSupported() bool { return true }

// listPage drops the reflector's resource version, with which the server would send everything as one page.
func (s source[D]) listPage(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, pageLimit)
	defer cancel()
	page, err := s.list(ctx, metav1.ListOptions{LabelSelector: s.selector, Limit: pageSize, Continue: options.Continue})
	if err != nil {
		s.report(err)
		// The pager would answer an expired token with one more request, and take that page for the whole list.
		if apierrors.IsResourceExpired(err) {
			err = errors.New(err.Error())
		}
		return nil, err
	}
	position, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	digested := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	return digested, meta.EachListItem(page, func(object runtime.Object) error {
		digested.Items = append(digested.Items, runtime.RawExtension{Object: s.digest(object)})
		return nil
	})
}

func (s source[D]) startWatch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = s.selector
	watcher, err := s.watch(ctx, options)
	s.report(err)
	return watcher, err
}

// store is the reflector's view of the cache.
type store[D comparable] struct{ *Cache[D] }

func (s store[D]) Add(object any) error { return s.Update(object) }

func (s store[D]) Update(object any) error {
	e := s.source.digest(object)
	s.update(func() bool {
		old, found := s.digests[e.name]
		s.digests[e.name] = e.digest
		return !found || old != e.digest
	})
	return nil
}

func (s store[D]) Delete(object any) error {
	name := s.source.digest(object).name
	s.update(func() bool {
		delete(s.digests, name)
		return true
	})
	return nil
}

func (s store[D]) Replace(entries []any, _ string) error {
	digests := make(map[cache.ObjectName]D, len(entries))
	for _, listed := range entries {
		e := listed.(entry[D])
		digests[e.name] = e.digest
	}
	s.update(func() bool {
		s.digests = digests
		s.lists++
		return true
	})
	return nil
}

func (store[D]) Resync() error { return nil }
