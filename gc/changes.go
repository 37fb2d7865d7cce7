package gc

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

// reviewPeriod is how soon the deletion of an owner that no watch covers is noticed.
const reviewPeriod = time.Minute

// put, deleted, forget and what they call need the lock.

func (c *Collector) put(o *owners.Object) {
	old := c.judge.Graph.Get(o.UID)
	// Some servers show one object under two resources. The first to show it speaks for it.
	if o.UID == "" || old != nil && old.Type.GroupResource() != o.Type.GroupResource() {
		return
	}
	c.judge.Graph.Put(o)
	if c.written[o.UID] != o.ResourceVersion {
		delete(c.written, o.UID)
	}
	if old == nil || old.Waiting() != o.Waiting() || old.Orphaning() != o.Orphaning() {
		delete(c.cleared, o.UID)
		c.considerDependents(o.UID)
	}
	c.consider(o)
	if old != nil {
		c.considerOwners(old)
	}
}

func (c *Collector) deleted(o *owners.Object) {
	if old := c.judge.Graph.Get(o.UID); old == nil || old.Type.GroupResource() == o.Type.GroupResource() {
		c.judge.Graph.Deleted(o)
		c.left(o.UID, old)
	}
}

func (c *Collector) forget(uids map[types.UID]struct{}) {
	for uid := range uids {
		old := c.judge.Graph.Get(uid)
		c.judge.Graph.Forget(uid)
		c.left(uid, old)
	}
}

func (c *Collector) left(uid types.UID, old *owners.Object) {
	delete(c.written, uid)
	delete(c.held, uid)
	delete(c.cleared, uid)
	delete(c.confirmed, uid)
	c.objects.Forget(uid)
	c.considerDependents(uid)
	if old != nil {
		c.considerOwners(old)
	}
}

func (c *Collector) considerDependents(uid types.UID) {
	for dependent := range c.judge.Graph.Dependents(uid) {
		c.consider(dependent)
	}
}

func (c *Collector) considerOwners(o *owners.Object) {
	for _, ref := range o.Owners {
		if owner := c.judge.Graph.Get(ref.UID); owner != nil && owner.Terminating() {
			c.consider(owner)
		}
	}
}

// consider queues an object if there is work to do on it. Most objects never reach the queue.
func (c *Collector) consider(o *owners.Object) {
	if !c.ready || len(o.Owners) == 0 && !o.Terminating() && len(c.held) == 0 {
		return
	}
	if c.options.FinishNamespaces && o.Terminating() && o.Type.GroupResource() == namespaces {
		c.namespaces.Add(o.UID)
	}
	if o.Waiting() && c.cleared[o.UID] == "" {
		c.waiting.add(o) // Early, so that it is cleared by the time its dependents have gone.
	}
	_, held := c.held[o.UID]
	if v := c.judge.Verdict(o); held || v.Step != owners.Keep && v.Step != owners.Wait || c.waitsBlindly(o, v) != nil {
		c.objects.Add(o.UID)
	}
}

// retryHeld is for when the cause of a hold may have passed.
func (c *Collector) retryHeld() {
	for uid := range c.held {
		if o := c.judge.Graph.Get(uid); o != nil {
			c.dropReads(c.judge.Verdict(o), func(time.Time) bool { return true })
			c.consider(o)
		}
	}
}

// review judges everything afresh, except what is already waiting for a retry.
func (c *Collector) review() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ready = true
	c.judge.Graph.Prune()
	clear(c.judge.Reads)
	clear(c.expiry)
	if !c.options.DryRun {
		clear(c.written) // A webhook can turn a patch into no change, and then no event comes.
	}
	for o := range c.judge.Graph.Objects() {
		if c.objects.NumRequeues(o.UID) == 0 {
			c.consider(o)
		}
	}
}

func (c *Collector) reviewRegularly(ctx context.Context) {
	for backoff.Sleep(ctx, reviewPeriod) {
		c.review()
	}
}
