// Package check is the soak's referee. It watches the cluster by its own means, and imports nothing of swab.
package check

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Record is what the referee has seen.
type Record struct {
	mu         sync.Mutex
	violations []string
	// lastLive is the latest moment at which an id is known to have been in use.
	lastLive map[string]time.Time
}

// NewRecord returns an empty record.
func NewRecord() *Record { return &Record{lastLive: map[string]time.Time{}} }

// Violation notes a broken promise, once.
func (r *Record) Violation(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.violations, text) {
		r.violations = append(r.violations, text)
	}
}

// Violations returns those so far, oldest first.
func (r *Record) Violations() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.violations)
}

// Live notes that ids were in use at a moment, or later.
func (r *Record) Live(at time.Time, ids ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		if at.After(r.lastLive[id]) {
			r.lastLive[id] = at
		}
	}
}
