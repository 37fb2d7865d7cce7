//go:build linux

package host

import (
	"context"
	"fmt"
	"time"
)

// Bounded gives up on work after the limit, even if it is stuck in a system call that no context can end.
func Bounded[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var none T
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan outcome, 1)
	go func() {
		value, err := work(limited)
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-limited.Done():
	}
	// Work that heeds the context is about to return, and knows better what it was waiting for.
	select {
	case o := <-done:
		return o.value, o.err
	case <-time.After(100 * time.Millisecond):
	}
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	return none, fmt.Errorf("no answer within %s", limit.Round(100*time.Millisecond))
}
