package podgc

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
)

const (
	workers = 10
	// passLimit ends a pass that slow answers hold up, so that the next can put more urgent pods first.
	passLimit = 2 * time.Minute
)

// attempts is what earlier passes did about pods that still look like garbage.
type attempts map[types.UID]attempt

type attempt struct {
	// settled pods need nothing more: the watch has yet to show that, or this is a dry run.
	settled bool
	// setbacks counts the tries that failed, or that a live read called off.
	setbacks int
}

// schedule picks the pods for one pass. Those that failed before go last, so that they cannot use up the cap for ever.
func schedule(found []garbage, before attempts, limit int) (due []garbage, left int, after attempts) {
	after = attempts{}
	for _, g := range found {
		tried, known := before[g.uid]
		if known {
			after[g.uid] = tried
		}
		if !tried.settled {
			due = append(due, g)
		}
	}
	slices.SortStableFunc(due, func(a, b garbage) int { return cmp.Compare(after[a.uid].setbacks, after[b.uid].setbacks) })
	if limit > 0 && len(due) > limit {
		return due[:limit], len(due) - limit, after
	}
	return due, 0, after
}

func (c *Collector) pass(ctx context.Context, v *view, before attempts) attempts {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	blind := v.err()
	now := time.Now()
	situations := v.observe(now)
	due, left, after := schedule(c.judge(situations, now), before, c.MaxDeletions)

	results := make([]result, len(due))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, g := range due {
		group.Go(func() error {
			if ctx.Err() == nil {
				results[i] = c.collect(ctx, v, g)
			}
			return nil
		})
	}
	_ = group.Wait()

	for i, g := range due {
		switch results[i] {
		case "":
			left++
		case failed, spared:
			after[g.uid] = attempt{setbacks: after[g.uid].setbacks + 1}
		default:
			after[g.uid] = attempt{settled: true}
		}
	}
	if left > 0 {
		c.Log.Info("left pods for the next pass", "pods", left, "cap", c.MaxDeletions)
	}
	c.metrics.passed(situations, left, blind == nil)
	return after
}
