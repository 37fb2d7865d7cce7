package gc

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

// drainTime lets the watch of a removed type deliver the deletions of its last objects.
const drainTime = 5 * time.Second

// A typeWatch keeps one type's objects in the graph.
type typeWatch struct {
	*owners.Type
	stop context.CancelFunc
	// removed ends when the type is no longer served.
	removed context.Context
	remove  context.CancelFunc
	// settled is closed once the type has been listed or has failed.
	settled chan struct{}
	settle  func()

	// err says why the type is broken. The collector's lock guards it.
	err error
}

// matchWatches needs the lock.
func (c *Collector) matchWatches(ctx context.Context, wanted map[schema.GroupResource]*owners.Type) {
	for resource, w := range c.watches {
		if wanted[resource] == nil {
			w.remove()
			delete(c.watches, resource)
		}
	}
	for resource, t := range wanted {
		old := c.watches[resource]
		// The verbs change when a CRD's deletion begins, and that is no time to miss an event.
		if old != nil && old.GroupVersionResource == t.GroupVersionResource && old.Kind == t.Kind &&
			old.Namespaced == t.Namespaced && slices.Equal(old.Versions, t.Versions) {
			continue
		}
		if old != nil {
			old.stop()
		}
		c.watches[resource] = c.startWatch(ctx, t)
	}
}

func (c *Collector) startWatch(ctx context.Context, t *owners.Type) *typeWatch {
	w := &typeWatch{Type: t, settled: make(chan struct{})}
	w.settle = sync.OnceFunc(func() { close(w.settled) })
	ctx, w.stop = context.WithCancel(ctx)
	w.removed, w.remove = context.WithCancel(ctx)
	c.running.Go(func() {
		<-w.removed.Done()
		backoff.Sleep(ctx, drainTime)
		w.stop()
	})
	c.running.Go(func() {
		defer w.settle()
		defer w.stop()
		c.follow(ctx, w)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.watches[t.GroupResource()] == nil {
			c.forget(c.objectsOf(t))
		}
	})
	return w
}

// awaitWatches waits until every type in the catalog has been listed or has failed.
func (c *Collector) awaitWatches(ctx context.Context) error {
	for {
		c.mu.Lock()
		watches := slices.Collect(maps.Values(c.watches))
		c.mu.Unlock()
		i := slices.IndexFunc(watches, func(w *typeWatch) bool { return !w.isSettled() })
		if i < 0 || !await(ctx, watches[i].settled) {
			return ctx.Err()
		}
	}
}

func (w *typeWatch) isSettled() bool {
	select {
	case <-w.settled:
		return true
	default:
		return false
	}
}

func (c *Collector) setHealth(w *typeWatch, err error) {
	defer w.settle()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case w.removed.Err() != nil:
	case err != nil && w.err == nil:
		c.log.Warn("a type cannot be watched, and the others go on", "type", w.String(), "error", err)
	case err == nil && w.err != nil:
		c.log.Info("a type can be watched again", "type", w.String())
		c.retryHeld()
	}
	w.err = err
}

// brokenType returns a type that the graph may lack objects of, or nil if there is none.
func (c *Collector) brokenType(matters func(*owners.Type) bool) *owners.Unseen {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.judge.Catalog.Types {
		if w := c.watches[t.GroupResource()]; w != nil && w.err != nil && matters(t) {
			return &owners.Unseen{Resource: t.GroupResource(), Err: w.err}
		}
	}
	return nil
}
