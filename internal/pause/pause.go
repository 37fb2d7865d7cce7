// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"time"
)

// For reports false if ctx has ended.
func For(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err() == nil
}
