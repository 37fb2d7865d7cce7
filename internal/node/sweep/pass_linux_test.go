package sweep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// fakeNode has its files in a temporary directory, and plain values for its API server, runtime and kernel.
type fakeNode struct {
	dir     string
	must    func(error)
	options Options

	mutex     sync.Mutex
	snapshot  state.Snapshot
	snapshots int
	// onRecheck runs before the second snapshot, which is the one for removals.
	onRecheck                                             func()
	statuses                                              map[string]state.SandboxStatus
	snapshotErr, statusErr, removeErr, lockErr, kernelErr error

	// pins and mounts are by the name of an entry.
	pins               map[string]host.Namespace
	mounts             map[string]*host.Mount
	members            map[host.Namespace][]int
	addresses          map[netip.Addr]string
	open               host.OpenFiles
	cgroupsOfProcesses string
	portmap            fakePortmap
	flannelDirs        []string

	runtimeName   string
	kubeletRuns   bool
	shims         fakeShims
	mountCounts   map[string]int
	onCountMounts func()
}

func newFakeNode(dir string, must func(error)) *fakeNode {
	n := &fakeNode{
		dir: dir, must: must, snapshot: state.Snapshot{Node: &corev1.Node{}}, statuses: map[string]state.SandboxStatus{},
		pins: map[string]host.Namespace{}, mounts: map[string]*host.Mount{}, members: map[host.Namespace][]int{}, addresses: map[netip.Addr]string{},
	}
	n.runtimeName, n.shims.stateDir, n.mountCounts = "containerd", dir+"/state", map[string]int{}
	n.options = Options{Kinds: Kinds(), Policy: RemoveAll{}, CallLimit: time.Minute, ItemLimit: time.Minute, Dirs: Dirs{
		NetworkPins: []string{dir + "/netns"}, PodLogs: []string{dir + "/logs"}, ContainerLogs: []string{dir + "/links"}, StaticPods: []string{dir + "/manifests"},
	}}
	return n
}

func (n *fakeNode) Snapshot(context.Context) (state.Snapshot, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.snapshots++; n.snapshots == 2 && n.onRecheck != nil {
		n.onRecheck()
	}
	snapshot := n.snapshot
	snapshot.Runtime.Sandboxes = slices.Clone(snapshot.Runtime.Sandboxes)
	return snapshot, n.snapshotErr
}

func (n *fakeNode) Sandboxes(context.Context) ([]state.Sandbox, error) {
	return slices.Clone(n.snapshot.Runtime.Sandboxes), nil
}

func (n *fakeNode) CNI(context.Context, cni.Dirs) cni.Setup {
	return cni.Setup{IPAMDirs: []string{n.dir + "/networks"}, CacheDirs: []string{n.dir + "/results"}, FlannelDirs: n.flannelDirs}
}

func (n *fakeNode) Status(_ context.Context, id string) (state.SandboxStatus, error) {
	return n.statuses[id], n.statusErr
}

func (n *fakeNode) ContainersOf(_ context.Context, sandboxes []state.Sandbox) ([]state.Container, error) {
	return slices.DeleteFunc(slices.Clone(n.snapshot.Runtime.Containers), func(c state.Container) bool { return c.SandboxID != sandboxes[0].ID }), nil
}

func (n *fakeNode) RemoveSandbox(_ context.Context, id string) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.removeErr == nil {
		n.snapshot.Runtime.Sandboxes = slices.DeleteFunc(n.snapshot.Runtime.Sandboxes, func(s state.Sandbox) bool { return s.ID == id })
	}
	return n.removeErr
}

func (n *fakeNode) Using(_, name string) (*host.Mount, error) { return n.mounts[name], nil }

func (n *fakeNode) node() Node {
	return Node{Reader: n, Runtime: n, DeleteHostPorts: n.deleteHostPorts, RuntimeName: n.runtimeName, RuntimeSocket: n.dir + "/runtime.sock", RuntimePID: 1, Containerd: &n.shims,
		Kubelet: state.Kubelet{Root: n.dir, Running: n.kubeletRuns}}
}

