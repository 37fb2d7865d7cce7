package sweep

import (
	"context"
	"maps"
	"slices"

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
		pod := podCgroup{UID: uid, cgroupState: cgroupState{dirs: tree.pods[uid].withDisplaced()}}
		for _, c := range tree.pods[uid].containers {
			pod.ContainerIDs = append(pod.ContainerIDs, c.id)
		}
		candidates = append(candidates, pod)
	}
	for _, id := range slices.Sorted(maps.Keys(tree.containers)) {
		c := tree.containers[id]
		candidates = append(candidates, containerCgroup{ID: id, PodUID: c.podUID, cgroupState: cgroupState{dirs: c.dirs}})
	}
	for _, path := range slices.Sorted(maps.Keys(tree.foreign)) {
		candidates = append(candidates, foreign{path, finding(report.Keep, reasonOtherKubelet, "this tree is outside the kubelet's cgroup root, and was not examined")})
	}
	return candidates, nil
}

// cgroupState is every copy of one cgroup.
type cgroupState struct {
	dirs cgroupDirs
	// Dirs and Use are filled in only for a cgroup that has to be read.
	Dirs []string
	Use  host.CgroupUse
}

func (c *cgroupState) read(v *view) (err error) {
	c.Dirs = c.dirs.paths()
	c.Use, err = v.pass.kernel.ReadCgroups(c.Dirs)
	return err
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
	err := c.read(v)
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
	err = c.read(v)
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
