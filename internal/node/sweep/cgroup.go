package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

const (
	reasonContainerGone report.Reason = "ContainerGone"
	reasonHeldByOrphan  report.Reason = "HeldByOrphan"
	reasonOtherKubelet  report.Reason = "OtherKubelet"
)

var cgroupKind = kind{name: "cgroup", needsAllSandboxes: true, list: listCgroups}

func listCgroups(_ context.Context, p *pass) ([]candidate, error) {
	tree, err := p.walkCgroups()
	if err != nil {
		return nil, &report.UnseenError{Source: "cgroups", Err: err, Remedy: "start the kubelet so that its flags can be read, and check that it has its cgroups at /sys/fs/cgroup"}
	}
	if len(tree.roots) > 0 {
		p.lookedIn("cgroup", tree.roots...)
	}
	var candidates []candidate
	for _, uid := range slices.Sorted(maps.Keys(tree.pods)) {
		pod := podCgroup{UID: uid, cgroupState: cgroupState{Dirs: tree.podDirs(uid)}}
		for _, c := range tree.pods[uid].containers {
			pod.ContainerIDs = append(pod.ContainerIDs, c.id)
		}
		candidates = append(candidates, pod)
	}
	for _, id := range slices.Sorted(maps.Keys(tree.containers)) {
		c := tree.containers[id]
		candidates = append(candidates, containerCgroup{ID: id, PodUID: c.podUID, cgroupState: cgroupState{Dirs: c.dirs}})
	}
	for _, path := range slices.Sorted(maps.Keys(tree.foreign)) {
		candidates = append(candidates, foreign{path, finding(report.Keep, reasonOtherKubelet, "this tree is outside the kubelet's cgroup root, and was not examined")})
	}
	return candidates, nil
}

// cgroupState is every copy of one cgroup.
type cgroupState struct {
	Dirs []string
	Use  host.CgroupUse
}

// judgeAbandoned lets the kernel veto the removal of a cgroup whose owner is gone.
func (c cgroupState) judgeAbandoned(o *owners, podUID string, garbage report.Finding) report.Finding {
	if c.Use.Found == 0 {
		return uncounted
	}
	// One that is being created has processes before the runtime lists it, so the exemptions come first.
	f := o.exempt(garbage, podUID, c.Use.Changed)
	if f.Verdict == report.Garbage && len(c.Use.PIDs) > 0 {
		f = finding(report.Stuck, reasonProcessesLeft, "%s, but processes are left: %s", garbage.Message, report.Some(c.Use.PIDs))
	}
	f.Pod = o.podName(podUID)
	return f
}

func (c cgroupState) remove(ctx context.Context, v *view) error {
	return v.pass.kernel.removeCgroups(ctx, c.Dirs)
}

// podCgroup is judged, and goes, together with the containers in it.
type podCgroup struct {
	cgroupState
	UID          string
	ContainerIDs []string
}

func (c podCgroup) name() string { return "pod" + c.UID }

func (c podCgroup) known(o *owners) bool {
	return o.knowsPod(c.UID) || slices.ContainsFunc(c.ContainerIDs, func(id string) bool { return o.runtimeHas(id) || o.runningPerAPI[id] })
}

func (c podCgroup) observe(_ context.Context, v *view) (evidence, error) {
	if c.known(v.owners) {
		return c, nil
	}
	var err error
	c.Use, err = v.pass.kernel.ReadCgroups(c.Dirs)
	return c, err
}

func (c podCgroup) judge(o *owners) report.Finding {
	if c.known(o) {
		return healthy
	}
	return c.judgeAbandoned(o, c.UID, finding(report.Garbage, reasonPodGone, "neither the API server nor the runtime knows this pod"))
}

type containerCgroup struct {
	cgroupState
	ID, PodUID string
	// PodProcesses is the workload of its pod, if that is an orphan.
	PodProcesses []int
}

func (c containerCgroup) name() string { return c.ID }

func (c containerCgroup) goesWithPod(o *owners) bool {
	return c.PodUID != "" && !o.knowsPod(c.PodUID)
}

