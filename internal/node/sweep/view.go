//go:build linux

package sweep

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/host"
)

// view is the witnesses at one moment, and what the kernel says. The kernel's part is costly and seldom
// needed, so each piece is read on first use, which is always after the candidates were listed.
type view struct {
	*witnesses
	pass *pass
	node *corev1.Node
	// cost is the time spent on reading all this so far.
	cost atomic.Int64

	cgroups        func() (*cgroupTree, error)
	networkMembers func() (map[host.Namespace][]int, error)
	mounts         func() (*host.Mounts, error)
	openFiles      func() (*host.OpenFiles, error)
	addresses      func() (map[netip.Addr]string, error)
	claimedPins    func() (pinClaims, error)
	manifests      func() ([]byte, error)
	// workloads remembers workloadProcesses by pod.
	workloads memo[string, []int]
}

func (p *pass) look(ctx context.Context) (*view, error) {
	asked := time.Now()
	snapshot, err := p.node.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return p.newView(ctx, snapshot, asked), nil
}

func (p *pass) newView(ctx context.Context, snapshot node.Snapshot, asked time.Time) *view {
	v := &view{witnesses: newWitnesses(snapshot, asked, p.options.MinAge), pass: p, node: snapshot.Node}
	v.cost.Store(int64(time.Since(asked)))
	v.cgroups = lazily(v, p.walkCgroups)
	v.networkMembers = lazily(v, host.NetworkMembers)
	v.mounts = lazily(v, host.ReadMounts)
	v.openFiles = lazily(v, host.ReadOpenFiles)
	v.addresses = lazily(v, host.Addresses)
	v.claimedPins = lazily(v, func() (pinClaims, error) { return v.readPinClaims(ctx) })
	v.manifests = lazily(v, p.readManifests)
	return v
}

func lazily[T any](v *view, read func() (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		defer func(started time.Time) { v.cost.Add(int64(time.Since(started))) }(time.Now())
		return read()
	})
}

// expired spaces out the views that serve removals. One for each of many thousand would load the API server
// more than the leaks load the node, and on a flooded node reading them would take all the time.
func (v *view) expired() bool {
	const rest = time.Second
	return time.Since(v.asked) > rest+2*time.Duration(v.cost.Load())
}

// freshViews hands out recent views. After one failure it hands out none: the pass has gone blind.
type freshViews struct {
	look func(context.Context) (*view, error)

	mutex   sync.Mutex
	current *view
	err     error
}

func (f *freshViews) get(ctx context.Context) (*view, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.err == nil && (f.current == nil || f.current.expired()) {
		f.current, f.err = f.look(ctx)
	}
	return f.current, f.err
}

// expire makes the next view a new one.
func (f *freshViews) expire() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.current = nil
}

// memo computes a value once for each key.
type memo[K comparable, V any] struct{ entries sync.Map }

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	once, _ := m.entries.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}
