package sweep

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestHungItemsDoNotBlockTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last := make(chan struct{})
		indexes := make([]int, 3*workers+1)
		indexes[3*workers] = 1
		started := time.Now()
		forEach((*sync.WaitGroup).Go, slices.Values(indexes), func(isLast int) {
			if isLast == 1 {
				close(last)
			}
			<-last
		})
		if took := time.Since(started); took != 6*time.Second {
			t.Errorf("the last item waited %s, want three times the 2 s that the manual promises", took)
		}
	})
}

func TestFailuresDoNotUseUpTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newRemovalCap(kind{risky: true}, 3)
		var attempts, removals atomic.Int32
		forEach((*sync.WaitGroup).Go, slices.Values(make([]int, 50)), func(int) {
			if !q.acquire(t.Context()) {
				return
			}
			works := attempts.Add(1) > 20
			time.Sleep(time.Second)
			if works {
				removals.Add(1)
			}
			q.release(works)
		})
		if removals.Load() != 3 || attempts.Load() != 23 {
			t.Errorf("%d removals in %d attempts, want 3 in 23", removals.Load(), attempts.Load())
		}
	})
}
