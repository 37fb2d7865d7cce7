package sweep

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
)

// fakeShims is the processes of a fakeNode, and its containerd's own API.
type fakeShims struct {
	stateDir string

	mutex            sync.Mutex
	processes        []host.Process
	children         map[int][]int
	foreign          bool
	tasks            []string
	tasksErr, endErr error
	taskLists        int
}

const (
	shimAddress = "/run/containerd/containerd.sock"
	bundlesPath = "state/io.containerd.runtime.v2.task/k8s.io/"
	shimPID     = 42
)

func (f *fakeShims) Named(string) ([]host.Process, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.processes), nil
}

func (f *fakeShims) Running(p host.Process) (bool, error) {
	all, err := f.Named("")
	return slices.ContainsFunc(all, func(other host.Process) bool { return other.PID == p.PID && other.Start == p.Start }), err
}

func (f *fakeShims) Children() (map[int][]int, error) { return f.children, nil }

func (f *fakeShims) Serves(host.Process, string, int, string) (bool, error) { return !f.foreign, nil }

func (f *fakeShims) End(_ context.Context, p host.Process, beforeSignal func() error) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.endErr != nil {
		return f.endErr
	}
	f.processes = slices.DeleteFunc(f.processes, func(other host.Process) bool { return other.PID == p.PID })
	return beforeSignal()
}

func (f *fakeShims) ShimSetup(context.Context) (state.ShimSetup, error) {
	return state.ShimSetup{Address: shimAddress, StateDir: f.stateDir}, nil
}

func (f *fakeShims) Tasks(context.Context) ([]string, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.taskLists++
	return f.tasks, f.tasksErr
}

func shimArgs(id string) []string {
	return []string{"-namespace", "k8s.io", "-id", id, "-address", shimAddress}
}

func conmonArgs(socketDir string) []string {
	return []string{"-b", "/userdata", "-c", testID, "-n", "k8s_main_web_default_" + testUID + "_0", "--socket-dir-path", socketDir}
}

func (n *fakeNode) bundle(id string) {
	n.write(bundlesPath+id+"/config.json", fmt.Sprintf(`{"annotations": {"io.kubernetes.cri.sandbox-id": %q, "io.kubernetes.cri.sandbox-uid": %q,
		"io.kubernetes.cri.sandbox-namespace": "default", "io.kubernetes.cri.sandbox-name": "web"}}`, testID, testUID))
	n.must(os.Mkdir(n.dir+"/"+bundlesPath+id+"/rootfs", 0o755))
}

func (n *fakeNode) socket() {
	n.must(os.MkdirAll(n.dir+"/state/s", 0o755))
	n.must(syscall.Mknod(fmt.Sprintf("%s/state/s/%x", n.dir, sha256.Sum256([]byte(shimAddress+"/k8s.io/"+testID))), syscall.S_IFSOCK|0o600, 0))
}

func (n *fakeNode) leakShim() {
	n.shims.processes = []host.Process{{PID: shimPID, Started: longAgo, Args: shimArgs(testID)}}
	n.bundle(testID)
	n.socket()
}

func (n *fakeNode) leakConmon() {
	n.runtimeName = "cri-o"
	n.shims.processes = []host.Process{{PID: shimPID, Started: longAgo, Args: conmonArgs(n.dir)}}
	n.write("overlay-containers/"+testID+"/userdata/run/secrets/key", "x")
	n.must(os.Symlink(n.dir+"/overlay-containers/"+testID+"/userdata", n.dir+"/"+testID))
}

func shimNode(t *testing.T) *fakeNode {
	n := emptyNode(t)
	n.options.Kinds, n.options.Removable = []string{"shim"}, Removable{only: []string{"shim"}}
	return n
}

func TestASweepRemovesALeakedShimAndItsFiles(t *testing.T) {
	const process, bundle = "shim: garbage SandboxGone removed", "shim: garbage ShimGone removed"
	for name, test := range map[string]struct {
		setUp func(*fakeNode)
		want  []string
	}{
		"with the bundles of its containers": {func(n *fakeNode) { n.leakShim(); n.bundle(newerID) }, []string{process, bundle, bundle}},
		"whose bundle has gone":              {func(n *fakeNode) { n.leakShim(); n.must(os.RemoveAll(n.dir + "/" + bundlesPath)) }, []string{process}},
		"after a crash behind the signal":    {func(n *fakeNode) { n.bundle(testID); n.socket() }, []string{bundle}},
		"of CRI-O":                           {(*fakeNode).leakConmon, []string{"shim: garbage ContainerGone removed", bundle}},
		"of CRI-O in a cgroup of its own": {func(n *fakeNode) {
			n.leakConmon()
			n.cgroupsOfProcesses = "0::/kubepods.slice/crio-conmon-" + testID + ".scope\n"
		}, []string{"shim: garbage ContainerGone removed", bundle}},
		"of CRI-O after a crash behind the bundle": {func(n *fakeNode) {
			n.leakConmon()
			n.shims.processes = nil
			n.must(os.RemoveAll(n.dir + "/overlay-containers"))
		}, []string{bundle}},
	} {
		t.Run(name, func(t *testing.T) {
			n := shimNode(t)
			test.setUp(n)
			if diff := cmp.Diff(test.want, n.sweep(t.Context())); diff != "" {
				t.Error(diff)
			}
			if left := n.files(); len(left) > 0 || len(n.shims.processes) > 0 {
				t.Errorf("left %v and %v", left, n.shims.processes)
			}
		})
	}
}

