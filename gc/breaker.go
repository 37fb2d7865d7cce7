package gc

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// slowRequest is how long a request may keep a worker.
	slowRequest = 2 * time.Second
	// hungPerKind is how many objects must hang at once for their whole kind to be suspected.
	hungPerKind = 5
)

// breaker is a circuit breaker for each kind. It keeps one that hangs, as behind a dead webhook, from taking up every worker.
// An overdue request gives its worker back. While several objects of a kind are overdue, no other request for that kind begins.
type breaker struct {
	requeue func(types.UID)

	mu       sync.Mutex
	circuits map[circuitKey]*circuit
}

// circuitKey keeps retries apart, so that objects which always hang do not hold up the rest of their kind again and again.
type circuitKey struct {
	kind  schema.GroupKind
	retry bool
}

// A circuit exists while one of its requests is overdue.
type circuit struct {
	// overdue counts the requests by the object that they are about.
	overdue  map[types.UID]int
	deferred sets.Set[types.UID]
}

// run makes a job's request about an object. If that would probably hang too, it reports false, and requeues the job later.
func (b *breaker) run(kind schema.GroupKind, about types.UID, j job, request func()) bool {
	key := circuitKey{kind, j.retry}
	b.mu.Lock()
	c := b.circuits[key]
	open := c != nil && (c.overdue[about] > 0 || len(c.overdue) >= hungPerKind)
	if open {
		c.deferred.Insert(j.uid)
	}
	b.mu.Unlock()
	if open {
		return false
	}
	counted := make(chan struct{})
	timer := time.AfterFunc(slowRequest, func() {
		b.beginOverdue(key, about)
		j.freeWorker()
		close(counted)
	})
	request()
	if !timer.Stop() {
		<-counted
		b.endOverdue(key, about)
	}
	return true
}

func (b *breaker) beginOverdue(key circuitKey, about types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.circuits[key] == nil {
		b.circuits[key] = &circuit{overdue: map[types.UID]int{}, deferred: sets.New[types.UID]()}
	}
	b.circuits[key].overdue[about]++
}

func (b *breaker) endOverdue(key circuitKey, about types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.circuits[key]
	if c.overdue[about]--; c.overdue[about] > 0 {
		return
	}
	if delete(c.overdue, about); len(c.overdue) < hungPerKind {
		for uid := range c.deferred {
			b.requeue(uid)
		}
		clear(c.deferred)
	}
	if len(c.overdue) == 0 {
		delete(b.circuits, key)
	}
}

func (b *breaker) deferredCount() (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.circuits {
		n += len(c.deferred)
	}
	return n
}
