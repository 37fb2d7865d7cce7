//go:build unix

package sweep

import (
	"container/heap"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
)

// This file is a model of a node: its kubelet, runtime, CNI plugins and pods. It shares no logic with the judges.

const (
	simPods      = 8
	simAddresses = 24 // few, so that they are soon used again
	simMinAge    = 30 * time.Second
)

type simPod struct {
	uid, name string
	inAPI     bool
	// The kubelet runs the pod until stopAt, even if it has been force-deleted.
	stopAt   time.Time
	finished bool
	// These are its status, which lags.
	reportedIP, reportedContainer string
	// mounted and hasData are about its volume.
	mounted, hasData bool
	sandboxes        []*simSandbox
	attempts         uint32
	teardown         int
}

type simSandbox struct {
	id                      string
	pod                     *simPod
	attempt                 uint32
	created                 time.Time
	starting, listed, ready bool
	pin                     string
	// namespace is 0 once it has gone, and address with it.
	namespace  host.Namespace
	address    netip.Addr
	pid        int
	containers []*simContainer
	// askedAt is when swab last asked for its status.
	askedAt time.Time
}

type simContainer struct {
	id      string
	created time.Time
	// pid is 0 before it starts and after it exits.
	pid    int
	exited bool
}

// A simFile belongs to a sandbox, or else to a pod, and may be a directory or a cgroup.
type simFile struct {
	host.Entry
	content []byte
	pod     *simPod
	sandbox *simSandbox
	pid     *int
	// intruder is when a process that is no pod's entered the namespace of this pin.
	intruder time.Time
}

type simEvent struct {
	at time.Time
	do func()
}

type simEvents []simEvent

func (e simEvents) Len() int           { return len(e) }
func (e simEvents) Less(i, j int) bool { return e[i].at.Before(e[j].at) }
func (e simEvents) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *simEvents) Push(event any)    { *e = append(*e, event.(simEvent)) }
func (e *simEvents) Pop() (last any) {
	*e, last = (*e)[:len(*e)-1], (*e)[len(*e)-1]
	return last
}

type simNode struct {
	*rand.Rand
	root string
	// minAge is 0 on a node whose sandboxes start in one step. Only the order of its reads keeps swab safe there.
	minAge time.Duration
	now    time.Time
	events simEvents
	serial int

	dirs      map[string]map[string]*simFile
	pods      []*simPod
	sandboxes []*simSandbox

	kubeletBack, runtimeBack, apiBack time.Time
	// keptSince is when the Node was marked swab.dev/keep, or zero.
	keptSince time.Time
	// ending stops new pods, leaks and faults.
	ending bool

	simCounts
	violations []string
}

type simCounts struct{ Lifecycles, Faults, Passes, Reads, Removals int }

func (n *simNode) violate(format string, args ...any) {
	n.violations = append(n.violations, fmt.Sprintf(format, args...))
}

func (n *simNode) upTo(most time.Duration) time.Duration {
	return time.Duration(1 + n.Int64N(int64(most)))
}
func (n *simNode) oneIn(count int) bool             { return n.IntN(count) == 0 }
func (n *simNode) leaks() bool                      { return !n.ending && n.oneIn(25) }
func (n *simNode) after(d time.Duration, do func()) { heap.Push(&n.events, simEvent{n.now.Add(d), do}) }

// advance lets the node go on. The clock is synctest's.
func (n *simNode) advance(d time.Duration) {
	until := time.Now().Add(d)
	for len(n.events) > 0 && !n.events[0].at.After(until) {
		event := heap.Pop(&n.events).(simEvent)
		n.now = event.at
		event.do()
	}
	n.now = until
	time.Sleep(d)
}

func (n *simNode) next() int {
	n.serial++
	return n.serial
}

func (n *simNode) newID() string { return fmt.Sprintf("%016x%048x", n.Uint64(), n.next()) }
func (n *simNode) newUUID() string {
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", n.Uint32(), n.next())
}

func splitPath(name string) (dir, base string) {
	i := strings.LastIndexByte(name, '/')
	return name[:i], name[i+1:]
}

func (n *simNode) file(name string) *simFile {
	dir, base := splitPath(name)
	return n.dirs[dir][base]
}

// create reports false if the file is there already.
func (n *simNode) create(name string, f simFile) bool {
	dir, base := splitPath(name)
	if n.dirs[dir][base] != nil {
		return false
	}
	if n.dirs[dir] == nil {
		n.dirs[dir] = map[string]*simFile{}
	}
	f.Inode, f.Changed, f.Size = uint64(n.next()), n.now, int64(len(f.content))
	n.dirs[dir][base] = &f
	return true
}

