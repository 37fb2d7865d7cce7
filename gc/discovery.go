package gc

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

const (
	discoveryPeriod = 30 * time.Second
	// discoveryLag is how long discovery is given to reflect a changed CRD or APIService.
	discoveryLag = 2 * time.Second
	// roundPause lets a burst of changes or deletions share a round of requests.
	roundPause = 50 * time.Millisecond
)

// A refresh is a request for a round of discovery that begins after it was made.
type refresh struct {
	consistent bool
	result     chan error
}

func (c *Collector) refresh(ctx context.Context, consistent bool) error {
	r := refresh{consistent, make(chan error, 1)}
	select {
	case c.refreshes <- r:
		return <-r.result
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Collector) runDiscovery(ctx context.Context) {
	for next := discoveryPeriod; backoff.Sleep(ctx, roundPause); {
		var requests []refresh
		select {
		case <-ctx.Done():
			return
		case <-time.After(next):
			next = discoveryPeriod
		case <-c.apisChanged:
			next = discoveryLag
		case r := <-c.refreshes:
			requests = append(requests, r)
		}
		for more := true; more; {
			select {
			case r := <-c.refreshes:
				requests = append(requests, r)
			default:
				more = false
			}
		}
		err := c.discover(ctx, slices.ContainsFunc(requests, func(r refresh) bool { return r.consistent }))
		if err != nil && ctx.Err() == nil {
			c.log.Warn("discovery failed, and the known types are kept", "error", err)
			next = discoveryLag
		}
		for _, r := range requests {
			r.result <- err
		}
	}
}

func (c *Collector) catalog() *owners.Catalog {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.judge.Catalog
}

// discover replaces the catalog, and makes the watches match it.
func (c *Collector) discover(ctx context.Context, consistent bool) error {
	previous := c.catalog()
	catalog, err := c.api.reader.Discover(ctx, previous, consistent)
	if err != nil {
		return err
	}
	for api, err := range catalog.Failed {
		if previous.Failed[api] == nil {
			c.log.Warn("an API cannot be discovered, and the others go on", "api", api.String(), "error", err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judge.Catalog = catalog
	if slices.Equal(previous.Types, catalog.Types) && maps.EqualFunc(previous.Failed, catalog.Failed, func(_, _ error) bool { return true }) {
		return nil
	}
	wanted := map[schema.GroupResource]*owners.Type{}
	for _, t := range catalog.Types {
		if c.ignored.Collects(t) {
			wanted[t.GroupResource()] = t
		}
	}
	c.matchWatches(ctx, wanted)
	// What was not found while its API was not served says nothing once it is.
	clear(c.judge.Reads)
	c.retryHeld()
	return nil
}

// warnOfUnservedIgnores catches a slip such as "deployments" for "deployments.apps". It is no error, since a CRD may come later.
func (c *Collector) warnOfUnservedIgnores() {
	served := c.catalog().Types
	for _, resource := range c.ignored {
		if resource.Resource != "*" && !slices.ContainsFunc(served, func(t *owners.Type) bool { return t.GroupResource() == resource }) {
			c.log.Warn("a resource to ignore is not served; its name is the plural and the group, as in deployments.apps", "resource", resource.String())
		}
	}
}
