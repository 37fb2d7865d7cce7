//go:build linux

package sweep

import (
	"context"
	"sync"
	"time"

	"github.com/swab-gc/swab/internal/host"
)

// view is the witnesses at one moment, and what the kernel says. The kernel's part is costly and seldom
// needed, so each piece is read on first use, which is always after the candidates were listed.
type view struct {
	*witnesses
	pass *pass

	cgroups        func() (*cgroupTree, error)
	networkMembers func() (map[host.Namespace][]int, error)
	// workloads remembers workloadProcesses by pod.
	workloads memo[string, []int]
}

func (p *pass) look(ctx context.Context) (*view, error) {
	asked := time.Now()
	snapshot, err := p.node.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return &view{
		witnesses:      newWitnesses(snapshot, asked, p.options.MinAge),
		pass:           p,
		cgroups:        sync.OnceValues(p.walkCgroups),
		networkMembers: sync.OnceValues(host.NetworkMembers),
	}, nil
}

// viewLife is how long one view serves removals. Asking the witnesses for each of many thousand would
// load the API server more than the leaks load the node.
const viewLife = time.Second

// freshViews hands out recent views. After one failure it hands out none: the pass has gone blind.
type freshViews struct {
	look func(context.Context) (*view, error)

	mutex   sync.Mutex
	current *view
	expires time.Time
	err     error
}

func (f *freshViews) get(ctx context.Context) (*view, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.err == nil && !time.Now().Before(f.expires) {
		f.current, f.err = f.look(ctx)
		f.expires = time.Now().Add(viewLife)
	}
	return f.current, f.err
}

// expire makes the next view a new one.
func (f *freshViews) expire() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.expires = time.Time{}
}

// memo computes a value once for each key.
type memo[K comparable, V any] struct{ entries sync.Map }

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	once, _ := m.entries.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}
