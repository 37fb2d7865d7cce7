package gc

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

const (
	// stallTime is how long a silent list may keep the other types waiting.
	stallTime  = 10 * time.Second
	watchTime  = 5 * time.Minute
	firstPause = 100 * time.Millisecond
	lastPause  = 20 * time.Second
)

// follow lists and watches until the type is removed. client-go's reflector would gather a whole
// list, annotations and all, before handing over any of it, and that sets the peak of memory.
func (c *Collector) follow(ctx context.Context, w *typeWatch) {
	var version string
	for delay := firstPause; ; delay = min(2*delay, lastPause) {
		var err error
		resumed := version != ""
		if !resumed {
			version, err = c.list(ctx, w)
		}
		if began := time.Now(); err == nil {
			version, err = c.watch(ctx, w, version)
			if time.Since(began) > lastPause {
				delay = firstPause
			}
		}
		switch {
		case err == nil:
		case resumed && (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)):
			version, delay = "", firstPause
		case utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err):
			c.setHealth(w, err)
		default:
			version = ""
			c.setHealth(w, err)
		}
		if apierrors.IsNotFound(err) {
			c.apisChanged.raise()
		}
		if !backoff.Sleep(w.removed, wait.Jitter(delay, 0.5)) {
			return
		}
	}
}

func (c *Collector) list(ctx context.Context, w *typeWatch) (string, error) {
	stall := time.AfterFunc(stallTime, func() { c.setHealth(w, errStalled) })
	defer stall.Stop()
	c.mu.Lock()
	missing := c.objectsOf(w.Type)
	c.mu.Unlock()
	version, err := kube.SourceOf[*metav1.PartialObjectMetadata](c.api.metadata.Resource(w.GroupVersionResource)).Each(ctx, func(o *metav1.PartialObjectMetadata) {
		stall.Reset(stallTime)
		c.apply(ctx, func() {
			delete(missing, o.UID)
			c.put(owners.ObjectOf(w.Type, &o.ObjectMeta))
		})
	})
	if err != nil {
		return "", err
	}
	// Nobody saw these go, so their dependents will ask the server.
	c.apply(ctx, func() { c.forget(missing) })
	w.settle()
	if w.RegistersAPIs() {
		c.apisChanged.raise()
	}
	return version, nil
}

// watch returns the version to go on from.
func (c *Collector) watch(ctx context.Context, w *typeWatch, version string) (string, error) {
	seconds := int64(wait.Jitter(watchTime, 1).Seconds())
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+kube.RequestTimeout)
	defer cancel()
	stream, err := c.api.metadata.Resource(w.GroupVersionResource).Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: &seconds})
	if err != nil {
		return version, err
	}
	defer stream.Stop()
	c.setHealth(w, nil)
	for event := range stream.ResultChan() {
		if event.Type == watch.Error {
			return version, apierrors.FromObject(event.Object)
		}
		meta, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return version, fmt.Errorf("the watch sent a %T in place of metadata", event.Object)
		}
		version = meta.ResourceVersion
		if event.Type == watch.Bookmark {
			continue
		}
		change := c.put
		if event.Type == watch.Deleted {
			change = c.deleted
		}
		c.apply(ctx, func() { change(owners.ObjectOf(w.Type, &meta.ObjectMeta)) })
		if w.RegistersAPIs() {
			c.apisChanged.raise()
		}
	}
	// A stream that outlived its time may have had an event dropped by apply.
	return version, ctx.Err()
}

// apply changes the graph, unless the watch was stopped: its successor may have moved on.
func (c *Collector) apply(ctx context.Context, change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil {
		change()
	}
}

// objectsOf needs the lock.
func (c *Collector) objectsOf(t *owners.Type) map[types.UID]struct{} {
	uids := map[types.UID]struct{}{}
	for o := range c.judge.Graph.Objects() {
		if o.Type.GroupResource() == t.GroupResource() {
			uids[o.UID] = struct{}{}
		}
	}
	return uids
}

var errStalled = errors.New("the server has not answered a list")
