package gc

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// shortLife is how long a read may be shared if it can lead to a deletion and yet may change.
const shortLife = time.Second

// decide judges an object, making the live reads that the judge asks for.
func (c *Collector) decide(ctx context.Context, j job, o *owners.Object) (owners.Verdict, error) {
	for {
		verdict, held := c.verdict(o, j.began)
		if verdict.Step != owners.Look {
			return verdict, nil
		}
		for _, link := range verdict.Links {
			if link.State != owners.Unread {
				continue
			}
			// Siblings share one read.
			find := func() (any, error) { return link.Address, c.find(ctx, link.Address, held) }
			var err error
			if !c.lanes.run(link.Address.Kind.GroupKind(), j, func() { _, err, _ = c.finding.Do(fmt.Sprintf("%q", link.Address), find) }) {
				return verdict, errLater
			}
			if err != nil {
				return verdict, err
			}
		}
	}
}

func (c *Collector) verdict(o *owners.Object, since time.Time) (verdict owners.Verdict, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if verdict = c.judge.Verdict(o); c.dropReads(verdict, since.After) {
		verdict = c.judge.Verdict(o)
	}
	_, held = c.held[o.UID]
	return verdict, held
}

// dropReads drops the expired reads that a verdict rests on, and reports whether there were any. It needs the lock.
func (c *Collector) dropReads(verdict owners.Verdict, expired func(time.Time) bool) (dropped bool) {
	for _, link := range verdict.Links {
		if expiry, read := c.expiry[link.Address]; read && expired(expiry) {
			delete(c.judge.Reads, link.Address)
			delete(c.expiry, link.Address)
			dropped = true
		}
	}
	return dropped
}

// find reads an owner live and tells the judge. Its error is for a failure that is not the owner's.
func (c *Collector) find(ctx context.Context, a owners.Address, reported bool) error {
	// An API that is missing from the catalog may only be young.
	if c.catalog().Serving(a.Kind) == nil && (!reported || c.options.CollectUnservedReferences) {
		if err := c.refresh(ctx, true); err != nil {
			return err
		}
		if err := c.awaitWatches(ctx); err != nil {
			return err
		}
	}
	catalog := c.catalog()
	served := catalog.Serving(a.Kind)
	if served != nil && served.Namespaced == (a.Namespace == "") {
		return nil // The address was made without knowing the type's scope.
	}
	read := c.api.Find(ctx, catalog, a)
	if served == nil && read == (owners.Read{}) && c.options.CollectUnservedReferences {
		// The owner may live under another kind, and only a complete graph shows that it does not.
		if unseen := cmp.Or(catalog.FailedAPI(c.ignored), c.brokenType(func(*owners.Type) bool { return true })); unseen != nil {
			read.Err = unseen
		}
	}
	c.remember(a, served, read)
	return ctx.Err()
}

func (c *Collector) remember(a owners.Address, served *owners.Type, read owners.Read) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case served != nil && read.Owner == nil && read.Err == nil:
		c.judge.Graph.Absent(a)
	case served != c.judge.Catalog.Serving(a.Kind): // The answer is to a question that no longer stands.
	case read.Owner == nil || read.Owner.Terminating():
		c.judge.Reads[a], c.expiry[a] = read, time.Now().Add(shortLife)
	default:
		c.judge.Reads[a], c.expiry[a] = read, time.Now().Add(reviewPeriod)
	}
}
