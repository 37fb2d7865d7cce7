package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

const reasonContainerForgotten report.Reason = "ContainerForgotten"

// Ending a shim turns its bundle into garbage. The bundle is a candidate of its own, so it is found after a crash too.
var shimKind = kind{name: "shim", optIn: true, risky: true, needsAllSandboxes: true, releasesOthers: true, list: listShims}

// processTable is the machine's processes.
type processTable interface {
	Named(name string) ([]host.Process, error)
	Running(host.Process) (bool, error)
	Children() (map[int][]int, error)
	Serves(p host.Process, path string, daemon int, socket string) (bool, error)
	End(ctx context.Context, p host.Process, beforeSignal func() error) error
}

func listShims(ctx context.Context, p *pass) ([]candidate, error) {
	if p.node.RuntimeName != "containerd" && p.node.RuntimeName != "cri-o" {
		p.lookedIn("shim")
		return nil, nil
	}
	if p.node.RuntimePID == 0 {
		return nil, &report.UnseenError{
			Source: "shim", Err: errors.New("the runtime's processes are not seen in this PID namespace"), Remedy: "run it on the node itself, or use --skip shim",
		}
	}
	files, err := p.findShimFiles(ctx)
	if err != nil {
		return nil, err
	}
	p.lookedIn("shim", slices.Concat([]string{"/proc"}, files.bundleDirs)...)
	shims, err := p.findShims()
	if err != nil {
		return nil, err
	}
	var candidates []candidate
	for _, s := range shims {
		s.files = files
		candidates = append(candidates, s)
	}
	bundles, err := p.listBundles(files)
	return append(candidates, bundles...), err
}

// findShims goes by what processes say of themselves. It gives the oldest first, so that a capped pass takes those.
func (p *pass) findShims() ([]shim, error) {
	name, parse := "containerd-shim", parseContainerdShim
	if p.node.RuntimeName == "cri-o" {
		name, parse = "conmon", func(args []string) (shim, bool) { return parseConmon(args, p.node.RuntimeSocket) }
	}
	processes, err := p.kernel.processes.Named(name)
	var shims []shim
	for _, process := range processes {
		if s, ok := parse(process.Args); ok {
			s.Process = process
			shims = append(shims, s)
		}
	}
	slices.SortStableFunc(shims, func(a, b shim) int { return cmp.Compare(a.Start, b.Start) })
	return shims, err
}

// parseContainerdShim leaves out other namespaces, such as Docker's, and the brief runs that start or delete a shim.
func parseContainerdShim(args []string) (shim, bool) {
	s := shim{ID: flagValue(args, "-id"), address: flagValue(args, "-address")}
	return s, flagValue(args, "-namespace") == "k8s.io" && isRuntimeID(s.ID) && filepath.IsAbs(s.address) &&
		!slices.Contains(args, "start") && !slices.Contains(args, "delete")
}

// parseConmon leaves out Podman's, and those that run a command in a container, which have no bundle.
func parseConmon(args []string, runtimeSocket string) (shim, bool) {
	s := shim{ID: flagValue(args, "-c"), Conmon: true}
	// CRI-O's name for a container is k8s_<container>_<pod>_<namespace>_<uid>_<attempt>.
	name := strings.Split(flagValue(args, "-n"), "_")
	if len(name) != 6 || name[0] != "k8s" {
		return s, false
	}
	s.Pod = podRef{Name: name[3] + "/" + name[2], UID: name[4]}
	s.address = filepath.Join(flagValue(args, "--socket-dir-path"), filepath.Base(runtimeSocket))
	return s, isRuntimeID(s.ID) && filepath.IsAbs(s.address) && flagValue(args, "-b") != "" && !slices.Contains(args, "-e")
}

