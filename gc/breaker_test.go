package gc

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

func TestAKindThatHangsDoesNotKeepTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requeued []types.UID
		b := breaker{requeue: func(uid types.UID) { requeued = append(requeued, uid) }, circuits: map[circuitKey]*circuit{}}
		var freed atomic.Int32
		slow, quick := schema.GroupKind{Kind: "Slow"}, schema.GroupKind{Kind: "Quick"}
		run := func(kind schema.GroupKind, uid types.UID, retry bool, length time.Duration) bool {
			return b.run(kind, uid, job{uid: uid, retry: retry, freeWorker: func() { freed.Add(1) }}, func() { time.Sleep(length) })
		}
		hang := func(count int, retry bool, length time.Duration) {
			for i := range count {
				go run(slow, types.UID(fmt.Sprint(length, i)), retry, length)
			}
			time.Sleep(3 * time.Second)
		}
		hang(20, true, time.Minute)
		hang(4, false, 3*time.Minute)
		if !run(slow, "fresh", false, 0) {
			t.Error("a few objects that hang, and many that have hung before, stop their kind")
		}
		hang(1, false, 2*time.Minute)
		if run(slow, "late", false, 0) || !run(quick, "other", false, time.Second) || freed.Load() != 25 || b.deferredCount() != 1 {
			t.Errorf("while a kind hangs, %d workers were freed and %d objects wait", freed.Load(), b.deferredCount())
		}
		time.Sleep(2 * time.Minute)
		if !run(slow, "late", false, 0) || b.deferredCount() != 0 || !slices.Equal(requeued, []types.UID{"late"}) {
			t.Errorf("once fewer hang, %v were requeued", requeued)
		}
		if time.Sleep(time.Hour); b.deferredCount()+len(b.circuits) > 0 {
			t.Errorf("%v are left", b.circuits)
		}
	})
}
