package controller

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/swab-gc/swab/internal/kube"
)

// term is one call of Run.
type term struct {
	*Controller
	nodes  *kube.Cache[node]
	events record.EventRecorder
	slots  *slots

	// workers has the last worker of each node. Only assign uses it.
	workers map[string]*worker
	running sync.WaitGroup
}

// order is what a worker was started for. When it changes, the worker is replaced.
type order struct {
	task task
	uid  types.UID
	// heldUntil and list are set only for a drain. The mark may have gone and come back
	// unseen before a new list, so even a drain that has ended starts over then.
	heldUntil int64
	list      int
}

// assign is called for every change that the watch delivers, so that no removal of a mark is missed. It does not block.
func (t *term) assign(ctx context.Context) {
	for name, w := range t.workers {
		if n, found := t.nodes.Get("", name); !found || n.uid != w.uid {
			w.cancel()
			delete(t.workers, name)
		}
	}
	for _, n := range t.nodes.All() {
		last, known := t.workers[n.name]
		var before order
		if known {
			before = last.order
		}
		next := order{task: decide(n, before.task), uid: n.uid}
		if next.task == empty {
			next.heldUntil, next.list = n.heldUntil, t.nodes.Lists()
		}
		if next != before && (known || next.task != nothing) {
			t.workers[n.name] = t.replace(ctx, last, n.name, next)
		}
	}
}

// replace starts a worker once the last has stopped, so that a drain cannot put back a taint that was just removed.
func (t *term) replace(ctx context.Context, last *worker, name string, next order) *worker {
	w := &worker{term: t, order: next, name: name, log: t.Log.With("node", name), done: make(chan struct{})}
	ctx, w.cancel = context.WithCancel(ctx)
	t.running.Go(func() {
		defer close(w.done)
		var before order
		if last != nil {
			last.cancel()
			<-last.done
			before = last.order
		}
		w.work(ctx, before)
	})
	return w
}
