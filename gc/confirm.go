package gc

import (
	"context"
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// confirmWaiting reads live the owners whose foreground deletion condemns a dependent. Such a deletion can be
// turned into an orphaning one, and no precondition on the dependent would show that a watch has missed it.
func (c *Collector) confirmWaiting(ctx context.Context, verdict owners.Verdict) error {
	for _, link := range verdict.Links {
		if link.State != owners.Waiting || link.Live {
			continue
		}
		// Siblings share one read.
		if _, err, _ := c.finding.Do(string(link.Owner.UID), func() (any, error) { return link.Owner, c.stillWaiting(ctx, link.Owner) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Collector) stillWaiting(ctx context.Context, owner *owners.Object) error {
	began := time.Now()
	c.mu.Lock()
	recent := began.Sub(c.confirmed[owner.UID]) < shortLife
	c.mu.Unlock()
	if recent {
		return nil
	}
	meta, err := c.api.Get(ctx, owner.Type, owner.Namespace, owner.Name)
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