func (c containerCgroup) observe(_ context.Context, v *view) (evidence, error) {
	if v.runtimeHas(c.ID) || c.goesWithPod(v.owners) {
		return c, nil
	}
	var err error
	if v.orphan(c.PodUID) {
		if c.PodProcesses, err = v.workloadProcesses(c.PodUID); err != nil {
			return nil, err
		}
	}
	c.Use, err = v.pass.kernel.ReadCgroups(c.Dirs)
	return c, err
}

func (c containerCgroup) judge(o *owners) report.Finding {
	switch {
	case o.runtimeHas(c.ID):
		return healthy
	case c.goesWithPod(o):
		return uncounted
	}
	f := c.judgeAbandoned(o, c.PodUID, finding(report.Garbage, reasonContainerGone, "the runtime does not know this container"))
	if f.Verdict != report.Garbage {
		return f
	}
	switch {
	case o.runningPerAPI[c.ID]:
		f.Verdict, f.Reason, f.Message = report.Keep, reasonStillReported, f.Message+", but its pod's status still calls it running"
	case o.orphan(c.PodUID) && (len(c.PodProcesses) > 0 || len(unexited(o.podContainers[c.PodUID])) > 0):
		f.Verdict, f.Reason, f.Message = report.Keep, reasonHeldByOrphan, f.Message+", but it is part of an orphan that still runs"
	}
	return f
}

// cgroupTree is where the cgroups of each pod and container are, across all hierarchies.
type cgroupTree struct {
	pods       map[string]*podCgroups
	containers map[string]*containerCgroups
	// kata has, by sandbox, the cgroups in which Kata runs a virtual machine. They are never swept by themselves.
	kata map[string][]string
	// foreign holds the paths, within a hierarchy, of other kubelets' trees.
	foreign map[string]bool
	// roots is this kubelet's "kubepods" in each hierarchy.
	roots []string
}

type podCgroups struct {
	dirs       []string
	containers []*containerCgroups
}

type containerCgroups struct {
	id string
	// podUID is empty for a container that was found in no pod.
	podUID string
	dirs   []string
	// displaced is the part of dirs that lies outside the pod's cgroups.
	displaced []string
}

// podDirs gives the pod's cgroups, and those of its containers that lie elsewhere.
func (t *cgroupTree) podDirs(uid string) []string {
	pod := t.pods[uid]
	if pod == nil {
		return nil
	}
	var dirs []string
	for _, c := range pod.containers {
		dirs = append(dirs, c.displaced...)
	}
	return append(dirs, pod.dirs...)
}

func (t *cgroupTree) containerDirs(id string) []string {
	if c := t.containers[id]; c != nil {
		return c.dirs
	}
	return nil
}

func (p *pass) walkCgroups() (*cgroupTree, error) {
	hierarchies, err := p.kernel.cgroupHierarchies()
	if err != nil {
		return nil, err
	}
	return walkCgroups(p.kernel, hierarchies, p.node.Kubelet.CgroupRoot)
}

// walkCgroups reads names only. It never enters a container's cgroup: what is in there is the container's.
func walkCgroups(files files, hierarchies []string, cgroupRoot string) (*cgroupTree, error) {
	walk := cgroupWalk{
		cgroupTree: &cgroupTree{pods: map[string]*podCgroups{}, containers: map[string]*containerCgroups{}, kata: map[string][]string{}, foreign: map[string]bool{}},
		cgroupRoot: cgroupRoot, files: files,
	}
	for _, dir := range hierarchies {
		if err := walk.outside(dir, nil); err != nil {
			return nil, err
		}
	}
	// The only tree there is may well be this kubelet's, and then every pod would look empty.
	if len(walk.roots) == 0 && len(walk.foreign) > 0 {
		return nil, fmt.Errorf("the kubelet's cgroup root %q has no pods, but there is %s", cmp.Or(cgroupRoot, "/"), report.Some(slices.Sorted(maps.Keys(walk.foreign))))
	}
	return walk.cgroupTree, nil
}

