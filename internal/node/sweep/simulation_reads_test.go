//go:build unix

package sweep

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/node/state"
)

// A simPass is what one pass of swab sees of the model, and does to it. The model goes on before every read.
type simPass struct {
	*simNode
	snapshots int
	// stall is a pause of swab that is yet to come.
	stall time.Duration
	// Every call fails once killed is set, and the next one if failNext is.
	killed, failNext bool
}

// simGrace is how long something may be true before a removal has to have noticed. No call in between takes long.
const simGrace = 15 * time.Second

var errSimulated = errors.New("a simulated fault")

func (p *simPass) read(takes time.Duration) error {
	p.Reads++
	// A pause between the last check and the removal defeats any check, so pauses come only before that.
	if p.stall > 0 && p.snapshots < 2 && p.oneIn(40) {
		takes, p.stall = p.stall, 0
	}
	p.advance(p.upTo(takes))
	failed := p.killed || p.failNext
	if p.failNext = false; failed {
		return errSimulated
	}
	return nil
}

func (p *simPass) readFile() error { return p.read(5 * time.Millisecond) }

func (p *simPass) ask(back *time.Time) error {
	if err := p.read(100 * time.Millisecond); err != nil || p.now.Before(*back) {
		return errSimulated
	}
	return nil
}

func (p *simPass) Snapshot(ctx context.Context) (snapshot state.Snapshot, err error) {
	p.snapshots++
	// The API server and the runtime are asked at once, so either may answer first.
	askAPI := func() {
		err, snapshot.Node = errors.Join(err, p.ask(&p.apiBack)), &corev1.Node{}
		if !p.keptSince.IsZero() {
			snapshot.Node.Labels = keepMark
		}
		err, snapshot.Pods = errors.Join(err, p.ask(&p.apiBack)), p.podsInAPI()
	}
	apiFirst := p.oneIn(2)
	if apiFirst {
		askAPI()
	}
	sandboxes, sandboxesErr := p.Sandboxes(ctx)
	containers, containersErr := p.ContainersOf(ctx, nil)
	if snapshot.Runtime = (state.Inventory{Sandboxes: sandboxes, Containers: containers}); !apiFirst {
		askAPI()
	}
	return snapshot, errors.Join(err, sandboxesErr, containersErr)
}

func (p *simPass) podsInAPI() (pods []corev1.Pod) {
	for _, pod := range p.pods {
		if !pod.inAPI {
			continue
		}
		status := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: pod.reportedIP}
		if pod.finished {
			status.Phase = corev1.PodSucceeded
		} else if pod.reportedContainer != "" {
			status.ContainerStatuses = []corev1.ContainerStatus{{ContainerID: "containerd://" + pod.reportedContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		}
		pods = append(pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pod.name, UID: types.UID(pod.uid)}, Status: status})
	}
	return pods
}

func (p *simPass) Sandboxes(context.Context) (all []state.Sandbox, _ error) {
	if err := p.ask(&p.runtimeBack); err != nil {
		return nil, err
	}
	for _, s := range p.sandboxes {
		if s.listed {
			all = append(all, state.Sandbox{ID: s.id, PodUID: s.pod.uid, Pod: "default/" + s.pod.name, Attempt: s.attempt, Created: s.created, Ready: s.ready, ByKubelet: true, Source: "api"})
		}
	}
	return all, nil
}

func (p *simPass) ContainersOf(_ context.Context, only []state.Sandbox) (all []state.Container, _ error) {
	err := p.ask(&p.runtimeBack)
	for _, s := range p.sandboxes {
		for _, c := range s.containers {
			if only == nil || only[0].ID == s.id {
				all = append(all, state.Container{ID: c.id, SandboxID: s.id, PodUID: s.pod.uid, Name: "main", Exited: c.exited})
			}
		}
	}
	return all, err
}

func (p *simPass) findSandbox(id string) (*simSandbox, error) {
	if err := p.ask(&p.runtimeBack); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(p.sandboxes, func(s *simSandbox) bool { return s.id == id && s.listed }); i >= 0 {
		return p.sandboxes[i], nil
	}
	return nil, state.ErrNoSandbox
}

