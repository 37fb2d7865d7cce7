package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Call names a piece of work, so that it is not started again while an earlier try still hangs.
type Call struct{ Group, Name string }

// Why Bounded gives no result.
var (
	// ErrHung is work that has outlasted its limit and ignores its context, as a system call on a dead mount does.
	ErrHung = errors.New("no answer")
	// ErrTooManyHung is work that was not started, because too much of its group hangs.
	ErrTooManyHung = fmt.Errorf("not tried, because %d earlier calls like it have not returned", maxHungPerGroup)
)

// maxHungPerGroup bounds threads: each hung system call holds one, and nothing can take it back.
const maxHungPerGroup = 32

// hung has the start of each call that was given up on and has not returned, by group and name.
var hung = hungCalls{since: map[string]map[string]time.Time{}}

type hungCalls struct {
	mutex sync.Mutex
	since map[string]map[string]time.Time
}

func (h *hungCalls) check(call Call) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if since, found := h.since[call.Group][call.Name]; found {
		return fmt.Errorf("%w since %s", ErrHung, since.UTC().Format(time.RFC3339))
	}
	if len(h.since[call.Group]) >= maxHungPerGroup {
		return ErrTooManyHung
	}
	return nil
}

func (h *hungCalls) add(call Call, since time.Time, returned <-chan struct{}) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.since[call.Group] == nil {
		h.since[call.Group] = map[string]time.Time{}
	}
	h.since[call.Group][call.Name] = since
	go func() {
		<-returned
		h.mutex.Lock()
		defer h.mutex.Unlock()
		delete(h.since[call.Group], call.Name)
	}()
}

// Bounded gives up on work after the limit, even if it is stuck in a system call that no context can end.
// Until that work returns, the same call fails at once.
func Bounded[T any](ctx context.Context, call Call, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	var none, value T
	var err error
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	if err := hung.check(call); err != nil {
		return none, err
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	started, returned := time.Now(), make(chan struct{})
	go func() {
		defer close(returned)
		GrowStack()
		value, err = work(limited)
	}()
	select {
	case <-returned:
		return value, err
	case <-limited.Done():
	}
	// Work that heeds the context is about to return, and knows better what it was waiting for.
	select {
	case <-returned:
		return value, err
	case <-time.After(100 * time.Millisecond):
	}
	hung.add(call, started, returned)
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	return none, fmt.Errorf("%w within %s", ErrHung, limit.Round(100*time.Millisecond))
}