type cgroupWalk struct {
	*cgroupTree
	cgroupRoot string
	files      files
}

// outside walks the part of a hierarchy that is not the kubelet's. parents is the path from its top to dir.
func (w cgroupWalk) outside(dir string, parents []string) error {
	return w.eachCgroup(dir, func(path, base string, name cgroupName) error {
		w.noteKata(path)
		// Runtimes put what belongs to no pod at the top, in system.slice or below their own service.
		nearRuntime := len(parents) == 0 || len(parents) <= 2 && parents[0] == "system.slice"
		switch name.role {
		case roleRoot:
			if ownsTree(parents, w.cgroupRoot) {
				w.roots = append(w.roots, path)
				return w.inside(path)
			}
			w.foreign[strings.Join(append(slices.Clip(parents), base), "/")] = true
		case roleDisplaced:
			if nearRuntime {
				w.addContainer(path, name, true)
			}
		case roleContainer:
			// Any other name out here is Docker's own, or the like.
			if nearRuntime && strings.HasPrefix(base, "crio-") {
				w.addContainer(path, name, true)
			}
		default:
			return w.outside(path, append(slices.Clip(parents), base))
		}
		return nil
	})
}

// inside walks "kubepods" or one of its QoS classes.
func (w cgroupWalk) inside(dir string) error {
	return w.eachCgroup(dir, func(path, _ string, name cgroupName) error {
		switch name.role {
		case roleQoS:
			return w.inside(path)
		case rolePod:
			return w.addPod(path, name.podUID)
		default:
			return nil
		}
	})
}

func (w cgroupWalk) addPod(dir, uid string) error {
	pod := w.pod(uid)
	pod.dirs = append(pod.dirs, dir)
	return w.eachCgroup(dir, func(path, _ string, name cgroupName) error {
		if w.noteKata(path); name.role == roleContainer {
			name.podUID = uid
			w.addContainer(path, name, false)
		}
		return nil
	})
}

func (w cgroupWalk) noteKata(dir string) {
	cut := max(0, len(dir)-runtimeIDLength)
	if strings.HasSuffix(dir[:cut], "/kata_") || strings.HasSuffix(dir[:cut], "/kata_overhead/") {
		w.kata[dir[cut:]] = append(w.kata[dir[cut:]], dir)
	}
}

func (w cgroupWalk) addContainer(dir string, name cgroupName, displaced bool) {
	c := w.containers[name.containerID]
	if c == nil {
		c = &containerCgroups{id: name.containerID}
		w.containers[c.id] = c
	}
	c.dirs = append(c.dirs, dir)
	if displaced {
		c.displaced = append(c.displaced, dir)
	}
	if c.podUID == "" && name.podUID != "" {
		c.podUID = name.podUID
		pod := w.pod(c.podUID)
		pod.containers = append(pod.containers, c)
	}
}

func (w cgroupWalk) pod(uid string) *podCgroups {
	if w.pods[uid] == nil {
		w.pods[uid] = &podCgroups{}
	}
	return w.pods[uid]
}

func (w cgroupWalk) eachCgroup(dir string, visit func(path, base string, name cgroupName) error) error {
	children, err := w.files.Subdirs(dir)
	if err != nil && !host.CgroupGone(dir, err) {
		return err
	}
	for _, base := range children {
		if err := visit(dir+"/"+base, base, parseCgroupName(base)); err != nil {
			return err
		}
	}
	return nil
}

// cgroupRole is what a cgroup is for, going by its name.
type cgroupRole int

const (
	_ cgroupRole = iota
	// roleRoot is "kubepods", under which a kubelet keeps its pods.
	roleRoot
	roleQoS
	rolePod
	roleContainer
	// roleDisplaced is a container beside its pod, not in it, because runtime and kubelet use different drivers.
	roleDisplaced
)

type cgroupName struct {
	role        cgroupRole
	podUID      string
	containerID string
}

const runtimeIDLength = 64

