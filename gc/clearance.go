package gc

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// A backlog holds owners until a round of checks begins, which is then after their deletion. The collector's lock guards it.
type backlog struct {
	owners map[types.UID]*owners.Object
	added  signal
}

func newBacklog() backlog { return backlog{map[types.UID]*owners.Object{}, newSignal()} }

func (b backlog) add(o *owners.Object) {
	b.owners[o.UID] = o
	b.added.raise()
}

// take empties a backlog of the owners that are not yet cleared.
func (c *Collector) take(b backlog, finalizer string) map[types.UID]*owners.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	round := maps.Clone(b.owners)
	clear(b.owners)
	maps.DeleteFunc(round, func(uid types.UID, _ *owners.Object) bool {
		return c.cleared[uid] == finalizer || c.judge.Graph.Get(uid) == nil
	})
	return round
}

// isCleared reports whether the graph can be trusted to hold an owner's dependents, and asks for a check if not.
func (c *Collector) isCleared(o *owners.Object, finalizer string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cleared[o.UID] == finalizer:
		return true
	case o.Orphaning():
		c.orphaning.add(o)
	default:
		c.waiting.add(o)
	}
	return false
}

func (c *Collector) clear(uid types.UID, finalizer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.judge.Graph.Get(uid) != nil {
		c.cleared[uid] = finalizer
		c.objects.Add(uid)
	}
}

// clearWaiting lets foreground deletions end once the young types have been listed. A broken type does not
// hold them: a dependent that is missed loses only its place in the order, and is collected later.
func (c *Collector) clearWaiting(ctx context.Context) {
	for await(ctx, c.waiting.added) {
		round := c.take(c.waiting, metav1.FinalizerDeleteDependents)
		if len(round) == 0 {
			continue
		}
		// A failed discovery is logged where it happens, and is one more broken thing that holds nothing here.
		if _ = c.refresh(ctx, false); c.awaitWatches(ctx) != nil {
			return
		}
		for uid := range round {
			c.clear(uid, metav1.FinalizerDeleteDependents)
		}
	}
}

// clearOrphaning lets orphan deletions end once a consistent read of every type finds no dependent.
// One that was missed would be left with a dangling reference, and so be deleted.
func (c *Collector) clearOrphaning(ctx context.Context) {
	for await(ctx, c.orphaning.added) {
		round := c.take(c.orphaning, metav1.FinalizerOrphanDependents)
		if len(round) == 0 {
			continue
		}
		discoveryErr := c.refresh(ctx, true)
		scopes := map[string]bool{}
		for _, o := range round {
			scopes[o.Namespace] = true
		}
		var group errgroup.Group
		group.SetLimit(scopesAtOnce)
		for namespace := range scopes {
			group.Go(func() error {
				found, err := map[types.UID]*owners.Object(nil), discoveryErr
				if err == nil {
					found, err = c.census(ctx, namespace, round)
				}
				for uid, o := range round {
					if o.Namespace == namespace && ctx.Err() == nil {
						c.conclude(ctx, o, found[uid], err)
					}
				}
				return nil
			})
		}
		_ = group.Wait() // Each scope has dealt with its own failure.
	}
}

func (c *Collector) conclude(ctx context.Context, owner, dependent *owners.Object, err error) {
	if dependent == nil && err == nil {
		c.clear(owner.UID, metav1.FinalizerOrphanDependents)
		return
	}
	retries := c.objects.NumRequeues(owner.UID)
	// A 404 is most often for a CRD that has just been deleted, and a watch is most often just behind.
	if unseen := (*owners.Unseen)(nil); errors.As(err, &unseen) && (retries >= quietRetries || !apierrors.IsNotFound(err)) {
		c.holdOrphaning(ctx, owner, unseen.Resource.String(), err)
	} else if dependent != nil && retries >= 2*quietRetries {
		c.holdOrphaning(ctx, owner, dependent.Type.String(), fmt.Errorf("%s is a dependent, and the watch of its type has not delivered it", dependent))
	} else if err != nil && retries >= quietRetries {
		c.hold(ctx, owner, orphanHeld, "discovery", fmt.Sprintf("the orphan deletion is held so that no dependent is lost, until discovery works again: %v", err))
	}
	c.objects.AddRateLimited(owner.UID)
}
