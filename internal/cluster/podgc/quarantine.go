package podgc

import (
	"maps"
	"sync"
	"time"
)

// quarantine times how long nodes have been missing. A kubelet that registers again is back within seconds,
// with its pods still running. A restart of the collector only makes the wait longer.
type quarantine struct {
	length time.Duration

	mu    sync.Mutex
	since map[string]time.Time
}

// update starts the clock for nodes that are newly missing, and forgets all others.
func (q *quarantine) update(missing map[string]bool, now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	since := make(map[string]time.Time, len(missing))
	for name := range missing {
		if since[name] = q.since[name]; since[name].IsZero() {
			since[name] = now
		}
	}
	q.since = since
}

// release forgets the nodes that are back, even if they go again before the next pass.
func (q *quarantine) release(back func(name string) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.since, func(name string, _ time.Time) bool { return back(name) })
}

func (q *quarantine) over(name string, now time.Time) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	since, missing := q.since[name]
	return missing && now.Sub(since) >= q.length
}
