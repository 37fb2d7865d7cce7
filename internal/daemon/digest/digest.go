// Package digest watches a type and keeps only a few fields of each object. An informer holds a whole
// list in memory before it can strip anything; this holds one page.
package digest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// ErrNotListed is the state of a Cache until its first list has ended.
var ErrNotListed = errors.New("not listed yet")

// Client is a typed client, whose lists are of type L.
type Client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Cache holds a digest D of each object, by name and namespace. It lags behind the server: what it
// shows may nominate something for removal, but only a live read can confirm that.
type Cache[D comparable] struct {
	// Changed, if set before Run, is called after each change to a digest and after each list. The watch waits for it.
	Changed func()

	what   string
	source source[D]

	mu      sync.RWMutex
	digests map[cache.ObjectName]D
	lists   int
	err     error
}

// New makes a cache of the objects that the label selector picks. what names them in errors.
func New[O metav1.Object, L runtime.Object, D comparable](what string, client Client[L], selector string, digest func(O) D) *Cache[D] {
	c := &Cache[D]{what: what, err: ErrNotListed}
	c.source = source[D]{
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		watch: client.Watch, selector: selector, report: c.setErr,
		digest: func(object any) entry[D] {
			typed := object.(O)
			return entry[D]{name: cache.MetaObjectToName(typed), digest: digest(typed)}
		},
	}
	return c
}

// Run keeps the cache up to date until ctx ends.
func (c *Cache[D]) Run(ctx context.Context) {
	cache.NewReflectorWithOptions(c.source.listWatch(), nil, store[D]{c}, cache.ReflectorOptions{Name: c.what, TypeDescription: c.what}).RunWithContext(ctx)
}

// Err says why the cache is incomplete or is no longer being updated.
func (c *Cache[D]) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.what, c.err)
}

// Lists counts the lists so far. Whatever came and went before each one was not seen.
func (c *Cache[D]) Lists() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.lists
}

// Get gives the digest of one object.
func (c *Cache[D]) Get(namespace, name string) (D, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	digest, found := c.digests[cache.NewObjectName(namespace, name)]
	return digest, found
}

// All gives every digest, in no order.
func (c *Cache[D]) All() []D {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.AppendSeq(make([]D, 0, len(c.digests)), maps.Values(c.digests))
}

func (c *Cache[D]) setErr(err error) {
	c.update(func() bool {
		recovered := c.err != nil && err == nil
		c.err = err
		return recovered
	})
}

func (c *Cache[D]) update(change func() (changed bool)) {
	c.mu.Lock()
	changed := change()
	c.mu.Unlock()
	if changed && c.Changed != nil {
		c.Changed()
	}
}
