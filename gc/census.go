package gc

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

const scopesAtOnce, typesAtOnce = 4, 5

// census reads every collectable type, in a namespace or everywhere, and returns a dependent for each of the owners that has one.
// Comparing resource versions would be cheaper, but the watch of a quiet type shows no progress for a minute or more.
func (c *Collector) census(ctx context.Context, namespace string, wanted map[types.UID]*owners.Object) (map[types.UID]*owners.Object, error) {
	catalog := c.catalog()
	if unseen := catalog.FailedAPI(c.ignored); unseen != nil {
		return nil, unseen
	}
	if unseen := catalog.Unconfirmed; unseen != nil && !c.ignored.Has(unseen.Resource) {
		return nil, unseen
	}
	matters := func(t *owners.Type) bool { return c.ignored.Collects(t) && (t.Namespaced || namespace == "") }
	var mu sync.Mutex
	found := map[types.UID]*owners.Object{}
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
		if !matters(t) {
			continue
		}
		group.Go(func() error {
			err := c.api.List(ctx, t, namespace, func(meta *metav1.ObjectMeta) { visit(t, meta) })
			if err != nil {
				return &owners.Unseen{Resource: t.GroupResource(), Err: err}
			}
			return nil
		})
	}
	return group.Wait()
}
