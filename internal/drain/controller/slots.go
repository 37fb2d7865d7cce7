package controller

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// askInterval is the pace at which a drain asks for a slot.
	askInterval = 500 * time.Millisecond
	// patience is how long a free slot is kept for one that has stopped asking.
	patience = 4 * askInterval
)

// slots bound how many nodes have pods leaving. They go in order of asking, so that nodes which keep retrying starve nobody.
type slots struct {
	limit int

	mu             sync.Mutex
	holders, queue []*ticket
	// freed is closed, and replaced, whenever a ticket leaves.
	freed chan struct{}
}

// ticket is one drain's place.
type ticket struct {
	askedAt time.Time
	// until is when another may take the slot over, or zero for never.
	until time.Time
}

func newSlots(limit int) *slots { return &slots{limit: limit, freed: make(chan struct{})} }

// take reports whether the ticket has a slot. One that it is given now lasts for term.
func (s *slots) take(t *ticket, term time.Duration, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders = slices.DeleteFunc(s.holders, func(h *ticket) bool { return !h.until.IsZero() && now.After(h.until) })
	if slices.Contains(s.holders, t) {
		return true
	}
	if t.askedAt = now; !slices.Contains(s.queue, t) {
		s.queue = append(s.queue, t)
	}
	s.queue = slices.DeleteFunc(s.queue, func(q *ticket) bool { return now.Sub(q.askedAt) > patience })
	place := slices.Index(s.queue, t)
	if place >= s.limit-len(s.holders) {
		return false
	}
	t.until = now.Add(term)
	s.holders, s.queue = append(s.holders, t), slices.Delete(s.queue, place, place+1)
	return true
}

// await is take, until it succeeds or ctx ends.
func (s *slots) await(ctx context.Context, t *ticket, term time.Duration) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		freed := s.freed
		s.mu.Unlock()
		if s.take(t, term, time.Now()) {
			return true
		}
		select {
		case <-ctx.Done():
		case <-freed:
		case <-time.After(askInterval):
		}
	}
	return false
}

// extend changes how long a slot lasts. It gives none to a ticket that has none.
func (s *slots) extend(t *ticket, until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.until = until
}

// leave gives up the slot, or the place in the queue.
func (s *slots) leave(t *ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	is := func(other *ticket) bool { return other == t }
	s.holders, s.queue = slices.DeleteFunc(s.holders, is), slices.DeleteFunc(s.queue, is)
	close(s.freed)
	s.freed = make(chan struct{})
}
