package sweep

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
)

// view is the owners at one moment, and what the kernel says. The kernel's part is costly and seldom
// needed, so each piece is read on first use, which is always after the candidates were listed.
type view struct {
	*owners
	pass *pass
	node *corev1.Node
	// cost is the time spent on reading all this so far.
	cost atomic.Int64
	// reading counts the reads under way, whose cost is not yet known.
	reading atomic.Int32

	cgroups        func() (*cgroupTree, error)
	networkMembers func() (map[host.Namespace][]int, error)
	mounts         func() (mountTable, error)
	openFiles      func() (*host.OpenFiles, error)
	addresses      func() (map[netip.Addr]string, error)
	pinRefs        func() (pinRefs, error)
	manifests      func() ([]byte, error)
	cacheIndex     func() (map[string][]string, error)
	hostPorts      func() (*hostPortRules, error)
	addressHolders func() (map[string]bool, error)
	// workloads remembers workloadProcesses by pod.
	workloads memo[string, []int]
	// members remembers those of IPC and UTS namespaces, by type.
	members   memo[string, map[host.Namespace][]int]
	published memo[bool, publishedVolumes]
	shims     shimView
}

func (p *pass) readView(ctx context.Context) (*view, error) {
	asked := time.Now()
	snapshot, err := p.node.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{owners: newOwners(snapshot, asked, p.options.minAge(p.node.Kubelet)), pass: p, node: snapshot.Node}
	v.skipsHostPorts = !slices.Contains(p.options.Kinds, HostPortKind)
	p.options.Facts.recordOwners(snapshot, v.owners)
	v.cost.Store(int64(time.Since(asked)))
	v.cgroups = lazily(v, p.walkCgroups)
	v.networkMembers = lazily(v, p.kernel.networkMembers)
	v.mounts = lazily(v, p.kernel.mounts)
	v.openFiles = lazily(v, p.kernel.openFiles)
	v.addresses = lazily(v, p.kernel.addresses)
	v.pinRefs = lazily(v, func() (pinRefs, error) {
		// Within the limit of whoever waits for it, or a slow runtime would pass for a hung file system.
		ctx, cancel := context.WithTimeout(ctx, p.options.ItemLimit/2)
		defer cancel()
		return v.readPinRefs(ctx)
	})
	v.cacheIndex = lazily(v, v.readCacheIndex)
	v.hostPorts = lazily(v, func() (*hostPortRules, error) { return p.readHostPorts(ctx) })
	v.addressHolders = lazily(v, p.readAddressHolders)
	v.manifests = lazily(v, p.readManifests)
	return v, nil
}

func lazily[T any](v *view, read func() (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		// A read that begins late must not bring old answers back into use.
		if !v.expired() {
			v.reading.Add(1)
			defer v.reading.Add(-1)
		}
		defer func(started time.Time) { v.cost.Add(int64(time.Since(started))) }(time.Now())
		return read()
	})
}

// expired spaces out the views that serve removals. One for each of many thousand would load the API server
// more than the leaks load the node, and on a flooded node reading them would take all the time.
func (v *view) expired() bool {
	const rest = time.Second
	// A new view would start a slow read again beside the first. The limit is for a read that hangs.
	const restWhileReading = 10 * time.Second
	age := time.Since(v.asked)
	if v.reading.Load() > 0 && age <= restWhileReading {
		return false
	}
	return age > rest+2*time.Duration(v.cost.Load())
}

// viewCache hands out recent views. After one failure it hands out none: the pass removes nothing more.
type viewCache struct {
	read func(context.Context) (*view, error)

	mutex   sync.Mutex
	current *view
	err     error
}

func (f *viewCache) get(ctx context.Context) (*view, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.err == nil && (f.current == nil || f.current.expired()) {
		f.current, f.err = f.read(ctx)
	}
	return f.current, f.err
}

// expire makes the next view a new one.
func (f *viewCache) expire() {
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

// sandboxProcesses finds the processes that forbid removing a sandbox: whatever is in its network
// namespace and, for an orphan, in its pod's cgroups. The sandbox's own processes do not count.
func (v *view) sandboxProcesses(s state.Sandbox, status state.SandboxStatus) ([]int, error) {
	pids, err := v.networkProcesses(status)
	if err != nil {
		return nil, err
	}
	if v.pods[s.PodUID] == nil {
		inCgroups, err := v.workloadProcesses(s.PodUID)
		if err != nil {
			return nil, err
		}
		pids = slices.Concat(pids, inCgroups)
	}
	tree, err := v.cgroups()
	if err != nil {
		return nil, err
	}
	own, err := v.pass.kernel.ReadCgroups(tree.containerDirs(s.ID))
	if err != nil {
		return nil, err
	}
	pids = without(pids, own.PIDs)
	if status.PID != 0 {
		pids = without(pids, []int{status.PID})
	}
	return pids, nil
}

// workloadProcesses finds the processes in a pod's cgroups, apart from those of its sandboxes.
func (v *view) workloadProcesses(podUID string) ([]int, error) {
	return v.workloads.get(podUID, func() ([]int, error) {
		tree, err := v.cgroups()
		if err != nil {
			return nil, err
		}
		all, err := v.pass.kernel.ReadCgroups(tree.podDirs(podUID))
		if err != nil {
			return nil, err
		}
		var sandboxDirs []string
		for _, s := range v.podSandboxes[podUID] {
			sandboxDirs = append(sandboxDirs, tree.containerDirs(s.ID)...)
		}
		own, err := v.pass.kernel.ReadCgroups(sandboxDirs)
		return without(all.PIDs, own.PIDs), err
	})
}

func (v *view) networkProcesses(status state.SandboxStatus) ([]int, error) {
	if status.HostNetwork {
		return nil, nil
	}
	namespace, err := v.networkOf(status)
	if err != nil || namespace == 0 {
		return nil, err
	}
	// CRI-O pins the node's own namespace for a host-network pod.
	if own, err := v.pass.kernel.networkNamespaceOf(os.Getpid()); err != nil || namespace == own {
		return nil, err
	}
	members, err := v.networkMembers()
	return members[namespace], err
}

// networkOf gives a sandbox's network namespace: none if it has lost it, or the runtime does not say.
func (v *view) networkOf(status state.SandboxStatus) (host.Namespace, error) {
	if status.NetworkPin != "" {
		if namespace, err := v.pass.kernel.namespaceAt(status.NetworkPin); err != nil || namespace != 0 {
			return namespace, err
		}
	}
	if status.PID == 0 {
		return 0, nil
	}
	return v.pass.kernel.networkNamespaceOf(status.PID)
}

// without gives a sorted copy. It keeps 0, which stands for any number of processes that cannot be seen.
func without(pids, own []int) []int {
	return sorted(slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid != 0 && slices.Contains(own, pid) }))
}