func TestASweepDoesNotTouchAShim(t *testing.T) {
	stuck := []string{"shim: stuck ContainerForgotten"}
	for name, test := range map[string]struct {
		change func(*fakeNode)
		want   []string
	}{
		"whose sandbox CRI knows":        {func(n *fakeNode) { n.add(listed()) }, nil},
		"whose container CRI knows":      {func(n *fakeNode) { n.add(container(newerID, true)) }, nil},
		"whose sandbox has a task":       {func(n *fakeNode) { n.shims.tasks = []string{testID} }, nil},
		"whose container has a task":     {func(n *fakeNode) { n.bundle(newerID); n.shims.tasks = []string{newerID} }, nil},
		"of another runtime":             {func(n *fakeNode) { n.shims.foreign = true }, nil},
		"of cri-dockerd":                 {func(n *fakeNode) { n.runtimeName = "docker" }, nil},
		"in a container":                 {func(n *fakeNode) { n.cgroupsOfProcesses = "0::/" + podCgroupPath + "/" + testID }, nil},
		"without the task list":          {func(n *fakeNode) { n.shims.tasksErr = errTest }, []string{"shim: unknown Unreadable"}},
		"without the cgroups":            {func(n *fakeNode) { n.kernelErr = errTest }, []string{"shim: unknown Unreadable"}},
		"without all sandboxes":          {func(n *fakeNode) { n.snapshot.Runtime.Partial = errTest }, []string{"unseen: runtime"}},
		"with a child":                   {func(n *fakeNode) { n.shims.children = map[int][]int{shimPID: {7}} }, stuck},
		"whose sandbox runs":             {func(n *fakeNode) { n.cgroup(podCgroupPath+"/"+testID, "7") }, stuck},
		"whose container runs":           {func(n *fakeNode) { n.cgroup(podCgroupPath+"/"+newerID, "7") }, stuck},
		"whose Kata VM runs in its pod":  {func(n *fakeNode) { n.cgroup(podCgroupPath+"/kata_"+testID, "7") }, stuck},
		"whose Kata VM runs beside it":   {func(n *fakeNode) { n.cgroup("kata_overhead/"+testID, "7") }, stuck},
		"whose task runs unknown to CRI": {func(n *fakeNode) { n.shims.tasks, n.shims.children = []string{testID}, map[int][]int{shimPID: {7}} }, stuck},
		"with no bundle, that cannot be ended": {func(n *fakeNode) {
			n.must(os.RemoveAll(n.dir + "/" + bundlesPath))
			n.shims.endErr = errTest
		}, []string{"shim: garbage SandboxGone failed"}},
		"that the API server calls running": {func(n *fakeNode) { n.add(apiPod(reportsRunning)) }, []string{"shim: keep StillReported"}},
		"of a pod that opted out":           {func(n *fakeNode) { n.add(apiPod(marked)) }, []string{"shim: keep OptedOut"}},
		"that is starting a sandbox": {func(n *fakeNode) {
			n.options.MinAge, n.shims.processes[0].Started, n.shims.children = time.Minute, time.Now(), map[int][]int{shimPID: {7}}
		}, []string{"shim: keep TooYoung"}},
		"that has just got a task":  {func(n *fakeNode) { n.onRecheck = func() { n.shims.tasks = []string{testID} } }, nil},
		"that has just got a child": {func(n *fakeNode) { n.onRecheck = func() { n.shims.children = map[int][]int{shimPID: {7}} } }, stuck},
		"whose id has just passed to another process": {func(n *fakeNode) { n.onRecheck = func() { n.shims.processes[0].Start++ } },
			[]string{"shim: garbage SandboxGone gone"}},
		"unless it is asked to": {func(n *fakeNode) { n.options.Removable = Removable{} }, []string{"shim: garbage SandboxGone excluded"}},
		"that cannot be ended":  {func(n *fakeNode) { n.shims.endErr = errTest }, []string{"shim: garbage SandboxGone failed"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := shimNode(t)
			n.leakShim()
			test.change(n)
			files := n.files()
			if diff := cmp.Diff(test.want, n.sweep(t.Context())); diff != "" {
				t.Error(diff)
			}
			if !slices.Equal(files, n.files()) || len(n.shims.processes) != 1 {
				t.Errorf("of %v, it left %v, and the processes %v", files, n.files(), n.shims.processes)
			}
		})
	}
}