func (n *simNode) unlink(name string) {
	dir, base := splitPath(name)
	delete(n.dirs[dir], base)
	delete(n.dirs, name)
}

func (n *simNode) unlinkOrLeak(name string) {
	if !n.leaks() {
		n.unlink(name)
	}
}

const simCgroups, simNetwork, simCache = "/cgroup/kubepods", "/networks/lab", "/results"

func (p *simPod) cgroup() string              { return simCgroups + "/pod" + p.uid }
func (n *simNode) podDir(p *simPod) string    { return n.root + "/pods/" + p.uid }
func (n *simNode) logDir(p *simPod) string    { return n.root + "/logs/default_" + p.name + "_" + p.uid }
func (s *simSandbox) cacheEntry() string      { return simCache + "/" + cni.CacheName("lab", s.id, "eth0") }
func reservationOf(address netip.Addr) string { return simNetwork + "/" + address.String() }

func (p *simPod) newest() *simSandbox {
	if len(p.sandboxes) == 0 {
		return &simSandbox{}
	}
	return p.sandboxes[len(p.sandboxes)-1]
}

func (s *simSandbox) unexited() *simContainer {
	if last := len(s.containers) - 1; last >= 0 && !s.containers[last].exited {
		return s.containers[last]
	}
	return nil
}

// addPod uses few names, as a StatefulSet does.
func (n *simNode) addPod() {
	p := &simPod{uid: n.newUUID(), name: fmt.Sprint("web-", n.IntN(simPods)), inAPI: true, stopAt: n.now.Add(2*time.Second + n.upTo(20*time.Second))}
	if n.oneIn(8) {
		p.stopAt = p.stopAt.Add(n.upTo(3 * simMinAge))
	}
	n.pods = append(n.pods, p)
	n.syncPod(p)
}

// syncPod is one step of the kubelet.
func (n *simNode) syncPod(p *simPod) {
	switch {
	case n.now.Before(n.kubeletBack) || n.now.Before(n.runtimeBack) || p.newest().starting:
	case n.now.Before(p.stopAt):
		n.runPod(p)
	case n.tearDown(p):
		n.Lifecycles++
		if n.pods = slices.DeleteFunc(n.pods, func(other *simPod) bool { return other == p }); !n.ending {
			n.addPod()
		}
		return
	}
	n.after(n.upTo(500*time.Millisecond), func() { n.syncPod(p) })
}

func (n *simNode) runPod(p *simPod) {
	s, dir := p.newest(), simFile{Entry: host.Entry{Type: fs.ModeDir}, pod: p}
	c := s.unexited()
	switch {
	case n.create(p.cgroup(), dir), n.create(n.logDir(p), dir):
	case n.create(n.podDir(p), dir):
		p.mounted = n.oneIn(3)
	case !s.ready && s.namespace != 0:
		n.stopSandbox(s)
	case !s.ready:
		n.runSandbox(p)
	case c == nil:
		s.containers = append(s.containers, &simContainer{id: n.newID(), created: n.now})
	case c.pid == 0:
		c.pid = n.next()
		n.create(p.cgroup()+"/"+c.id, simFile{pod: p, pid: &c.pid})
	case p.reportedContainer != c.id && n.now.After(n.apiBack):
		p.reportedIP, p.reportedContainer = s.address.String(), c.id
	case n.oneIn(20):
		n.exit(s)
	}
}

func (n *simNode) exit(s *simSandbox) {
	if c := s.unexited(); c != nil {
		c.pid, c.exited = 0, true
		n.unlinkOrLeak(s.pod.cgroup() + "/" + c.id)
	}
}

// runSandbox makes the network first, and lists the sandbox last, as containerd does.
func (n *simNode) runSandbox(p *simPod) {
	s := &simSandbox{id: n.newID(), pod: p, attempt: p.attempts, created: n.now, starting: true, pin: n.root + "/netns/cni-" + n.newUUID()}
	p.attempts, p.sandboxes, n.sandboxes = p.attempts+1, append(p.sandboxes, s), append(n.sandboxes, s)
	n.startSteps(s, func() {
		s.namespace = host.Namespace(n.next() + 1)
		n.create(s.pin, simFile{sandbox: s})
	}, func() { n.reserve(s) }, func() {
		entry := fmt.Appendf(nil, `{"kind":"cniCacheV1","containerId":%q,"netns":%q,"cniArgs":[["K8S_POD_UID",%q]]}`, s.id, s.pin, p.uid)
		n.create(s.cacheEntry(), simFile{sandbox: s, content: entry})
	}, func() {
		s.pid = n.next()
		n.create(p.cgroup(), simFile{pod: p})
		n.create(p.cgroup()+"/"+s.id, simFile{sandbox: s, pid: &s.pid})
	}, func() { s.starting, s.listed, s.ready = false, true, true })
}

