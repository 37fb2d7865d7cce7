// Package backoff paces retries. It imports no client, so rules may use it.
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

// Sleep waits, and reports false if ctx has ended.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err() == nil
}
