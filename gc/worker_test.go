package gc

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestAKindThatHangsDoesNotKeepTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requeued []types.UID
		b := breaker{requeue: func(uid types.UID) { requeued = append(requeued, uid) }, overdue: map[schema.GroupKind]int{}, deferred: map[schema.GroupKind]sets.Set[types.UID]{}}
		var freed atomic.Int32
		slow, quick := schema.GroupKind{Kind: "Slow"}, schema.GroupKind{Kind: "Quick"}
		run := func(kind schema.GroupKind, uid types.UID, length time.Duration) bool {
			return b.run(kind, job{uid: uid, freeWorker: func() { freed.Add(1) }}, func() { time.Sleep(length) })
		}
		go run(slow, "first", time.Minute)
		go run(slow, "second", 2*time.Minute)
		time.Sleep(90 * time.Second)
		if run(slow, "third", 0) || !run(quick, "other", time.Second) || freed.Load() != 2 || b.deferredCount() != 1 {
			t.Errorf("while a request is overdue, %d workers were freed and %d objects wait", freed.Load(), b.deferredCount())
		}
		time.Sleep(time.Minute)
		if !run(slow, "third", 0) || !slices.Equal(requeued, []types.UID{"third"}) {
			t.Errorf("after the last overdue request, %v were requeued", requeued)
		}
	})
}
