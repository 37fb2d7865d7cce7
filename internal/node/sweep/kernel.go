package sweep

import (
	"context"
	"io"
	"net/netip"
	"sync"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/portmap"
)

// kernel is the functions of packages host and portmap through which a pass sees and changes the machine. Tests replace them.
type kernel struct {
	files
	// spawn starts a goroutine. The simulation runs the work at once, to be deterministic.
	spawn func(*sync.WaitGroup, func())

	cgroupHierarchies  func() ([]string, error)
	cgroupsOf          func(pid int) string
	namespaceAt        func(path string) (host.Namespace, error)
	networkNamespaceOf func(pid int) (host.Namespace, error)
	networkMembers     func() (map[host.Namespace][]int, error)
	addresses          func() (map[netip.Addr]string, error)
	hostPorts          func(context.Context) ([]portmap.Mapping, error)
	clearUDPFlows      func(context.Context, []portmap.Forward) error
	mounts             func() (mountTable, error)
	openFiles          func() (*host.OpenFiles, error)
	lock               func(ctx context.Context, path string) (io.Closer, error)
	removeCgroups      func(ctx context.Context, dirs []string) error
	removePin          func(ctx context.Context, path string, namespace host.Namespace) error
	removeTree         func(context.Context, host.Tree) error
	processes          processTable
	namespaceMembers   func(nsType string) (map[host.Namespace][]int, error)
	countMounts        func() (host.MountCounts, error)
}

type mountTable interface {
	Using(dir, name string) (*host.Mount, error)
}

// files is the reads that need no privilege, which only the simulation replaces.
type files interface {
	ReadNames(dir string) ([]string, error)
	Subdirs(dir string) ([]string, error)
	ChildCgroups(dir string) ([]string, error)
	ReadSmall(path string, limit int64) ([]byte, host.Entry, error)
	ReadCgroups(dirs []string) (host.CgroupUse, error)
	Measure(context.Context, host.Tree) (host.Usage, error)
}

type realFiles struct{}

func (realFiles) ReadNames(dir string) ([]string, error)                       { return host.ReadNames(dir) }
func (realFiles) Subdirs(dir string) ([]string, error)                         { return host.Subdirs(dir) }
func (realFiles) ChildCgroups(dir string) ([]string, error)                    { return host.ChildCgroups(dir) }
func (realFiles) ReadCgroups(dirs []string) (host.CgroupUse, error)            { return host.ReadCgroups(dirs) }
func (realFiles) Measure(ctx context.Context, t host.Tree) (host.Usage, error) { return t.Measure(ctx) }
func (realFiles) ReadSmall(path string, limit int64) ([]byte, host.Entry, error) {
	return host.ReadSmall(path, limit)
}

func realKernel(n Node, systemd *host.Systemd) kernel {
	return kernel{
		files: realFiles{}, spawn: (*sync.WaitGroup).Go,
		cgroupHierarchies: host.CgroupHierarchies, cgroupsOf: host.CgroupsOf,
		networkNamespaceOf: host.NetworkNamespaceOf, networkMembers: host.NetworkMembers, addresses: host.Addresses,
		mounts: func() (mountTable, error) { return host.ReadMounts() }, openFiles: host.ReadOpenFiles,
		lock: host.Lock, removeCgroups: systemd.RemoveCgroups, removeTree: new(host.Remover).Remove,
		hostPorts: portmap.Read, clearUDPFlows: portmap.ClearUDPFlows,
		processes: host.Processes{}, namespaceMembers: host.NamespaceMembers, countMounts: host.CountMounts,
		// A pin is a mount, which need not show in the kubelet's mount namespace.
		namespaceAt: func(path string) (namespace host.Namespace, err error) {
			err = n.RuntimeRoot.Do(func() (err error) {
				namespace, err = host.NamespaceAt(n.RuntimeRoot.Plain(path))
				return err
			})
			return namespace, err
		},
		removePin: func(ctx context.Context, path string, namespace host.Namespace) error {
			return n.RuntimeRoot.Do(func() error { return host.RemovePin(ctx, n.RuntimeRoot.Plain(path), namespace) })
		},
	}
}
