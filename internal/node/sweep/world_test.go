//go:build linux

package sweep

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"pgregory.net/rapid"

	"github.com/swab-gc/swab/internal/node/cri/critest"
)

const worldMinAge = 10 * time.Minute

// world is a generated node. While it draws each witness's story it notes what that story protects,
// so the expectations share no code with the judges.
type world struct {
	t       *rapid.T
	dir     string
	node    corev1.Node
	pods    []corev1.Pod
	runtime critest.State
	// protected says, by a finding's kind and name, why the thing must not be garbage. It is "" if nothing protects it.
	protected map[[2]string]string
	// stamps is applied last, because making a file changes its directory's time.
	stamps map[string]time.Time
	serial int
	// addresses is what the kernel has assigned.
	addresses map[netip.Addr]string
	observed  map[[2]string]evidence
}

type worldPod struct {
	uid                                  string
	inAPI, static, optedOut              bool
	cgroups                              []string
	sandboxes                            []*runtimeapi.PodSandbox
	running, stray, populated, youngTree bool
	// leakedIDs have a cgroup and are unknown to the runtime.
	leakedIDs []string
	statuses  []corev1.ContainerStatus
	addresses []corev1.PodIP
	finished  bool
	// later notes expectations that depend on the whole pod.
	later []func()
}

func (w *world) chance(label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(w.t, label) == oneIn
}

func (w *world) newID() string {
	w.serial++
	return fmt.Sprintf("%064x", w.serial)
}

// expect notes a thing, and those of the reasons for keeping it that hold.
func (w *world) expect(kind, name string, reasons map[string]bool) {
	key := [2]string{kind, name}
	w.protected[key] += ""
	for reason, holds := range reasons {
		if holds {
			w.protected[key] += reason + "; "
		}
	}
}

func drawWorld(t *rapid.T, dir string) *world {
	w := &world{t: t, dir: dir, protected: map[[2]string]string{}, stamps: map[string]time.Time{}}
	w.addresses, w.observed, w.runtime.Info = map[netip.Addr]string{}, map[[2]string]evidence{}, map[string]string{}
	for range rapid.IntRange(1, 4).Draw(t, "pods") {
		w.drawPod()
	}
	if w.chance("node opted out", 12) {
		w.node.Annotations = map[string]string{"swab.dev/keep": "true"}
		for key := range w.protected {
			w.protected[key] += "the node opted out"
		}
	}
	for path, stamp := range w.stamps {
		w.must(os.Chtimes(path, stamp, stamp))
	}
	return w
}

func (w *world) drawPod() {
	p := &worldPod{inAPI: w.chance("in API", 2), static: w.chance("static", 4)}
	p.uid = "00000000-0000-4000-8000-" + w.newID()[52:]
	if p.static && !w.chance("UID from manifest", 3) {
		p.uid = w.newID()[32:]
	}
	layout := rapid.SampledFrom([]string{"kubepods/burstable/pod%s", "kubepods.slice/kubepods-pod%s.slice"}).Draw(w.t, "layout")
	uid := p.uid
	if strings.Contains(layout, "slice") {
		uid = strings.ReplaceAll(uid, "-", "_")
	}
	for _, hierarchy := range w.hierarchies() {
		p.cgroups = append(p.cgroups, filepath.Join(hierarchy, fmt.Sprintf(layout, uid)))
	}
	p.stray, p.youngTree = w.drawCgroup(p.cgroups, "")
	p.populated = p.stray
	for attempt := range rapid.IntRange(0, 3).Draw(w.t, "sandboxes") {
		w.drawSandbox(p, attempt)
	}
	for range rapid.IntRange(0, 2).Draw(w.t, "unlisted containers") {
		w.drawUnlistedContainer(p)
	}
	w.drawNetworkState(p, w.newID(), nil)
	if p.inAPI {
		w.publish(p)
	}
	w.drawPodTree(p)
	for _, expect := range p.later {
		expect()
	}
	w.expectOfPod(p)
}

