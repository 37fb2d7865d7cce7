package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// ErrNotListed is the state of a Cache until its first list has ended.
var ErrNotListed = errors.New("not listed yet")

// Object is an API object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Cache holds a value V for each watched object, by name and namespace. Unlike an informer it says when it is
// out of date. It lags behind the server: what it shows may nominate something for removal, but only a live read can confirm that.
type Cache[V any] struct {
	// Changed, if set before Run, is called after each change to a value or to Err, and after each list. The watch waits for it.
	Changed func()
	// Poll, if set before Run, lets the cache do without a watch: it then lists this often, and whenever a watch ends, and only a failed list is an error.
	Poll time.Duration
	// Keep, if set before Run, chooses the values to hold. Other objects take no memory, and their changes go unannounced.
	Keep func(V) bool

	what  string
	watch func(context.Context)

	mu     sync.RWMutex
	values map[cache.ObjectName]V
	lists  int
	err    error
}

// NewCache keeps what transform makes of each object. what names the objects in errors.
func NewCache[T Object, V any](what string, source Source[T], transform func(T) V) *Cache[V] {
	c := &Cache[V]{what: what, err: ErrNotListed}
	c.watch = func(ctx context.Context) {
		source := source
		if c.Poll > 0 {
			source.StartWatch = c.oncePerList(source.StartWatch)
		}
		source.Watch(ctx, cmp.Or(c.Poll, 30*time.Second), cacheHandler[T, V]{c, transform})
	}
	return c
}

// oncePerList makes the reflector give up when a watch ends or cannot start, whatever the reason. It would otherwise
// only try the watch again, and a cache that polls would neither list nor say that it is out of date.
func (c *Cache[V]) oncePerList(start cache.WatchFuncWithContext) cache.WatchFuncWithContext {
	var watched int
	return func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		if lists := c.Lists(); lists != watched {
			watched = lists
			if stream, err := start(ctx, options); err == nil {
				return stream, nil
			}
		}
		return nil, errWatchEnds
	}
}

// Run keeps the cache up to date until ctx ends.
func (c *Cache[V]) Run(ctx context.Context) { c.watch(ctx) }

// Err says why the cache is incomplete or is no longer being updated.
func (c *Cache[V]) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.what, c.err)
}

// Lists counts the lists so far. Whatever came and went before each one was not seen.
func (c *Cache[V]) Lists() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.lists
}

// Get gives the value of one object.
func (c *Cache[V]) Get(namespace, name string) (V, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, found := c.values[cache.NewObjectName(namespace, name)]
	return value, found
}

// All gives every value, in no order.
func (c *Cache[V]) All() []V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.AppendSeq(make([]V, 0, len(c.values)), maps.Values(c.values))
}

func (c *Cache[V]) keeps(value V) bool { return c.Keep == nil || c.Keep(value) }

func (c *Cache[V]) update(change func() (changed bool)) {
	c.mu.Lock()
	changed := change()
	c.mu.Unlock()
	if changed && c.Changed != nil {
		c.Changed()
	}
}

type cacheHandler[T Object, V any] struct {
	*Cache[V]
	transform func(T) V
}

func (h cacheHandler[T, V]) Replace(list func(visit func(T)) error) error {
	values := map[cache.ObjectName]V{}
	if err := list(func(object T) {
		if value := h.transform(object); h.keeps(value) {
			values[cache.MetaObjectToName(object)] = value
		}
	}); err != nil {
		return err
	}
	h.update(func() bool {
		if h.values, h.lists = values, h.lists+1; h.Poll > 0 {
			h.err = nil
		}
		return true
	})
	return nil
}

func (h cacheHandler[T, V]) Update(object T) {
	name, value := cache.MetaObjectToName(object), h.transform(object)
	if !h.keeps(value) {
		h.Delete(object)
		return
	}
	h.update(func() bool {
		old, found := h.values[name]
		h.values[name] = value
		return !found || !reflect.DeepEqual(old, value)
	})
}

func (h cacheHandler[T, V]) Delete(object T) {
	h.update(func() bool {
		name := cache.MetaObjectToName(object)
		_, found := h.values[name]
		delete(h.values, name)
		return found
	})
}

func (h cacheHandler[T, V]) ListFailed(err error) { h.setErr(err) }

func (h cacheHandler[T, V]) Watching(err error) {
	if h.Poll == 0 {
		h.setErr(err)
	}
}

func (c *Cache[V]) setErr(err error) {
	c.update(func() bool {
		changed := err != nil || c.err != nil
		c.err = err
		return changed
	})
}