func (n *fakeNode) hierarchies() []string { return []string{n.dir + "/cpu", n.dir + "/pids"} }

const nodeNetwork host.Namespace = 1

func (n *fakeNode) kernel() kernel {
	return kernel{
		files: realFiles{}, spawn: (*sync.WaitGroup).Go,
		cgroupHierarchies:  func() ([]string, error) { return n.hierarchies(), n.kernelErr },
		cgroupsOf:          func(int) string { return n.cgroupsOfProcesses },
		namespaceAt:        func(path string) (host.Namespace, error) { return n.pins[filepath.Base(path)], nil },
		networkNamespaceOf: func(int) (host.Namespace, error) { return nodeNetwork, nil },
		networkMembers:     func() (map[host.Namespace][]int, error) { return n.members, n.kernelErr },
		addresses:          func() (map[netip.Addr]string, error) { return n.addresses, n.kernelErr },
		mounts:             func() (mountTable, error) { return n, n.kernelErr },
		openFiles:          func() (*host.OpenFiles, error) { return &n.open, n.kernelErr },
		lock:               func(context.Context, string) (io.Closer, error) { return io.NopCloser(nil), n.lockErr },
		hostPorts:          n.hostPorts,
		clearUDPFlows:      n.clearUDPFlows,
		removePin:          func(_ context.Context, path string, _ host.Namespace) error { return os.Remove(path) },
		processes:          &n.shims,
		countMounts:        n.countMounts,
		namespaceMembers:   func(string) (map[host.Namespace][]int, error) { return n.members, n.kernelErr },
		removeCgroups: func(_ context.Context, dirs []string) (err error) {
			for _, dir := range dirs {
				err = errors.Join(err, os.RemoveAll(dir))
			}
			return err
		},
		removeTree: func(ctx context.Context, tree host.Tree) error {
			if _, err := tree.Measure(ctx); err != nil {
				return err
			}
			return os.RemoveAll(tree.Path())
		},
	}
}

func (n *fakeNode) add(facts ...fact) {
	for _, add := range facts {
		add(&n.snapshot)
	}
}

func (n *fakeNode) write(path, content string) {
	path = filepath.Join(n.dir, path)
	n.must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.must(os.WriteFile(path, []byte(content), 0o600))
}

func (n *fakeNode) cgroup(path, pids string) { n.write("cpu/"+path+"/cgroup.procs", pids) }

const (
	podCgroupPath = "kubepods/burstable/pod" + testUID
	addressPath   = "networks/lab/10.0.0.2"
	entryPath     = "results/lab-" + testID + "-eth0"
	pinName       = "cni-" + testUID
	logPath       = "logs/default_web_" + testUID + "/main/0.log"
	linkPath      = "links/web_default_main-" + testID + ".log"
	csiPath       = "/volumes/kubernetes.io~csi/pv/vol_data.json"
)

func (n *fakeNode) reserve() { n.write(addressPath, testID+"\r\neth0") }
func (n *fakeNode) podDir()  { n.write("pods/"+testUID+"/etc-hosts", "x") }

