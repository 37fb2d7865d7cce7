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
	var candidates []candidate
	for _, uid := range slices.Sorted(maps.Keys(tree.pods)) {
		pod := podCgroup{uid: uid, cgroupState: cgroupState{dirs: tree.podDirs(uid)}}
		for _, c := range tree.pods[uid].containers {
			pod.containerIDs = append(pod.containerIDs, c.id)
		}
		candidates = append(candidates, pod)
	}
	for _, id := range slices.Sorted(maps.Keys(tree.containers)) {
		c := tree.containers[id]
		candidates = append(candidates, containerCgroup{id: id, podUID: c.podUID, cgroupState: cgroupState{dirs: c.dirs}})
	}
	for _, path := range slices.Sorted(maps.Keys(tree.foreign)) {
		candidates = append(candidates, foreign{path, finding(report.Keep, reasonOtherKubelet, "this tree is outside the kubelet's cgroup root, and was not examined")})
	}
	return candidates, nil
}

// cgroupState is every copy of one cgroup.
type cgroupState struct {
	dirs []string
	use  host.CgroupUse
}

// judgeAbandoned lets the kernel veto the removal of a cgroup whose owner is gone.
func (c cgroupState) judgeAbandoned(o *owners, podUID string, garbage report.Finding) report.Finding {
	if c.use.Found == 0 {
		return uncounted
	}
	// One that is being created has processes before the runtime lists it, so the exemptions come first.
	f := o.exempt(garbage, podUID, c.use.Changed)
	if f.Verdict == report.Garbage && len(c.use.PIDs) > 0 {
		f = finding(report.Stuck, reasonProcessesLeft, "%s, but processes are left: %s", garbage.Message, report.Some(c.use.PIDs))
	}
	f.Pod = o.podName(podUID)
	return f
}

func (c cgroupState) remove(ctx context.Context, v *view) error {
	return v.pass.kernel.removeCgroups(ctx, c.dirs)
}

// podCgroup is judged, and goes, together with the containers in it.
type podCgroup struct {
	cgroupState
	uid          string
	containerIDs []string
}

func (c podCgroup) name() string { return "pod" + c.uid }

func (c podCgroup) known(o *owners) bool {
	return o.knowsPod(c.uid) || slices.ContainsFunc(c.containerIDs, func(id string) bool { return o.runtimeHas(id) || o.runningPerAPI[id] })
}

func (c podCgroup) observe(_ context.Context, v *view) (evidence, error) {
	if c.known(v.owners) {
		return c, nil
	}
	var err error
	c.use, err = host.ReadCgroups(c.dirs)
	return c, err
}

func (c podCgroup) judge(o *owners) report.Finding {
	if c.known(o) {
		return healthy
	}
	return c.judgeAbandoned(o, c.uid, finding(report.Garbage, reasonPodGone, "neither the API server nor the runtime knows this pod"))
}

type containerCgroup struct {
	cgroupState
	id, podUID string
	// podProcesses is the workload of its pod, if that is an orphan.
	podProcesses []int
}

func (c containerCgroup) name() string { return c.id }

func (c containerCgroup) goesWithPod(o *owners) bool {
	return c.podUID != "" && !o.knowsPod(c.podUID)
}

func (c containerCgroup) observe(_ context.Context, v *view) (evidence, error) {
	if v.runtimeHas(c.id) || c.goesWithPod(v.owners) {
		return c, nil
	}
	var err error
	if v.orphan(c.podUID) {
		if c.podProcesses, err = v.workloadProcesses(c.podUID); err != nil {
			return nil, err
		}
	}
	c.use, err = host.ReadCgroups(c.dirs)
	return c, err
}

func (c containerCgroup) judge(o *owners) report.Finding {
	switch {
	case o.runtimeHas(c.id):
		return healthy
	case c.goesWithPod(o):
		return uncounted
	}
	f := c.judgeAbandoned(o, c.podUID, finding(report.Garbage, reasonContainerGone, "the runtime does not know this container"))
	if f.Verdict != report.Garbage {
		return f
	}
	switch {
	case o.runningPerAPI[c.id]:
		f.Verdict, f.Reason, f.Message = report.Keep, reasonStillReported, f.Message+", but its pod's status still calls it running"
	case o.orphan(c.podUID) && (len(c.podProcesses) > 0 || len(unexited(o.podContainers[c.podUID])) > 0):
		f.Verdict, f.Reason, f.Message = report.Keep, reasonHeldByOrphan, f.Message+", but it is part of an orphan that still runs"
	}
	return f
}
