// Package backoff paces retries and loops. It imports no client, so rules may use it.
package backoff

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// New gives delays that double from first up to last, without end. Each call of Step gives the next.
func New(first, last time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: last, Steps: math.MaxInt32}
}

// Wakeup lets a loop sleep until something has happened. Calls of Wake that come while it is busy count as one.
type Wakeup chan struct{}

// NewWakeup makes one that is not due.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Wake never blocks.
func (w Wakeup) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// Sleep waits, and reports false if ctx has ended.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err() == nil
}