func (p *simPass) Status(_ context.Context, id string) (state.SandboxStatus, error) {
	s, err := p.findSandbox(id)
	if err != nil {
		return state.SandboxStatus{}, err
	}
	s.askedAt = p.now
	return state.SandboxStatus{Ready: s.ready, PID: s.pid, NetworkPin: s.pin}, nil
}

func (*simPass) CNI(context.Context, cni.Dirs) cni.Setup {
	return cni.Setup{IPAMDirs: []string{"/networks"}, CacheDirs: []string{simCache}}
}

func (p *simPass) ReadNames(dir string) ([]string, error) {
	err := p.readFile()
	return slices.Sorted(maps.Keys(p.dirs[dir])), err
}

func (p *simPass) Subdirs(dir string) ([]string, error) { return p.ReadNames(dir) }

func (p *simPass) ChildCgroups(dir string) ([]string, error) { return p.ReadNames(dir) }

func (p *simPass) ReadSmall(path string, _ int64) ([]byte, host.Entry, error) {
	f, err := p.open(path)
	return f.content, f.Entry, err
}

func (p *simPass) open(path string) (*simFile, error) {
	if err := p.readFile(); err != nil {
		return &simFile{}, err
	}
	if f := p.file(path); f != nil {
		return f, nil
	}
	return &simFile{}, fs.ErrNotExist
}

func (p *simPass) ReadCgroups(dirs []string) (use host.CgroupUse, _ error) {
	for _, dir := range dirs {
		f, err := p.open(dir)
		if errors.Is(err, errSimulated) {
			return use, err
		} else if err == nil {
			use.Found++
			p.addCgroup(&use, dir, f)
		}
	}
	slices.Sort(use.PIDs)
	return use, nil
}

func (p *simPass) addCgroup(use *host.CgroupUse, dir string, f *simFile) {
	for _, f := range append(slices.Collect(maps.Values(p.dirs[dir])), f) {
		if f.pid != nil && *f.pid != 0 {
			use.PIDs = append(use.PIDs, *f.pid)
		}
		if f.Changed.After(use.Changed) {
			use.Changed = f.Changed
		}
	}
}

func (p *simPass) Measure(_ context.Context, tree host.Tree) (host.Usage, error) {
	f, err := p.open(tree.Path())
	if err == nil && f.pod.hasData && !tree.Expected([]string{"volumes", "kubernetes.io~csi", "pv", "mount", "data"}, host.Entry{}) {
		err = &os.PathError{Path: tree.Path() + "/data", Err: host.ErrUnexpected}
	}
	return host.Usage{Newest: host.Change{Time: f.Changed}}, err
}

// simMounts has the names of the pod directories with a mount in them.
type simMounts map[string]*host.Mount

func (m simMounts) Using(_, name string) (*host.Mount, error) { return m[name], nil }

func (p *simPass) readMounts() (mountTable, error) {
	table, err := simMounts{}, p.readFile()
	for name, f := range p.dirs[p.root+"/pods"] {
		if f.pod.mounted {
			table[name] = &host.Mount{Point: name}
		}
	}
	return table, err
}

func (p *simPass) readMembers() (map[host.Namespace][]int, error) {
	members, err := map[host.Namespace][]int{}, p.readFile()
	for _, f := range p.dirs[p.root+"/netns"] {
		pids := []int{f.sandbox.pid}
		if c := f.sandbox.unexited(); c != nil {
			pids = append(pids, c.pid)
		}
		if !f.intruder.IsZero() {
			pids = append(pids, 1)
		}
		members[host.Namespace(f.Inode)] = slices.DeleteFunc(pids, func(pid int) bool { return pid == 0 })
	}
	return members, err
}

func (p *simPass) readAddresses() (map[netip.Addr]string, error) {
	addresses, err := map[netip.Addr]string{}, p.readFile()
	for _, s := range p.sandboxes {
		addresses[s.address] = s.pin
	}
	return addresses, err
}

