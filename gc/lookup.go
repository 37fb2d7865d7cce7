package gc

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// shortReadTTL is how long a read may be shared if it can lead to a deletion and yet may change.
const shortReadTTL = time.Second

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
			if !c.breaker.run(link.Address.Kind.GroupKind(), j, func() { _, err, _ = c.lookups.Do(fmt.Sprintf("%q", link.Address), find) }) {
				return verdict, errDeferred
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
		if read, found := c.judge.Reads[link.Address]; found && expired(read.Expires) {
			delete(c.judge.Reads, link.Address)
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
	read := c.api.reader.Find(ctx, catalog, a)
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
	if read.Expires = time.Now().Add(resyncPeriod); read.Owner == nil || read.Owner.Terminating() {
		read.Expires = time.Now().Add(shortReadTTL)
	}
	switch {
	case served != nil && read.Owner == nil && read.Err == nil:
		c.judge.Graph.Absent(a)
	case served == c.judge.Catalog.Serving(a.Kind): // Otherwise the API has changed since the read.
		c.judge.Reads[a] = read
	}
}

// confirmWaiting reads live the owners whose foreground deletion makes a dependent garbage. Such a deletion can be
// turned into an orphaning one, and no precondition on the dependent would show that a watch has missed it.
func (c *Collector) confirmWaiting(ctx context.Context, verdict owners.Verdict) error {
	for _, link := range verdict.Links {
		if link.State != owners.Waiting || link.Live {
			continue
		}
		// Siblings share one read.
		if _, err, _ := c.lookups.Do(string(link.Owner.UID), func() (any, error) { return link.Owner, c.stillWaiting(ctx, link.Owner) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Collector) stillWaiting(ctx context.Context, owner *owners.Object) error {
	began := time.Now()
	c.mu.Lock()
	recent := began.Sub(c.confirmed[owner.UID]) < shortReadTTL
	c.mu.Unlock()
	if recent {
		return nil
	}
	meta, err := c.api.reader.Get(ctx, owner.Type, owner.Namespace, owner.Name)
	if err != nil {
		return fmt.Errorf("confirm that %s is in foreground deletion: %w", owner, err)
	}
	if meta != nil && meta.UID == owner.UID && !owners.ObjectOf(owner.Type, meta).Waiting() {
		return fmt.Errorf("%s is no longer in foreground deletion, and the watch of its type has not delivered that", owner)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.judge.Graph.Get(owner.UID) != nil {
		c.confirmed[owner.UID] = began
	}
	return nil
}
