//go:build linux

package sweep

import (
	"context"
	"sync"
)

// quota caps the removals of one kind. An attempt that changed nothing gives its place back, so that
// things which can never be removed do not starve the rest pass after pass. A nil quota is no cap.
type quota struct {
	mutex            sync.Mutex
	settled          *sync.Cond
	left, inProgress int
}

func newQuota(k kind, most int) *quota {
	if !k.risky || most == 0 {
		return nil
	}
	q := &quota{left: most}
	q.settled = sync.NewCond(&q.mutex)
	return q
}

// take reports whether one more removal may be tried. If so, settle must follow.
func (q *quota) take(ctx context.Context) bool {
	if q == nil {
		return ctx.Err() == nil
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for q.left == 0 && q.inProgress > 0 {
		q.settled.Wait()
	}
	if q.left == 0 || ctx.Err() != nil {
		return false
	}
	q.left--
	q.inProgress++
	return true
}

func (q *quota) settle(touched bool) {
	if q == nil {
		return
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.inProgress--
	if !touched {
		q.left++
	}
	q.settled.Broadcast()
}
