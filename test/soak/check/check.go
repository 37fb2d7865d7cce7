// Package check is the soak's referee. It watches the cluster by its own means, and imports nothing of swab.
package check

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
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

// Violation notes a broken safety rule, once.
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

// Removal is a line of an agent's log.
type Removal struct {
	Time                                   time.Time
	Msg, Kind, Name, Pod, Reason, Evidence string
}

const shortID = 12

var (
	anyID       = regexp.MustCompile(`[0-9a-f]{32,64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	abbreviated = regexp.MustCompile(`[0-9a-f]{12}`)
)

// Removals reads an agent's log. To have removed a thing whose pod, sandbox or container was in use later is a violation.
func (r *Record) Removals(log []byte) (removals []Removal) {
	for text := range bytes.Lines(log) {
		var line Removal
		if json.Unmarshal(text, &line) != nil || line.Msg != "removed" {
			continue
		}
		removals = append(removals, line)
		ids := anyID.FindAllString(line.Name, -1)
		if line.Kind == "ipam" { // Its name is an address, which passes from one sandbox to the next.
			ids = abbreviated.FindAllString(line.Evidence, 1)
		}
		for _, id := range ids {
			r.mu.Lock()
			live := r.lastLive[id]
			r.mu.Unlock()
			if live.After(line.Time) {
				r.Violation("%s %s was removed at %s (%s), and %s was in use at %s",
					line.Kind, line.Name, line.Time.Format(time.TimeOnly), line.Evidence, id, live.Format(time.TimeOnly))
			}
		}
	}
	return removals
}
