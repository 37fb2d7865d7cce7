package gc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

const namespacesAtOnce, typesAtOnce = 4, 5

type byUID = map[types.UID]*owners.Object

// inBatches calls verify with all the queued owners that are not yet verified, again and again until ctx ends.
// Each call begins after the deletion of every owner in its batch.
func (c *Collector) inBatches(ctx context.Context, pending workqueue.TypedInterface[types.UID], finalizer string, verify func(context.Context, byUID)) {
	for next := (byUID{}); ctx.Err() == nil; {
		uid, _ := pending.Get()
		pending.Done(uid)
		repeated := next[uid] != nil // A busy cascade could keep the queue from ever running empty.
		c.mu.Lock()
		if o := c.judge.Graph.Get(uid); o != nil && c.verified[uid] != finalizer {
			next[uid] = o
		}
		c.mu.Unlock()
		if len(next) > 0 && (repeated || pending.Len() == 0) {
			verify(ctx, next)
			clear(next)
		}
	}
}

// isVerified reports whether the graph can be trusted to hold an owner's dependents, and asks for a check if not.
func (c *Collector) isVerified(o *owners.Object, finalizer string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.verified[o.UID] == finalizer:
		return true
	case o.Orphaning():
		c.orphaning.Add(o.UID)
	default:
		c.waiting.Add(o.UID)
	}
	return false
}

func (c *Collector) markVerified(uid types.UID, finalizer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.judge.Graph.Get(uid) != nil {
		c.verified[uid] = finalizer
		c.objects.Add(uid)
	}
}

// verifyWaiting lets foreground deletions end once the young types have been listed. A broken type does not
// hold them: a dependent that is missed loses only its place in the order, and is collected later.
func (c *Collector) verifyWaiting(ctx context.Context, deleted byUID) {
	// A failed discovery is logged where it happens, and is one more broken thing that holds nothing here.
	if _ = c.refresh(ctx, false); c.awaitWatches(ctx) == nil {
		for uid := range deleted {
			c.markVerified(uid, metav1.FinalizerDeleteDependents)
		}
	}
}

// verifyOrphaning lets orphan deletions end once a consistent read of every type finds no dependent.
// One that was missed would be left with a dangling reference, and so be deleted.
func (c *Collector) verifyOrphaning(ctx context.Context, deleted byUID) {
	discoveryErr := c.refresh(ctx, true)
	byNamespace := map[string][]*owners.Object{}
	for _, o := range deleted {
		byNamespace[o.Namespace] = append(byNamespace[o.Namespace], o)
	}
	namespaces := slices.Collect(maps.Keys(byNamespace))
	workqueue.ParallelizeUntil(ctx, namespacesAtOnce, len(namespaces), func(i int) {
		found, err := byUID(nil), discoveryErr
		if err == nil {
			found, err = c.findDependents(ctx, namespaces[i], deleted)
		}
		for _, o := range byNamespace[namespaces[i]] {
			if ctx.Err() == nil {
				c.finishCheck(ctx, o, owners.OrphanCheck{Dependent: found[o.UID], Err: err, Retries: c.objects.NumRequeues(o.UID)})
			}
		}
	})
}

func (c *Collector) finishCheck(ctx context.Context, owner *owners.Object, check owners.OrphanCheck) {
	if check.Passed() {
		c.markVerified(owner.UID, metav1.FinalizerOrphanDependents)
		return
	}
	if resource, cause := check.Cause(); resource != "" {
		c.holdOrphaning(ctx, owner, resource, cause)
	} else if cause != nil {
		c.reportHold(ctx, owner, orphanHeld, "discovery", fmt.Sprintf("the orphan deletion is held so that no dependent is lost, until discovery works again: %v", cause))
	}
	c.objects.AddRateLimited(owner.UID)
}

// findDependents reads every collectable type, in a namespace or everywhere, and returns a dependent for each of the owners that has one.
// Comparing resource versions would be cheaper, but the watch of a quiet type shows no progress for a minute or more.
func (c *Collector) findDependents(ctx context.Context, namespace string, wanted byUID) (byUID, error) {
	catalog := c.catalog()
	if unseen := catalog.Incomplete(c.ignored); unseen != nil {
		return nil, unseen
	}
	matters := func(t *owners.Type) bool { return c.ignored.Collects(t) && (t.Namespaced || namespace == "") }
	var mu sync.Mutex
	found := byUID{}
	visit := func(t *owners.Type, meta *metav1.ObjectMeta) {
		for _, ref := range meta.OwnerReferences {
			if wanted[ref.UID] != nil {
				mu.Lock()
				found[ref.UID] = owners.ObjectOf(t, meta)
				mu.Unlock()
			}
		}
	}
	// While a type is broken, each retry should cost one list and not all of them.
	if broken := c.brokenType(matters); broken != nil {
		if err := c.visitAll(ctx, catalog, namespace, func(t *owners.Type) bool { return t.GroupResource() == broken.Resource }, visit); err != nil {
			return nil, err
		}
	}
	return found, c.visitAll(ctx, catalog, namespace, matters, visit)
}

// visitAll lists several types at once, and stops at the first that fails.
func (c *Collector) visitAll(ctx context.Context, catalog *owners.Catalog, namespace string, matters func(*owners.Type) bool, visit func(*owners.Type, *metav1.ObjectMeta)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(typesAtOnce, c.options.Workers))
	for _, t := range catalog.Types {
		if matters(t) {
			group.Go(func() error { return c.list(ctx, t, namespace, visit) })
		}
	}
	return group.Wait()
}

// list makes a consistent read, and names the type in its error.
func (c *Collector) list(ctx context.Context, t *owners.Type, namespace string, visit func(*owners.Type, *metav1.ObjectMeta)) error {
	if err := c.api.reader.List(ctx, t, namespace, func(meta *metav1.ObjectMeta) { visit(t, meta) }); err != nil {
		return &owners.Unseen{Resource: t.GroupResource(), Err: err}
	}
	return nil
}