func (n *fakeNode) cache() {
	n.write(entryPath, fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q,"netns":%q,"cniArgs":[["K8S_POD_UID",%q]]}`, testID, pinName, testUID))
}

func (n *fakeNode) pin(members ...int) {
	n.write("netns/"+pinName, "")
	n.pins[pinName], n.members[2] = 2, members
}

// leftovers is everything that a pod can leave behind, apart from its sandbox.
func (n *fakeNode) leftovers() {
	n.cgroup(podCgroupPath, "")
	n.cgroup(podCgroupPath+"/"+testID, "")
	n.reserve()
	n.cache()
	n.pin()
	n.podDir()
	n.write(logPath, "x")
	n.must(os.Symlink(n.dir+"/"+logPath, n.dir+"/"+linkPath))
}

func (n *fakeNode) files() (paths []string) {
	n.must(filepath.WalkDir(n.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// sweep gives a line for each finding and for each source that was not seen.
func (n *fakeNode) sweep(ctx context.Context) (lines []string) {
	r := run(ctx, n.node(), n.options, n.kernel())
	for f := range r.All() {
		lines = append(lines, f.Kind+": "+outcome(f))
	}
	for _, unseen := range r.Unseen {
		lines = append(lines, "unseen: "+unseen.Source)
	}
	return lines
}

func emptyNode(t *testing.T) *fakeNode {
	n := newFakeNode(t.TempDir(), func(err error) {
		if err != nil {
			t.Error(err)
		}
	})
	for _, dir := range []string{"cpu", "pids", "networks", "results", "netns", "pods", "logs", "links", "manifests"} {
		n.must(os.Mkdir(n.dir+"/"+dir, 0o755))
	}
	return n
}

func TestOneSweepRemovesASandboxAndAllThatItHeld(t *testing.T) {
	n := emptyNode(t)
	n.leftovers()
	n.add(listed())
	n.statuses[testID] = state.SandboxStatus{NetworkPin: pinName}
	want := []string{
		"sandbox: garbage PodGone removed", "cgroup: garbage PodGone removed", "ipam: garbage SandboxGone removed",
		"cni-cache: garbage SandboxGone removed", "netns: garbage SandboxGone removed", "pod-dir: garbage PodGone removed",
		"pod-log: garbage PodGone removed", "pod-log: garbage DanglingLink removed",
	}
	if diff := cmp.Diff(want, n.sweep(t.Context())); diff != "" {
		t.Error(diff)
	}
	if left := n.files(); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

type fakePolicy struct{ allows, confirms *bool }

func (p fakePolicy) Allows(*corev1.Node) bool      { return *p.allows }
func (p fakePolicy) Confirmed(report.Finding) bool { return *p.confirms }

func TestASweepDoesNotRemove(t *testing.T) {
	for name, test := range map[string]struct {
		setUp func(*fakeNode)
		want  []string
	}{
		"anything of a live pod": {func(n *fakeNode) {
			n.leftovers()
			n.add(apiPod(reportsRunning), listed(ready))
			n.statuses[testID] = state.SandboxStatus{Ready: true, NetworkPin: pinName}
		}, nil},
		"anything in a scan":       {func(n *fakeNode) { n.podDir(); n.options.Policy = nil }, []string{"pod-dir: garbage PodGone"}},
		"a kind that was left out": {func(n *fakeNode) { n.podDir(); n.options.Kinds = []string{"ipam"} }, nil},
		"a kind that --remove leaves out": {func(n *fakeNode) {
			n.podDir()
			n.options.Removable = Removable{named: []string{"ipam"}, only: []string{"pod-dir"}}
		},
			[]string{"pod-dir: garbage PodGone excluded"}},
		"anything while another sweep runs":   {func(n *fakeNode) { n.leftovers(); n.lockErr = errTest }, []string{"unseen: lock"}},
		"anything without the API server":     {func(n *fakeNode) { n.leftovers(); n.snapshotErr = errTest }, []string{"unseen: node"}},
		"files when sandboxes may be missing": {func(n *fakeNode) { n.leftovers(); n.snapshot.Runtime.Partial = errTest }, []string{"unseen: runtime"}},
		"what the kernel cannot be asked about": {func(n *fakeNode) {
			n.reserve()
			n.pin()
			n.podDir()
			n.add(listed(newer, func(s *state.Sandbox) { s.PodUID = "1" + testUID[1:] }))
			n.kernelErr = errTest
		},
			[]string{"sandbox: unknown Unreadable", "ipam: unknown Unreadable", "netns: unknown Unreadable", "pod-dir: unknown Unreadable", "unseen: cgroups"}},
		"what the runtime cannot be asked about": {func(n *fakeNode) { n.add(listed()); n.reserve(); n.pin(); n.statusErr = errTest },
			[]string{"sandbox: unknown Unreadable", "ipam: unknown Unreadable", "netns: unknown PinsUnknown"}},
		"what the policy has not confirmed": {func(n *fakeNode) { n.podDir(); n.options.Policy = fakePolicy{new(true), new(false)} },
			[]string{"pod-dir: garbage PodGone deferred"}},
		"anything once it is paused": {func(n *fakeNode) {
			allows := true
			n.podDir()
			n.options.Policy, n.onRecheck = fakePolicy{&allows, new(true)}, func() { allows = false }
		}, []string{"pod-dir: garbage PodGone skipped"}},
		"anything from a node that is marked to be kept": {func(n *fakeNode) { n.podDir(); n.add(markedNode) }, []string{"pod-dir: garbage PodGone paused"}},
		"anything from a node that has just been marked": {func(n *fakeNode) { n.podDir(); n.onRecheck = func() { n.add(markedNode) } }, []string{"pod-dir: garbage PodGone paused"}},
		"anything, and says so, when running pods have no cache entry": {func(n *fakeNode) {
			n.add(apiPod(hasAddress), listed(ready))
			n.statuses[testID] = state.SandboxStatus{Ready: true}
		}, []string{"unseen: CNI state"}},
		"the pin that only the CNI cache shows to be a sandbox's": {func(n *fakeNode) { n.add(apiPod(hasAddress), listed(ready)); n.cache(); n.pin() }, nil},
		"the directory of a pod that has just appeared":           {func(n *fakeNode) { n.podDir(); n.onRecheck = func() { n.add(apiPod()) } }, nil},
		"anything when the second check fails": {func(n *fakeNode) { n.podDir(); n.onRecheck = func() { n.snapshotErr = errTest } },
			[]string{"pod-dir: unknown RecheckFailed", "unseen: node"}},
		"an address that has just passed to another sandbox": {func(n *fakeNode) { n.reserve(); n.onRecheck = func() { n.write(addressPath, newerID) } },
			[]string{"ipam: garbage SandboxGone gone"}},
		"an address whose file is too large": {func(n *fakeNode) { n.write(addressPath, strings.Repeat("a", 5000)); n.write("networks/lab/lock", "") },
			[]string{"ipam: unknown Unreadable"}},
		"a sandbox that the runtime will not stop": {func(n *fakeNode) { n.add(listed()); n.removeErr = state.ErrStopRefused },
			[]string{"sandbox: garbage PodGone failed"}},
		"a sandbox with a process in its network": {func(n *fakeNode) {
			n.add(listed(ready))
			n.pin(7, 8)
			n.statuses[testID] = state.SandboxStatus{Ready: true, PID: 7, NetworkPin: pinName}
		}, []string{"sandbox: stuck ProcessesLeft"}},
		"what a process in a dead pod's cgroup may need": {func(n *fakeNode) { n.podDir(); n.cgroup(podCgroupPath, "7") },
			[]string{"cgroup: stuck ProcessesLeft", "pod-dir: stuck ProcessesLeft"}},
		"a displaced container's cgroup with a process": {func(n *fakeNode) {
			n.cgroup("system.slice/kubepods-pod"+testSliceID+".slice:cri-containerd:"+testID, "7")
		}, []string{"cgroup: stuck ProcessesLeft"}},
		"a nested cluster's cgroups":               {func(n *fakeNode) { n.cgroup("kubepods", ""); n.cgroup("nested/"+podCgroupPath, "") }, []string{"cgroup: keep OtherKubelet"}},
		"cgroups when the kubelet's are elsewhere": {func(n *fakeNode) { n.cgroup("nested/"+podCgroupPath, "") }, []string{"unseen: cgroups"}},
		"Docker's own cgroups":                     {func(n *fakeNode) { n.cgroup("system.slice/docker-"+testID+".scope", "") }, nil},
		"a network that has a process":             {func(n *fakeNode) { n.cache(); n.pin(7) }, []string{"cni-cache: keep InUse", "netns: keep InUse"}},
		"the pin of a known container's network":   {func(n *fakeNode) { n.pin(7); n.add(container(testID, false)); n.cgroupsOfProcesses = "0::/" + testID }, nil},
		"a pin with something else mounted on it": {func(n *fakeNode) { n.write("netns/"+pinName, ""); n.mounts[pinName] = &host.Mount{} },
			[]string{"netns: keep NotKubernetes"}},
		"files with other names": {func(n *fakeNode) { n.write("netns/blue", ""); n.write("logs/notes", ""); n.write("links/notes", "") },
			[]string{"pod-log: keep NotKubernetes", "pod-log: keep NotKubernetes"}},
		"a file where a log link should be":           {func(n *fakeNode) { n.write(linkPath, "x") }, nil},
		"a directory with a mount":                    {func(n *fakeNode) { n.podDir(); n.mounts[testUID] = &host.Mount{} }, []string{"pod-dir: stuck Mounted"}},
		"a directory with an open file":               {func(n *fakeNode) { n.podDir(); n.open.ByName = map[string][]int{testUID: {7}} }, []string{"pod-dir: keep InUse"}},
		"data under an unmounted volume":              {func(n *fakeNode) { n.write("pods/"+testUID+"/volumes/kubernetes.io~nfs/v/data", "x") }, []string{"pod-dir: stuck DataLeft"}},
		"the directory of a pod in a broken manifest": {func(n *fakeNode) { n.podDir(); n.write("manifests/a", "{uid: "+testUID) }, []string{"pod-dir: keep StaticPod"}},
		"what the kubelet needs to release a volume": {func(n *fakeNode) {
			n.write("pods/"+testUID+csiPath, `{"driverName": "d", "volumeHandle": "h"}`)
			n.snapshot.Node.Status.VolumesInUse = []corev1.UniqueVolumeName{"kubernetes.io/csi/d^h"}
		}, []string{"pod-dir: keep StillReported"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := emptyNode(t)
			test.setUp(n)
			files, sandboxes := n.files(), len(n.snapshot.Runtime.Sandboxes)
			if diff := cmp.Diff(test.want, n.sweep(t.Context())); diff != "" {
				t.Error(diff)
			}
			if !slices.Equal(files, n.files()) || len(n.snapshot.Runtime.Sandboxes) != sandboxes {
				t.Errorf("of %v, it left %v, and of %d sandboxes %d", files, n.files(), sandboxes, len(n.snapshot.Runtime.Sandboxes))
			}
		})
	}
}

func TestAStoppedSandboxWithNoCacheEntryKeepsNoPin(t *testing.T) {
	for othersAreCached, want := range map[bool]string{true: "netns: garbage SandboxGone removed", false: "netns: unknown PinsUnknown"} {
		n := emptyNode(t)
		n.options.Kinds = []string{"netns"}
		n.add(apiPod(), listed(), listed(newer, ready))
		n.statuses[newerID] = state.SandboxStatus{Ready: true, NetworkPin: "another"}
		if n.pin(); othersAreCached {
			n.write("results/lab-"+newerID+"-eth0", "")
		}
		if got := n.sweep(t.Context()); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASweepStopsAtTheCap(t *testing.T) {
	n := emptyNode(t)
	n.options.MaxRemovals = 2
	for i := range 3 {
		n.write(fmt.Sprint("networks/lab/10.0.0.", i), testID)
	}
	want := []string{"ipam: garbage SandboxGone capped", "ipam: garbage SandboxGone removed", "ipam: garbage SandboxGone removed"}
	if got := slices.Sorted(slices.Values(n.sweep(t.Context()))); !slices.Equal(got, want) || len(n.files()) != 1 {
		t.Errorf("got %v, and %v is left", got, n.files())
	}
}