func (w *world) drawSandbox(p *worldPod, attempt int) {
	age := time.Duration(10-attempt) * time.Hour
	if w.chance("young", 6) {
		age = time.Duration(10-attempt) * time.Second
	}
	s := critest.Sandbox(w.newID(), p.uid, "the-same-name", time.Now().Add(-age))
	s.Metadata.Attempt = uint32(attempt)
	if p.static {
		s.Annotations["kubernetes.io/config.source"] = "file"
	}
	if w.chance("sandbox opted out", 16) {
		s.Labels["swab.dev/keep"], p.optedOut = "true", true
	}
	if !w.chance("ready", 3) {
		s.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
	}
	w.drawCgroup(p.cgroups, "crio-"+s.Id)
	w.expect("cgroup", s.Id, map[string]bool{"the runtime lists the sandbox": true})
	containers := rapid.IntRange(0, 2).Draw(w.t, "containers")
	for range containers {
		state := runtimeapi.ContainerState_CONTAINER_EXITED
		if w.chance("not exited", 4) {
			state = rapid.SampledFrom([]runtimeapi.ContainerState{
				runtimeapi.ContainerState_CONTAINER_RUNNING, runtimeapi.ContainerState_CONTAINER_CREATED, runtimeapi.ContainerState_CONTAINER_UNKNOWN,
			}).Draw(w.t, "state")
			p.running = true
		}
		c := critest.Container(w.newID(), s, state)
		populated, _ := w.drawCgroup(p.cgroups, c.Id)
		p.stray = p.stray || populated
		w.expect("cgroup", c.Id, map[string]bool{"the runtime lists the container": true})
		w.runtime.Containers = append(w.runtime.Containers, c)
	}
	w.expect("sandbox", s.Id, map[string]bool{
		"young":                      age < worldMinAge,
		"a live pod's, and ready":    p.inAPI && s.State == runtimeapi.PodSandboxState_SANDBOX_READY,
		"a live pod's, and occupied": p.inAPI && containers > 0,
	})
	w.drawNetworkState(p, s.Id, s)
	p.sandboxes = append(p.sandboxes, s)
	w.runtime.Sandboxes = append(w.runtime.Sandboxes, s)
}

func (w *world) drawUnlistedContainer(p *worldPod) {
	id := w.newID()
	populated, young := w.drawCgroup(p.cgroups, "cri-containerd-"+id+".scope")
	p.stray, p.populated, p.youngTree = p.stray || populated, p.populated || populated, p.youngTree || young
	reported := p.inAPI && w.chance("running per API", 4)
	if reported {
		p.statuses = append(p.statuses, corev1.ContainerStatus{
			ContainerID: "containerd://" + id, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	p.leakedIDs = append(p.leakedIDs, id)
	w.expect("cgroup", id, map[string]bool{"populated": populated, "young": young, "running per API": reported})
}

func (w *world) publish(p *worldPod) {
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "the-same-name", UID: types.UID(p.uid)},
		Status:     corev1.PodStatus{ContainerStatuses: p.statuses, PodIPs: p.addresses},
	}
	if p.finished = w.chance("finished", 3); p.finished {
		pod.Status.Phase = corev1.PodFailed
	}
	if p.static {
		pod.UID = types.UID("11111111-0000-4000-8000-" + w.newID()[52:])
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: p.uid}
	}
	if w.chance("pod opted out", 10) {
		pod.Labels, p.optedOut = map[string]string{"swab.dev/keep": "true"}, true
	}
	w.pods = append(w.pods, pod)
}

func (w *world) expectOfPod(p *worldPod) {
	inRuntime := len(p.sandboxes) > 0
	runningOrphan := inRuntime && !p.inAPI && !p.static && (p.running || p.stray)
	for _, s := range p.sandboxes {
		newest := p.sandboxes[len(p.sandboxes)-1]
		w.expect("sandbox", s.Id, map[string]bool{
			"a live pod's newest": p.inAPI && s.CreatedAt >= newest.CreatedAt,
			"static":              p.static && !p.inAPI, "its workload runs": runningOrphan, "opted out": p.optedOut,
		})
	}
	for _, id := range p.leakedIDs {
		w.expect("cgroup", id, map[string]bool{
			"held by an orphan": runningOrphan, "opted out": p.optedOut, "reported with its pod": !p.inAPI && !inRuntime,
		})
	}
	w.expect("cgroup", "pod"+p.uid, map[string]bool{"in API": p.inAPI, "in runtime": inRuntime, "populated": p.populated, "young": p.youngTree})
}

func (w *world) hierarchies() []string {
	return []string{filepath.Join(w.dir, "cpu"), filepath.Join(w.dir, "pids")}
}

// drawCgroup makes a cgroup in every hierarchy, with a child. A process, or youth, may show in just one place.
func (w *world) drawCgroup(parents []string, name string) (populated, young bool) {
	var dirs []string
	for _, parent := range parents {
		dirs = append(dirs, filepath.Join(parent, name), filepath.Join(parent, name, "container"))
	}
	for _, dir := range dirs {
		w.write(filepath.Join(dir, "cgroup.procs"), "")
		w.stamps[dir] = time.Now().Add(-time.Hour)
	}
	if populated = w.chance("populated", 6); populated {
		w.serial++
		w.write(filepath.Join(rapid.SampledFrom(dirs).Draw(w.t, "where"), "cgroup.procs"), fmt.Sprintln(w.serial))
	}
	if young = w.chance("young cgroup", 8); young {
		w.stamps[rapid.SampledFrom(dirs).Draw(w.t, "where")] = time.Now()
	}
	return populated, young
}

func (w *world) write(path, content string) {
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, []byte(content), 0o600))
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}
