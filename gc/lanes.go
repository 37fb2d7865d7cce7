package gc

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// patience is how long a request may keep a worker.
const patience = 2 * time.Second

// lanes keep a kind that hangs, as one behind a dead webhook does, from taking up every worker.
// An overdue request gives its worker back, and no other for that kind begins until it has ended.
type lanes struct {
	resume func(types.UID)

	mu      sync.Mutex
	blocked map[schema.GroupKind]*lane
}

type lane struct {
	overdue int
	parked  map[types.UID]struct{}
}

// run makes a request on behalf of a job. If the lane is blocked it reports false, and resumes the job later.
func (l *lanes) run(kind schema.GroupKind, j job, request func()) bool {
	if l.park(kind, j.uid) {
		return false
	}
	counted := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		l.count(kind, 1)
		j.freeWorker()
		close(counted)
	})
	request()
	if !timer.Stop() {
		<-counted
		l.count(kind, -1)
	}
	return true
}

func (l *lanes) park(kind schema.GroupKind, uid types.UID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	blocked := l.blocked[kind]
	if blocked != nil {
		blocked.parked[uid] = struct{}{}
	}
	return blocked != nil
}

func (l *lanes) count(kind schema.GroupKind, overdue int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.blocked == nil {
		l.blocked = map[schema.GroupKind]*lane{}
	}
	if l.blocked[kind] == nil {
		l.blocked[kind] = &lane{parked: map[types.UID]struct{}{}}
	}
	blocked := l.blocked[kind]
	if blocked.overdue += overdue; blocked.overdue == 0 {
		delete(l.blocked, kind)
		for uid := range blocked.parked {
			l.resume(uid)
		}
	}
}

func (l *lanes) parkedCount() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, blocked := range l.blocked {
		n += len(blocked.parked)
	}
	return n
}
