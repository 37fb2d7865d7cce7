package gc

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
)

const (
	// removalGrace lets the watch of a removed type deliver the deletions of its last objects.
	removalGrace = 5 * time.Second
	// stallTime is how long a silent list may keep the other types waiting.
	stallTime     = 10 * time.Second
	maxWatchDelay = 20 * time.Second
	// listsAtOnce leaves room in the server's queue for this user, in which a controller also renews its Lease.
	listsAtOnce = 8
	// slowListsAtOnce more may be waiting for an answer.
	slowListsAtOnce = 24
)

var errStalled = errors.New("the server has not answered a list")

// A typeWatch keeps one type's objects in the graph. It is the kube.Handler of that type's watch.
type typeWatch struct {
	*owners.Type
	c *Collector
	// stopped is closed by stop.
	stopped <-chan struct{}
	stop    context.CancelFunc
	// synced is closed once the type has been listed or has failed.
	synced     chan struct{}
	markSynced func()

	// err says why the type is broken, and removed that it is no longer served. The collector's lock guards them.
	err     error
	removed bool
}

// matchWatches needs the lock.
func (c *Collector) matchWatches(ctx context.Context, wanted map[schema.GroupResource]*owners.Type) {
	for resource, w := range c.watches {
		if wanted[resource] == nil {
			if w.removed = true; w.err != nil {
				w.stop()
			}
			time.AfterFunc(removalGrace, w.stop)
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
	ctx, stop := context.WithCancel(ctx)
	w := &typeWatch{Type: t, c: c, stopped: ctx.Done(), stop: stop, synced: make(chan struct{})}
	w.markSynced = sync.OnceFunc(func() { close(w.synced) })
	objects := c.api.Metadata.Resource(t.GroupVersionResource)
	source := kube.SourceOf[*metav1.PartialObjectMetadata](objects)
	// A page's time starts when its turn comes.
	source.PageTimeout = time.Hour
	source.ListPage = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		release, err := c.awaitTurnToList(ctx)
		if err != nil {
			return nil, err
		}
		defer release()
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		defer cancel()
		defer time.AfterFunc(stallTime, func() { w.Watching(errStalled) }).Stop()
		return objects.List(ctx, options)
	}
	c.running.Go(func() {
		defer w.markSynced()
		source.Watch(ctx, maxWatchDelay, w)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.watches[t.GroupResource()] == nil {
			c.forget(c.objectsOf(t))
		}
	})
	return w
}

// awaitTurnToList lets a list that is slow give up its turn, so that a few dead types cannot keep all others waiting.
func (c *Collector) awaitTurnToList(ctx context.Context) (release func(), err error) {
	select {
	case c.listing <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	held := make(chan chan struct{}, 1)
	slow := time.AfterFunc(slowRequest, func() {
		select {
		case c.slowListing <- struct{}{}:
			<-c.listing
			held <- c.slowListing
		default:
			held <- c.listing
		}
	})
	return func() {
		if slow.Stop() {
			<-c.listing
		} else {
			<-<-held
		}
	}, nil
}

func (w *typeWatch) Replace(list func(visit func(*metav1.PartialObjectMetadata)) error) error {
	var missing sets.Set[types.UID]
	w.apply(func() { missing = w.c.objectsOf(w.Type) })
	err := list(func(o *metav1.PartialObjectMetadata) {
		delete(missing, o.UID)
		w.apply(func() { w.c.put(owners.ObjectOf(w.Type, &o.ObjectMeta)) })
	})
	if err == nil {
		// Nobody saw these go, so their dependents will ask the server.
		w.applyChange(func() { w.c.forget(missing) })
		w.markSynced()
	}
	return err
}

func (w *typeWatch) Update(o *metav1.PartialObjectMetadata) {
	w.applyChange(func() { w.c.put(owners.ObjectOf(w.Type, &o.ObjectMeta)) })
}

func (w *typeWatch) Delete(o *metav1.PartialObjectMetadata) {
	w.applyChange(func() { w.c.deleted(owners.ObjectOf(w.Type, &o.ObjectMeta)) })
}

func (w *typeWatch) ListFailed(err error) { w.Watching(err) }

func (w *typeWatch) Watching(err error) {
	defer w.markSynced()
	if apierrors.IsNotFound(err) {
		w.c.apisChanged.Wake()
	}
	w.apply(func() {
		switch {
		case w.removed:
			w.stop() // The watch that ran when the type was removed has ended.
		case err != nil && w.err == nil:
			w.c.log.Warn("a type cannot be watched, and the others go on", "type", w.String(), "error", err)
		case err == nil && w.err != nil:
			w.c.log.Info("a type can be watched again", "type", w.String())
			w.c.retryHeld()
		}
		w.err = err
	})
}

// apply runs change under the lock, unless the watch was stopped: its successor may have moved on.
func (w *typeWatch) apply(change func()) {
	w.c.mu.Lock()
	defer w.c.mu.Unlock()
	if !isClosed(w.stopped) {
		change()
	}
}

func (w *typeWatch) applyChange(change func()) {
	if w.apply(change); w.RegistersAPIs() {
		w.c.apisChanged.Wake()
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// awaitWatches waits until every type in the catalog has been listed or has failed. That ends with ctx too, since the watches do.
func (c *Collector) awaitWatches(ctx context.Context) error {
	for {
		c.mu.Lock()
		watches := slices.Collect(maps.Values(c.watches))
		c.mu.Unlock()
		i := slices.IndexFunc(watches, func(w *typeWatch) bool { return !isClosed(w.synced) })
		if i < 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		<-watches[i].synced
	}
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
