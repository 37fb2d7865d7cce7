package gc

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

// resyncPeriod is how soon the deletion of an owner that no watch covers is noticed.
const resyncPeriod = time.Minute

// The functions that change the graph, and queue what a change affects, need the lock. resync takes it.

func (c *Collector) put(o *owners.Object) {
	old := c.judge.Graph.Get(o.UID)
	// Some servers show one object under two resources. Only the first one counts.
	if o.UID == "" || old != nil && old.Type.GroupResource() != o.Type.GroupResource() {
		return
	}
	c.judge.Graph.Put(o)
	if c.written[o.UID] != o.ResourceVersion {
		delete(c.written, o.UID)
	}
	if old == nil || old.Waiting() != o.Waiting() || old.Orphaning() != o.Orphaning() {
		delete(c.verified, o.UID)
		c.enqueueDependents(o.UID)
	}
	c.enqueue(o)
	if old != nil {
		c.enqueueOwners(old)
	}
}

func (c *Collector) deleted(o *owners.Object) {
	if old := c.judge.Graph.Get(o.UID); old == nil || old.Type.GroupResource() == o.Type.GroupResource() {
		c.judge.Graph.Deleted(o)
		c.removed(o.UID, old)
	}
}

func (c *Collector) forget(uids sets.Set[types.UID]) {
	for uid := range uids {
		old := c.judge.Graph.Get(uid)
		c.judge.Graph.Forget(uid)
		c.removed(uid, old)
	}
}

func (c *Collector) objectsOf(t *owners.Type) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for o := range c.judge.Graph.Objects() {
		if o.Type.GroupResource() == t.GroupResource() {
			uids.Insert(o.UID)
		}
	}
	return uids
}

func (c *Collector) removed(uid types.UID, old *owners.Object) {
	delete(c.written, uid)
	delete(c.held, uid)
	delete(c.verified, uid)
	delete(c.confirmed, uid)
	delete(c.leaseless, uid)
	c.objects.Forget(uid)
	c.enqueueDependents(uid)
	if old != nil {
		c.enqueueOwners(old)
	}
}

func (c *Collector) enqueueDependents(uid types.UID) {
	for dependent := range c.judge.Graph.Dependents(uid) {
		c.enqueue(dependent)
	}
}

func (c *Collector) enqueueOwners(o *owners.Object) {
	for _, ref := range o.Owners {
		if owner := c.judge.Graph.Get(ref.UID); owner != nil && owner.Terminating() {
			c.enqueue(owner)
		}
	}
}

// enqueue skips an object with no work to do on it. Most objects never reach the queue.
func (c *Collector) enqueue(o *owners.Object) {
	if !c.ready || len(o.Owners) == 0 && !o.Terminating() && len(c.held) == 0 {
		return
	}
	if c.options.FinishNamespaces && o.Terminating() && o.Type.GroupResource() == corev1.Resource("namespaces") {
		c.namespaces.Add(o.UID)
	}
	if o.Waiting() && c.verified[o.UID] == "" {
		c.waiting.Add(o.UID) // Early, so that it is verified by the time its dependents have gone.
	}
	_, held := c.held[o.UID]
	if v := c.judge.Verdict(o); held || v.Step != owners.Keep && v.Step != owners.Wait || c.brokenDependentWatch(o, v) != nil {
		c.objects.Add(o.UID)
	}
}

// retryHeld is for when the cause of a hold may have passed.
func (c *Collector) retryHeld() {
	for uid := range c.held {
		if o := c.judge.Graph.Get(uid); o != nil {
			c.dropReads(c.judge.Verdict(o), func(time.Time) bool { return true })
			c.enqueue(o)
		}
	}
}

// resync judges everything afresh, except what is already waiting for a retry.
func (c *Collector) resync() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ready = true
	c.judge.Graph.Prune()
	clear(c.judge.Reads)
	if !c.options.DryRun {
		clear(c.written) // A webhook can turn a patch into no change, and then no event comes.
	}
	for o := range c.judge.Graph.Objects() {
		if c.objects.NumRequeues(o.UID) == 0 {
			c.enqueue(o)
		}
	}
}

func (c *Collector) resyncRegularly(ctx context.Context) {
	for backoff.Sleep(ctx, resyncPeriod) {
		c.resync()
	}
}