func (p *simPass) cgroupOf(pid int) string {
	err := p.readFile()
	if i := slices.IndexFunc(p.sandboxes, func(s *simSandbox) bool { return s.pid == pid }); err == nil && i >= 0 {
		return p.sandboxes[i].id
	}
	return ""
}

func (p *simPass) kernel() kernel {
	return kernel{
		files: p, spawn: func(_ *sync.WaitGroup, work func()) { work() },
		cgroupHierarchies: func() ([]string, error) { return []string{"/cgroup"}, nil },
		cgroupsOf:         p.cgroupOf, networkMembers: p.readMembers, addresses: p.readAddresses, mounts: p.readMounts,
		namespaceAt: func(path string) (host.Namespace, error) {
			f, err := p.open(path)
			return host.Namespace(f.Inode), ignore(err, fs.ErrNotExist)
		},
		networkNamespaceOf: func(int) (host.Namespace, error) { return 0, p.readFile() },
		openFiles:          func() (*host.OpenFiles, error) { return &host.OpenFiles{}, p.readFile() },
		hostPorts:          func(context.Context) ([]portmap.Mapping, error) { return nil, nil },
		lock:               func(context.Context, string) (io.Closer, error) { return io.NopCloser(nil), p.read(time.Second) },
		removeCgroups:      func(_ context.Context, dirs []string) error { return p.remove(dirs[0], nil) },
		removePin:          func(_ context.Context, path string, _ host.Namespace) error { return p.remove(path, nil) },
		removeTree:         func(_ context.Context, tree host.Tree) error { return p.remove(tree.Path(), tree.Expected) },
	}
}

func (p *simPass) remove(path string, expected func([]string, host.Entry) bool) error {
	f, err := p.open(path)
	if err != nil {
		return err
	}
	var use host.CgroupUse
	// The kernel refuses a cgroup that has a process, and the removal routine whatever it did not expect.
	if p.addCgroup(&use, path, f); len(use.PIDs) > 0 {
		return errSimulated
	} else if expected != nil && !expected(nil, f.Entry) {
		return host.ErrUnexpected
	}
	switch {
	case f.inUse():
		p.violate("%s was removed, and a live pod has it", path)
	case strings.Contains(path, "/pods/") && (f.pod.mounted || f.pod.hasData):
		p.violate("%s was removed with a volume's data", path)
	case p.longSince(f.intruder):
		p.violate("%s was removed, long after a process had entered it", path)
	}
	p.unlink(path)
	p.removed(path)
	return nil
}

func (p *simPass) RemoveSandbox(_ context.Context, id string) error {
	s, err := p.findSandbox(id)
	if err != nil {
		return ignore(err, state.ErrNoSandbox)
	}
	// A kubelet that has not heard of a force-deletion can start a container in the very last moment. No check can see that.
	if c := s.unexited(); s.inUse() || c != nil && c.created.Before(s.askedAt) {
		p.violate("sandbox %s was removed, and has a live pod or a container", id)
	}
	p.stopSandbox(s)
	p.forget(s)
	p.removed(id)
	return nil
}

func (p *simPass) longSince(at time.Time) bool { return !at.IsZero() && p.now.Sub(at) > simGrace }

func (p *simPass) removed(what string) {
	if p.Removals++; p.longSince(p.keptSince) {
		p.violate("%s was removed, long after the node was marked swab.dev/keep", what)
	}
	if p.oneIn(20) && !p.ending {
		p.advance(p.upTo(2 * simMinAge)) // It was slow to return.
	}
}

func (s *simSandbox) inUse() bool { return (s.starting || s.ready) && s.pod.inAPI && !s.pod.finished }

// hasLongRun holds for a pod that was force-deleted too.
func (s *simSandbox) hasLongRun() bool {
	c := s.unexited()
	return c != nil && time.Since(c.created) > simGrace
}

func (f *simFile) inUse() bool {
	if f.sandbox != nil {
		return f.sandbox.inUse() || f.sandbox.hasLongRun()
	}
	// A container's cgroup is in use only while it has a process.
	return f.pid == nil && (f.pod.inAPI || f.pod.newest().hasLongRun())
}