var (
	// systemd names repeat their ancestors, as in kubelet-kubepods-burstable-pod<uid>.slice.
	kubeletSlice = regexp.MustCompile(`^(?:[^:/]+-)?kubepods(-burstable|-besteffort)?(?:-pod([0-9a-f_]+))?\.slice$`)
	// A UUID, or a static pod's hash.
	podUIDForm        = regexp.MustCompile(`^[0-9a-f][0-9a-f-]{31,63}$`)
	containerPrefixes = []string{"crio-conmon-", "crio-", "cri-containerd-", "docker-", ""}
)

func parseCgroupName(name string) cgroupName {
	if id := containerIDIn(name); id != "" {
		return cgroupName{role: roleContainer, containerID: id}
	}
	if parts := strings.Split(name, ":"); len(parts) == 3 {
		if pod := parseCgroupName(parts[0]); pod.role == rolePod && isRuntimeID(parts[2]) {
			return cgroupName{role: roleDisplaced, podUID: pod.podUID, containerID: parts[2]}
		}
		return cgroupName{}
	}
	switch uid, isPod := strings.CutPrefix(name, "pod"); {
	case name == "kubepods":
		return cgroupName{role: roleRoot}
	case name == "burstable" || name == "besteffort":
		return cgroupName{role: roleQoS}
	case isPod && podUIDForm.MatchString(uid):
		return cgroupName{role: rolePod, podUID: uid}
	}
	return parseSliceName(name)
}

func parseSliceName(name string) cgroupName {
	match := kubeletSlice.FindStringSubmatch(name)
	if match == nil {
		return cgroupName{}
	}
	switch qos, uid := match[1], strings.ReplaceAll(match[2], "_", "-"); {
	case podUIDForm.MatchString(uid):
		return cgroupName{role: rolePod, podUID: uid}
	case uid != "":
		return cgroupName{}
	case qos != "":
		return cgroupName{role: roleQoS}
	default:
		return cgroupName{role: roleRoot}
	}
}

func containerIDIn(name string) string {
	name = strings.TrimSuffix(name, ".scope")
	cut := len(name) - runtimeIDLength
	if cut >= 0 && slices.Contains(containerPrefixes, name[:cut]) && isRuntimeID(name[cut:]) {
		return name[cut:]
	}
	return ""
}

// isRuntimeID reports whether text has the form of the ids that containerd, CRI-O and Docker give out.
func isRuntimeID(text string) bool {
	return len(text) == runtimeIDLength && strings.Trim(text, "0123456789abcdef") == ""
}

// controllers are the names under which a confused runtime copies the tree at the top of a v2 hierarchy.
var controllers = []string{
	"blkio", "cpu", "cpu,cpuacct", "cpuacct", "cpuset", "devices", "freezer", "hugetlb", "io", "memory", "misc",
	"net_cls", "net_cls,net_prio", "net_prio", "perf_event", "pids", "rdma", "systemd", "unified",
}

// ownsTree reports whether a "kubepods" below these cgroups is this kubelet's, and not a nested cluster's.
func ownsTree(parents []string, cgroupRoot string) bool {
	owned := []string{plainCgroupPath(strings.Split(cgroupRoot, "/"))}
	if owned[0] == "" { // kind's root, in case the flag that sets it was not found
		owned = append(owned, "kubelet")
	}
	return slices.Contains(owned, plainCgroupPath(parents)) ||
		len(parents) > 0 && slices.Contains(controllers, parents[0]) && slices.Contains(owned, plainCgroupPath(parents[1:]))
}

// plainCgroupPath spells a path alike for both drivers: a.slice/a-b_c.slice and a/b-c are both a/b_c.
func plainCgroupPath(parts []string) string {
	var plain []string
	for _, part := range parts {
		if slice, isSlice := strings.CutSuffix(part, ".slice"); isSlice {
			part = slice[strings.LastIndex(slice, "-")+1:]
		}
		if part != "" {
			plain = append(plain, strings.ReplaceAll(part, "-", "_"))
		}
	}
	return strings.Join(plain, "/")
}