func TestASweepDoesNotRemoveABundle(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fakeNode)
		want   []string
	}{
		"that has a task":                   {func(n *fakeNode) { n.shims.tasks = []string{testID} }, nil},
		"with a mount":                      {func(n *fakeNode) { n.mounts[testID] = &host.Mount{} }, []string{"shim: stuck Mounted"}},
		"with files in its rootfs":          {func(n *fakeNode) { n.write(bundlesPath+testID+"/rootfs/data", "x") }, []string{"shim: stuck DataLeft"}},
		"whose container runs":              {func(n *fakeNode) { n.cgroup(podCgroupPath+"/"+testID, "7") }, []string{"shim: stuck ContainerForgotten"}},
		"with an open file":                 {func(n *fakeNode) { n.open.ByName = map[string][]int{testID: {7}} }, []string{"shim: keep InUse"}},
		"that the API server calls running": {func(n *fakeNode) { n.add(apiPod(reportsRunning)) }, []string{"shim: keep StillReported"}},
		"that is being set up":              {func(n *fakeNode) { n.mounts[testID], n.options.MinAge = &host.Mount{}, time.Hour }, []string{"shim: keep TooYoung"}},
		"if containerd names no directory":  {func(n *fakeNode) { n.shims.stateDir = "" }, nil},
		"that a link of CRI-O's does not name as its own": {func(n *fakeNode) {
			n.runtimeName = "cri-o"
			n.must(os.Symlink(n.dir+"/"+bundlesPath+testID, n.dir+"/"+testID))
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := shimNode(t)
			n.bundle(testID)
			test.change(n)
			files := n.files()
			if diff := cmp.Diff(test.want, n.sweep(t.Context())); diff != "" || !slices.Equal(files, n.files()) {
				t.Errorf("of %v, it left %v\n%s", files, n.files(), diff)
			}
		})
	}
}

func TestAHealthyNodeIsNotAskedForItsTasks(t *testing.T) {
	n := shimNode(t)
	n.leakShim()
	n.bundle(newerID)
	n.add(listed(), container(newerID, false))
	if r := run(t.Context(), n.node(), n.options, n.kernel()); r.Totals()[0].Healthy != 1 || n.shims.taskLists > 0 {
		t.Errorf("got %+v after %d lists", r.Totals(), n.shims.taskLists)
	}
}

func TestASweepEndsNoMoreShimsThanTheCap(t *testing.T) {
	n := shimNode(t)
	n.options.MaxRemovals = 2
	for i := range 3 {
		n.shims.processes = append(n.shims.processes, host.Process{PID: shimPID + i, Args: shimArgs(strings.Repeat(fmt.Sprint(i), runtimeIDLength))})
	}
	if got := n.sweep(t.Context()); len(n.shims.processes) != 1 || !slices.Contains(got, "shim: garbage SandboxGone capped") {
		t.Errorf("got %v, and %v is left", got, n.shims.processes)
	}
}

func TestOnlyTheRuntimesShimsAreCandidates(t *testing.T) {
	containerd := func(args ...string) bool { _, ok := parseContainerdShim(args); return ok }
	conmon := func(args ...string) bool { _, ok := parseConmon(args, "/run/crio/crio.sock"); return ok }
	for name, test := range map[string]struct{ got, want bool }{
		"containerd's":        {containerd(append(shimArgs(testID), "-debug")...), true},
		"Docker's":            {containerd("-namespace", "moby", "-id", testID, "-address", shimAddress), false},
		"one named by hand":   {containerd(shimArgs("redis")...), false},
		"one that cleans up":  {containerd(append(shimArgs(testID), "delete")...), false},
		"one that starts one": {containerd(append(shimArgs(testID), "start")...), false},
		"one that is cut off": {containerd(shimArgs(testID)[:5]...), false},
		"CRI-O's":             {conmon(conmonArgs("/run/crio")...), true},
		"CRI-O's for an exec": {conmon(append(conmonArgs("/run/crio")[2:], "-e")...), false},
		"one with no socket":  {conmon(conmonArgs("")...), false},
		"Podman's":            {conmon("--api-version", "1", "-c", testID, "-b", "/userdata", "-n", "happy_turing", "--socket-dir-path", "/run/libpod"), false},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %v", name, test.got)
		}
	}
}