func (n *simNode) startSteps(s *simSandbox, steps ...func()) {
	if len(steps) == 0 || !s.starting {
		return
	}
	if steps[0](); n.minAge == 0 {
		n.startSteps(s, steps[1:]...)
		return
	}
	// A plugin that stalls still keeps to the kubelet's time-out, which is half the minimum age.
	pause := n.upTo(200 * time.Millisecond)
	if n.oneIn(30) {
		pause = n.upTo(n.minAge / 8)
	}
	n.after(pause, func() { n.startSteps(s, steps[1:]...) })
}

func (n *simNode) reserve(s *simSandbox) {
	for i := range simAddresses {
		address := netip.AddrFrom4([4]byte{10, 0, 0, byte(2 + i)})
		if !n.create(reservationOf(address), simFile{sandbox: s, content: []byte(s.id + "\r\neth0")}) {
			continue
		}
		if slices.ContainsFunc(n.sandboxes, func(other *simSandbox) bool { return other.address == address }) {
			n.violate("%s was given out while a network namespace had it", address)
		}
		s.address = address
		return
	}
	n.stopSandbox(s)
	n.forget(s)
}

// stopSandbox runs the plugins' DEL, of which each part can fail to happen.
func (n *simNode) stopSandbox(s *simSandbox) {
	n.exit(s)
	s.starting, s.ready, s.pid = false, false, 0
	n.unlinkOrLeak(s.pod.cgroup() + "/" + s.id)
	if !n.leaks() {
		n.release(func(owner *simSandbox) bool { return owner == s })
	}
	n.unlinkOrLeak(s.cacheEntry())
	if s.address = (netip.Addr{}); !n.leaks() {
		n.unlink(s.pin)
	}
	s.namespace = 0
}

func (n *simNode) release(wanted func(owner *simSandbox) bool) {
	for name, f := range n.dirs[simNetwork] {
		if wanted(f.sandbox) {
			n.unlink(path.Join(simNetwork, name))
		}
	}
}

func (n *simNode) forget(s *simSandbox) {
	same := func(other *simSandbox) bool { return other == s }
	s.listed, s.starting, n.sandboxes, s.pod.sandboxes = false, false, slices.DeleteFunc(n.sandboxes, same), slices.DeleteFunc(s.pod.sandboxes, same)
}

// tearDown takes one step, and reports whether that was the last.
func (n *simNode) tearDown(p *simPod) bool {
	switch p.teardown++; p.teardown {
	case 1:
		n.exit(p.newest())
	case 2:
		if s := p.newest(); s.namespace != 0 && !n.leaks() {
			n.stopSandbox(s)
		}
	case 3:
		if p.mounted && n.leaks() {
			// It stays mounted, or was written to while it was not. In the end a person clears that.
			p.hasData = n.oneIn(2)
			p.mounted = !p.hasData
			n.after(n.upTo(5*simMinAge), func() { p.mounted, p.hasData = false, false })
		} else {
			p.mounted = false
		}
	case 4:
		p.finished, p.reportedContainer = true, ""
	case 5:
		p.inAPI = false
	case 6:
		for _, s := range slices.Clone(p.sandboxes) {
			if !s.ready && !n.leaks() {
				n.forget(s)
			}
		}
	default:
		if !p.newest().ready {
			n.unlinkOrLeak(p.cgroup())
		}
		if n.unlinkOrLeak(n.logDir(p)); !p.mounted && !p.hasData {
			n.unlinkOrLeak(n.podDir(p))
		}
		return true
	}
	return false
}

// restartRuntime abandons the sandboxes that were starting, and leaves what they had.
func (n *simNode) restartRuntime() {
	n.runtimeBack = n.now.Add(n.upTo(5 * time.Second))
	for _, s := range slices.Clone(n.sandboxes) {
		if s.starting {
			s.pid, s.address = 0, netip.Addr{}
			n.forget(s)
		}
	}
}

// reboot keeps only what is on disk. No DEL is run.
func (n *simNode) reboot() {
	n.restartRuntime()
	for _, s := range n.sandboxes {
		n.exit(s)
		s.ready, s.pid, s.namespace, s.address = false, 0, 0, netip.Addr{}
	}
	for name := range n.dirs[simCgroups] {
		n.unlink(simCgroups + "/" + name)
	}
	clear(n.dirs[n.root+"/netns"])
}
