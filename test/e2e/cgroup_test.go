//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

func burstableSlice(uid string) string { return fixture.PodSlice("burstable", uid) }

// cgroupPlan is cgroups to plant, and what a scan should make of them.
type cgroupPlan struct {
	want        findings
	gone, stays []string
}

// add notes the paths of one container or pod. An empty verdict is no finding.
func (p *cgroupPlan) add(name, verdict string, paths ...string) {
	p.want = p.want.with(findings{name: verdict})
	if strings.HasPrefix(verdict, "garbage") {
		p.gone = append(p.gone, paths...)
	} else {
		p.stays = append(p.stays, paths...)
	}
}

// container adds a container with a new id, which takes the place of "ID" in the paths.
func (p *cgroupPlan) container(verdict string, paths ...string) string {
	id := fixture.NewID()
	for i := range paths {
		paths[i] = strings.ReplaceAll(paths[i], "ID", id)
	}
	p.add(id, verdict, paths...)
	return paths[0]
}

func (p *cgroupPlan) plant(n *fixture.Node) { n.PlantCgroups(append(p.stays, p.gone...)...) }

func (p *cgroupPlan) check(t *testing.T, n *fixture.Node) {
	t.Helper()
	for want, paths := range map[int][]string{0: p.gone, len(n.Hierarchies()): p.stays} {
		for _, path := range paths {
			if got := n.CgroupCopies(path); got != want {
				t.Errorf("%s is in %d hierarchies, want %d", path, got, want)
			}
		}
	}
}

func TestCgroupsOfEveryLayout(t *testing.T) {
	n := startNode(t)
	pods := n.Start(n.Pod("live"), n.Pod("opted-out", optOut))
	checkLivePods := watchLivePods(t, n, "live", "opted-out")
	t.Run("with the kubelet running", func(t *testing.T) { sweepCgroups(t, n.For(t), pods, false) })
	n.Must(n.StopKubelet(t.Context()))
	t.Run("with the kubelet stopped", func(t *testing.T) { sweepCgroups(t, n.For(t), pods, true) })
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()
}

func sweepCgroups(t *testing.T, n *fixture.Node, pods map[string]*corev1.Pod, kubeletStopped bool) {
	const containerGone, podGone = "garbage ContainerGone", "garbage PodGone"
	live := fixture.UID(pods["live"])
	// What an earlier round had to leave is still reported.
	plan := &cgroupPlan{}
	for _, f := range n.Scan("--only=cgroup").Findings {
		plan.add(f.Name, f.Verdict+" "+f.Reason)
	}

	plan.container(containerGone, fixture.PodCgroup(live)+"/ID")
	plan.container(containerGone, fixture.PodCgroup(live)+"/crio-ID", fixture.PodCgroup(live)+"/crio-ID/container", fixture.PodCgroup(live)+"/crio-conmon-ID")
	plan.container(containerGone, burstableSlice(live)+"/cri-containerd-ID.scope")
	plan.container(containerGone, burstableSlice(live)+"/docker-ID.scope")
	plan.container(containerGone, burstableSlice(live)+"/crio-ID.scope", "system.slice/crio-conmon-ID.scope")
	plan.container(containerGone, "pids/"+burstableSlice(live)+"/crio-ID.scope")
	plan.container(containerGone, "system.slice/containerd.service/"+fixture.PodUnit("kubepods-burstable", live)+":cri-containerd:ID")
	own := []func(string) string{
		func(uid string) string { return "kubepods/besteffort/pod" + uid },
		func(uid string) string { return "kubepods/pod" + uid },
	}
	otherDrivers := []func(string) string{burstableSlice, func(uid string) string { return "kubepods.slice/" + fixture.PodUnit("kubepods", uid) }}
	if lab.Virtual() {
		own, otherDrivers = otherDrivers, own
	}
	layouts := append(slices.Clip(otherDrivers),
		func(uid string) string { return "pids/" + burstableSlice(uid) },
		func(uid string) string {
			return "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/" + fixture.PodUnit("kubelet-kubepods-besteffort", uid)
		})
	if kubeletStopped { // A running kubelet would clear these at once.
		layouts = append(layouts, own...)
		waiting := fixture.UID(n.Create(n.Pod("waiting")))
		plan.add("pod"+waiting, "", fixture.PodCgroup(waiting))
	}
	for _, layout := range layouts {
		uid := fixture.NewUID()
		plan.add("pod"+uid, podGone, layout(uid), layout(uid)+"/"+fixture.NewID())
	}

	busyContainer := plan.container("stuck ProcessesLeft", fixture.PodCgroup(live)+"/crio-ID/container")
	busyConmon := plan.container("stuck ProcessesLeft", "system.slice/crio-conmon-ID.scope", burstableSlice(live)+"/crio-ID.scope")
	plan.container("keep OptedOut", fixture.PodCgroup(fixture.UID(pods["opted-out"]))+"/ID")
	plan.container("", "system.slice/docker-ID.scope", "docker/ID/kubepods/pod"+fixture.NewUID())
	plan.add("nested/kubepods", "keep OtherKubelet", "nested/kubepods/pod"+fixture.NewUID())
	plan.add("", "", fixture.PodCgroup(live)+"/"+n.Sandbox(pods["live"])+"/kubepods/pod"+fixture.NewUID())
	// With mismatched drivers a pod's slice looks empty while its processes run elsewhere.
	displacedUID := fixture.NewUID()
	displaced := "system.slice/containerd.service/" + fixture.PodUnit("kubepods-burstable", displacedUID) + ":cri-containerd:" + fixture.NewID()
	plan.add("pod"+displacedUID, "stuck ProcessesLeft", otherDrivers[0](displacedUID), displaced)
	young := plan.container("keep TooYoung", fixture.PodCgroup(live)+"/ID")
	plan.plant(n)
	n.Occupy(busyContainer)
	n.Occupy(busyConmon)
	n.Occupy(displaced)
	n.Sh(`touch "$1/$2"`, n.Hierarchies()[0], young)

	expect(t, n.Scan("--only=cgroup"), "cgroup", plan.want)
	r := n.Sweep("--only=cgroup")
	expect(t, r, "cgroup", plan.want.swept())
	expectExit(t, r, 3)
	plan.check(t, n)
}
