package sweep

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/swab-gc/swab/internal/node/host"
)

const (
	// workers is how many things of one kind are worked on at once.
	workers = 8
	// slowAfter is how long one of them may hold up the queue before the next starts beside it.
	slowAfter = 2 * time.Second
)

func forEach[T any](spawn func(*sync.WaitGroup, func()), items iter.Seq[T], work func(T)) {
	semaphore := make(chan struct{}, workers)
	var group sync.WaitGroup
	for item := range items {
		semaphore <- struct{}{}
		spawn(&group, func() {
			host.GrowStack()
			slow := time.AfterFunc(slowAfter, func() { <-semaphore })
			work(item)
			if slow.Stop() {
				<-semaphore
			}
		})
	}
	group.Wait()
}

// removalCap limits the removals of one kind. An attempt that changed nothing gives its place back, so that
// things which can never be removed do not starve the rest pass after pass. A nil removalCap is no cap.
type removalCap struct {
	mutex            sync.Mutex
	released         *sync.Cond
	left, inProgress int
}

func newRemovalCap(k kind, most int) *removalCap {
	if !k.risky || most == 0 {
		return nil
	}
	c := &removalCap{left: most}
	c.released = sync.NewCond(&c.mutex)
	return c
}

// acquire reports whether one more removal may be tried. If so, release must follow.
func (c *removalCap) acquire(ctx context.Context) bool {
	if c == nil {
		return ctx.Err() == nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for c.left == 0 && c.inProgress > 0 {
		c.released.Wait()
	}
	if c.left == 0 || ctx.Err() != nil {
		return false
	}
	c.left--
	c.inProgress++
	return true
}

func (c *removalCap) release(touched bool) {
	if c == nil {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.inProgress--
	if !touched {
		c.left++
	}
	c.released.Broadcast()
}