func flagValue(args []string, flag string) string {
	if i := slices.Index(args, flag); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// podRef is as much as is known of a pod. Its name is "namespace/name".
type podRef struct{ Name, UID string }

// shim is the process that the runtime leaves in charge: containerd's of a whole sandbox, CRI-O's conmon of one container.
type shim struct {
	host.Process
	ID     string
	Conmon bool
	// address is the runtime's socket, as the shim spells it.
	address string
	Pod     podRef
	files   *shimFiles

	// Ours is set if it still runs, and belongs to this node's runtime.
	Ours bool
	// Containers are the ids of what it may be in charge of, its own included.
	Containers []string
	HasTask    bool
	// Processes are its children, and whatever else is in the cgroups of its containers.
	Processes []int
}

func (s shim) name() string { return s.ID }

func (s shim) known(o *owners) bool { return o.runtimeHas(s.ID) || o.hasContainers[s.ID] }

func (s shim) observe(ctx context.Context, v *view) (_ evidence, err error) {
	if s.known(v.owners) {
		return s, nil
	}
	// The young are many on a busy node, and are kept whatever containerd says.
	if s.Ours, err = s.isOurs(v.pass); err != nil || !s.Ours || v.young(s.Started) {
		return s, err
	}
	tree, err := v.cgroups()
	if err != nil {
		return nil, err
	}
	if s.Containers = []string{s.ID}; !s.Conmon {
		// A task with no pod was made by hand, with ctr or nerdctl.
		if err := s.askContainerd(ctx, v, tree); err != nil || s.HasTask && s.Pod.UID == "" {
			return s, err
		}
	}
	children, err := v.shims.children.get(struct{}{}, v.pass.kernel.processes.Children)
	if err != nil {
		return nil, err
	}
	use, err := v.pass.kernel.ReadCgroups(tree.dirsOf(s.Containers))
	s.Processes = without(slices.Concat(children[s.PID], use.PIDs), []int{s.PID})
	return s, err
}

func (s shim) isOurs(p *pass) (bool, error) {
	serves, err := p.kernel.processes.Serves(s.Process, s.address, p.node.RuntimePID, p.node.RuntimeSocket)
	if err != nil || !serves || inContainer(p.kernel.cgroupsOf(s.PID), s.ID) {
		return false, err
	}
	// Last, so that all the above was about this process.
	return p.kernel.processes.Running(s.Process)
}

// inContainer reads the content of /proc/PID/cgroup. CRI-O may give a conmon a cgroup of its own within the pod's.
func inContainer(cgroups, id string) bool {
	for line := range strings.Lines(cgroups) {
		if host.InPod(line) && strings.TrimSuffix(filepath.Base(strings.TrimSpace(line)), ".scope") != "crio-conmon-"+id {
			return true
		}
	}
	return false
}

// askContainerd finds the sandbox's pod and containers, and whether any of them has a task.
func (s *shim) askContainerd(ctx context.Context, v *view, tree *cgroupTree) error {
	specs, err := v.forgottenSpecs(s.files)
	if err != nil {
		return err
	}
	for id, spec := range specs {
		if id == s.ID || spec.sandboxID == s.ID {
			s.Containers, s.Pod = append(s.Containers, id), cmp.Or(s.Pod, spec.pod)
		}
	}
	if c := tree.containers[s.ID]; c != nil {
		s.Pod.UID = cmp.Or(s.Pod.UID, c.podUID)
	}
	// A container whose bundle has gone shows only in the pod's cgroups.
	if pod := tree.pods[s.Pod.UID]; pod != nil {
		for _, c := range pod.containers {
			if !v.runtimeHas(c.id) {
				s.Containers = append(s.Containers, c.id)
			}
		}
	}
	s.Containers, s.Pod.Name = sorted(s.Containers), cmp.Or(s.Pod.Name, v.pass.podNameInLogs(s.Pod.UID))
	s.HasTask, err = v.hasTask(ctx, s.Containers...)
	return err
}

// podNameInLogs names a pod that everything else has forgotten, if its logs are still there.
func (p *pass) podNameInLogs(uid string) string {
	names, _ := p.kernel.ReadNames(p.node.Kubelet.PodLogs)
	for _, name := range names {
		if pod, owner, ok := parseLogDirName(name); ok && owner == uid {
			return pod
		}
	}
	return ""
}

func (t *cgroupTree) dirsOf(containerIDs []string) (dirs []string) {
	for _, id := range containerIDs {
		dirs = slices.Concat(dirs, t.containerDirs(id), t.kata[id])
	}
	return dirs
}

func (s shim) judge(o *owners) report.Finding {
	switch {
	case s.known(o) || s.HasTask && len(s.Processes) == 0:
		return healthy
	case !s.Ours:
		return uncounted
	}
	f := finding(report.Garbage, reasonSandboxGone, "process %d is the shim of a sandbox that containerd does not know", s.PID)
	switch {
	case s.HasTask:
		f.Message = fmt.Sprintf("process %d is the shim of a sandbox that containerd has a task for, but does not list over CRI", s.PID)
	case s.Conmon:
		f = finding(report.Garbage, reasonContainerGone, "process %d is the conmon of a container that CRI-O does not know", s.PID)
	}
	// A sandbox that is starting has processes before the runtime lists it, so the exemptions come first.
	switch f = o.exempt(f, s.Pod.UID, s.Started); {
	case f.Verdict != report.Garbage:
	case len(s.Processes) > 0:
		f = finding(report.Stuck, reasonContainerForgotten, "%s, but processes of %s still run: %s", f.Message, s.Pod.describe(), report.Some(s.Processes))
	case slices.ContainsFunc(s.Containers, func(id string) bool { return o.runningPerAPI[id] }):
		f = finding(report.Keep, reasonStillReported, "%s, but its pod's status still calls a container running", f.Message)
	}
	f.Pod, f.Owner = cmp.Or(s.Pod.Name, o.podName(s.Pod.UID)), fmt.Sprint(s.PID, "/", s.Start)
	return f
}

func (p podRef) describe() string {
	if p.UID == "" {
		return "its pod"
	}
	return "pod " + p.UID
}

func (s shim) remove(ctx context.Context, v *view) error {
	err := v.pass.kernel.processes.End(ctx, s.Process, func() error {
		// After a crash only the bundle leads to the socket. So if there is no bundle, the socket has to go first.
		if s.files.hasBundle(s.ID) {
			return nil
		}
		return s.files.removeSockets(ctx, v, s.address, s.ID)
	})
	if err != nil {
		return err
	}
	return ignore(s.files.removeSockets(ctx, v, s.address, s.ID), fs.ErrNotExist)
}

// shimView is the part of a view that only a shim or bundle which CRI does not know has need of.
type shimView struct {
	children memo[struct{}, map[int][]int]
	tasks    memo[struct{}, []string]
	running  memo[struct{}, []shim]
	specs    memo[struct{}, map[string]bundleSpec]
}

// hasTask reports whether containerd has a task for one of these ids.
func (v *view) hasTask(ctx context.Context, ids ...string) (bool, error) {
	tasks, err := v.shims.tasks.get(struct{}{}, func() ([]string, error) { return v.pass.node.Containerd.Tasks(ctx) })
	return slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(tasks, id) }), err
}
