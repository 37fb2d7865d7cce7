package sweep

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// These are defaults: -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	checks := "300"
	if slices.Contains(os.Args, "-test.short=true") || slices.Contains(os.Args, "-test.short") {
		checks = "60" // rapid runs a fifth of them under -short
	}
	for name, value := range map[string]string{"rapid.seed": "20261225", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// judge observes and judges the node with the product's own code.
func (g *generatedNode) judge(ctx context.Context) map[[2]string]report.Finding {
	g.options.MinAge = generatedMinAge
	p := &pass{node: g.node(), kernel: g.kernel(), options: g.options, cni: func() cni.Setup { return g.CNI(ctx, cni.Dirs{}) }}
	candidates := map[string][]candidate{}
	for _, k := range []kind{sandboxKind, cgroupKind, ipamKind, cniCacheKind} {
		var err error
		candidates[k.name], err = k.list(ctx, p)
		g.must(err)
	}
	v, err := p.readView(ctx)
	g.must(err)

	findings := map[[2]string]report.Finding{}
	for name := range candidates {
		for _, c := range candidates[name] {
			findings[[2]string{name, c.name()}], _ = p.examine(ctx, kind{name: name}, c, v)
		}
	}
	for thing, e := range g.observed {
		findings[thing] = v.judge(e)
	}
	return findings
}

// The converse is checked too, so that judges which keep everything would not pass.
func TestOnlyWhatNoSourceCallsAliveIsGarbage(t *testing.T) {
	seen := map[report.Reason]int{}
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp("", "node")
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(dir)
		g := drawNode(t, dir)
		findings := g.judge(t.Context())
		if len(findings) != len(g.protected) {
			t.Fatalf("%d things were judged, of %d", len(findings), len(g.protected))
		}
		for thing, f := range findings {
			if why := g.protected[thing]; (f.Verdict == report.Garbage && f.Result != report.Paused) != (why == "") || f.Verdict == report.Unknown {
				t.Fatalf("%v was judged %+v; what protects it: %q", thing, f, why)
			}
			seen[f.Reason]++
		}
	})
	if testing.Short() {
		return // too few nodes to meet every reason
	}
	wanted := []report.Reason{
		reasonPodGone, reasonSuperseded, reasonContainerGone, reasonStaticPod, reasonOptedOut, reasonTooYoung,
		reasonWorkloadRunning, reasonProcessesLeft, reasonStillReported, reasonHeldByOrphan,
		reasonSandboxGone, reasonSandboxStopped, reasonInUse, reasonNotKubernetes, reasonMounted, reasonDataLeft,
	}
	if missing := slices.DeleteFunc(wanted, func(r report.Reason) bool { return seen[r] > 0 }); len(missing) > 0 {
		t.Errorf("no generated node led to %v", missing)
	}
}

const generatedMinAge = 10 * time.Minute

// generatedNode is a random node. While it draws what each source says, it notes what that protects,
// so the expectations share no code with the judges.
type generatedNode struct {
	t *rapid.T
	*fakeNode
	// protected says, by a finding's kind and name, why the thing must not be garbage. It is "" if nothing protects it.
	protected map[[2]string]string
	// stamps is applied last, because making a file changes its directory's time.
	stamps   map[string]time.Time
	serial   int
	observed map[[2]string]evidence
}

type generatedPod struct {
	uid                                  string
	inAPI, static, optedOut              bool
	cgroups                              []string
	sandboxes                            []*state.Sandbox
	running, stray, populated, youngTree bool
	// leakedIDs have a cgroup and are unknown to the runtime.
	leakedIDs []string
	statuses  []corev1.ContainerStatus
	addresses []corev1.PodIP
	finished  bool
	// later notes expectations that depend on the whole pod.
	later []func()
}

func (g *generatedNode) chance(label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(g.t, label) == oneIn
}

func (g *generatedNode) newID() string {
	g.serial++
	return fmt.Sprintf("%064x", g.serial)
}

// expect notes a thing, and those of the reasons for keeping it that hold.
func (g *generatedNode) expect(kind, name string, reasons map[string]bool) {
	key := [2]string{kind, name}
	g.protected[key] += ""
	for reason, holds := range reasons {
		if holds {
			g.protected[key] += reason + "; "
		}
	}
}

func drawNode(t *rapid.T, dir string) *generatedNode {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	g := &generatedNode{t: t, fakeNode: newFakeNode(dir, must), observed: map[[2]string]evidence{}, protected: map[[2]string]string{}, stamps: map[string]time.Time{}}
	for range rapid.IntRange(1, 4).Draw(t, "pods") {
		g.drawPod()
	}
	if g.chance("node opted out", 12) {
		g.snapshot.Node.Annotations = map[string]string{"swab.dev/keep": "true"}
		for key := range g.protected {
			g.protected[key] += "the node opted out"
		}
	}
	for path, stamp := range g.stamps {
		g.must(os.Chtimes(filepath.Join(dir, path), stamp, stamp))
	}
	return g
}

func (g *generatedNode) drawPod() {
	p := &generatedPod{inAPI: g.chance("in API", 2), static: g.chance("static", 4)}
	p.uid = "00000000-0000-4000-8000-" + g.newID()[52:]
	if p.static && !g.chance("UID from manifest", 3) {
		p.uid = g.newID()[32:]
	}
	layout := rapid.SampledFrom([]string{"kubepods/burstable/pod%s", "kubepods.slice/kubepods-pod%s.slice"}).Draw(g.t, "layout")
	uid := p.uid
	if strings.Contains(layout, "slice") {
		uid = strings.ReplaceAll(uid, "-", "_")
	}
	for _, hierarchy := range []string{"cpu", "pids"} {
		p.cgroups = append(p.cgroups, filepath.Join(hierarchy, fmt.Sprintf(layout, uid)))
	}
	p.stray, p.youngTree = g.drawCgroup(p.cgroups, "")
	p.populated = p.stray
	for attempt := range rapid.IntRange(0, 3).Draw(g.t, "sandboxes") {
		g.drawSandbox(p, attempt)
	}
	for range rapid.IntRange(0, 2).Draw(g.t, "unlisted containers") {
		g.drawUnlistedContainer(p)
	}
	g.drawNetworkState(p, g.newID(), nil)
	if p.inAPI {
		g.publish(p)
	}
	g.drawPodTree(p)
	for _, expect := range p.later {
		expect()
	}
	g.expectOfPod(p)
}

func (g *generatedNode) drawSandbox(p *generatedPod, attempt int) {
	age := time.Duration(10-attempt) * time.Hour
	if g.chance("young", 6) {
		age = time.Duration(10-attempt) * time.Second
	}
	s := &state.Sandbox{ID: g.newID(), PodUID: p.uid, Attempt: uint32(attempt), Created: time.Now().Add(-age), ByKubelet: true, Source: "api"}
	if p.static {
		s.Source = "file"
	}
	s.OptedOut, s.Ready = g.chance("sandbox opted out", 16), g.chance("ready", 3)
	p.optedOut = p.optedOut || s.OptedOut
	g.drawCgroup(p.cgroups, "crio-"+s.ID)
	g.expect("cgroup", s.ID, map[string]bool{"the runtime lists the sandbox": true})
	containers := rapid.IntRange(0, 2).Draw(g.t, "containers")
	for range containers {
		c := state.Container{ID: g.newID(), SandboxID: s.ID, PodUID: p.uid, Exited: !g.chance("not exited", 4)}
		p.running = p.running || !c.Exited
		populated, _ := g.drawCgroup(p.cgroups, c.ID)
		p.stray = p.stray || populated
		g.expect("cgroup", c.ID, map[string]bool{"the runtime lists the container": true})
		g.snapshot.Runtime.Containers = append(g.snapshot.Runtime.Containers, c)
	}
	g.expect("sandbox", s.ID, map[string]bool{
		"young":                      age < generatedMinAge,
		"a live pod's, and ready":    p.inAPI && s.Ready,
		"a live pod's, and occupied": p.inAPI && containers > 0,
	})
	g.drawNetworkState(p, s.ID, s)
	p.sandboxes = append(p.sandboxes, s)
	g.snapshot.Runtime.Sandboxes = append(g.snapshot.Runtime.Sandboxes, *s)
}

func (g *generatedNode) drawUnlistedContainer(p *generatedPod) {
	id := g.newID()
	populated, young := g.drawCgroup(p.cgroups, "cri-containerd-"+id+".scope")
	p.stray, p.populated, p.youngTree = p.stray || populated, p.populated || populated, p.youngTree || young
	reported := p.inAPI && g.chance("running per API", 4)
	if reported {
		p.statuses = append(p.statuses, corev1.ContainerStatus{
			ContainerID: "containerd://" + id, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	p.leakedIDs = append(p.leakedIDs, id)
	g.expect("cgroup", id, map[string]bool{"populated": populated, "young": young, "running per API": reported})
}

func (g *generatedNode) publish(p *generatedPod) {
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "the-same-name", UID: types.UID(p.uid)},
		Status:     corev1.PodStatus{ContainerStatuses: p.statuses, PodIPs: p.addresses},
	}
	if p.finished = g.chance("finished", 3); p.finished {
		pod.Status.Phase = corev1.PodFailed
	}
	if p.static {
		pod.UID = types.UID("11111111-0000-4000-8000-" + g.newID()[52:])
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: p.uid}
	}
	if g.chance("pod opted out", 10) {
		pod.Labels, p.optedOut = map[string]string{"swab.dev/keep": "true"}, true
	}
	g.snapshot.Pods = append(g.snapshot.Pods, pod)
}

func (g *generatedNode) expectOfPod(p *generatedPod) {
	inRuntime := len(p.sandboxes) > 0
	runningOrphan := inRuntime && !p.inAPI && !p.static && (p.running || p.stray)
	for _, s := range p.sandboxes {
		newest := p.sandboxes[len(p.sandboxes)-1]
		g.expect("sandbox", s.ID, map[string]bool{
			"a live pod's newest": p.inAPI && !s.Created.Before(newest.Created),
			"static":              p.static && !p.inAPI, "its workload runs": runningOrphan, "opted out": p.optedOut,
		})
	}
	for _, id := range p.leakedIDs {
		g.expect("cgroup", id, map[string]bool{
			"held by an orphan": runningOrphan, "opted out": p.optedOut, "reported with its pod": !p.inAPI && !inRuntime,
		})
	}
	g.expect("cgroup", "pod"+p.uid, map[string]bool{"in API": p.inAPI, "in runtime": inRuntime, "populated": p.populated, "young": p.youngTree})
}

// drawCgroup makes a cgroup in every hierarchy, with a child. A process, or youth, may show in just one place.
func (g *generatedNode) drawCgroup(parents []string, name string) (populated, young bool) {
	var dirs []string
	for _, parent := range parents {
		dirs = append(dirs, filepath.Join(parent, name), filepath.Join(parent, name, "container"))
	}
	for _, dir := range dirs {
		g.write(filepath.Join(dir, "cgroup.procs"), "")
		g.stamps[dir] = time.Now().Add(-time.Hour)
	}
	if populated = g.chance("populated", 6); populated {
		g.serial++
		g.write(filepath.Join(rapid.SampledFrom(dirs).Draw(g.t, "where"), "cgroup.procs"), fmt.Sprintln(g.serial))
	}
	if young = g.chance("young cgroup", 8); young {
		g.stamps[rapid.SampledFrom(dirs).Draw(g.t, "where")] = time.Now()
	}
	return populated, young
}

// drawNetworkState gives a sandbox, known to the runtime or not, a reservation and a cache entry.
func (g *generatedNode) drawNetworkState(p *generatedPod, id string, s *state.Sandbox) {
	g.serial++
	address := netip.AddrFrom4([4]byte{10, 0, byte(g.serial >> 8), byte(g.serial)})
	inNamespace, inStatus, foreign := g.chance("in a namespace", 5), p.inAPI && g.chance("in the status", 5), s == nil && g.chance("foreign", 8)
	if inNamespace {
		g.addresses[address] = "somewhere"
	}
	if inStatus {
		p.addresses = append(p.addresses, corev1.PodIP{IP: address.String()})
	}
	closed := g.chance("namespace closed", 2)
	g.statuses[id] = state.SandboxStatus{Ready: s != nil && s.Ready, NetworkClosed: closed}
	args := fmt.Sprintf(`["K8S_POD_UID", %q]`, p.uid)
	if foreign {
		args = ""
	}
	reservation, entry := "lab/"+address.String(), "lab-"+id+"-eth0"
	youngReservation := g.drawFile("networks/"+reservation, id+"\r\neth0")
	youngEntry := g.drawFile("results/"+entry, fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q,"cniArgs":[%s]}`, id, args))
	p.later = append(p.later, func() {
		successor := false
		if s != nil {
			successor = p.sandboxes[len(p.sandboxes)-1].Created.After(s.Created)
		}
		g.expect("ipam", reservation, map[string]bool{
			"in a namespace": inNamespace, "an unfinished pod's": inStatus && !p.finished, "foreign": foreign, "young": youngReservation, "opted out": p.optedOut,
			"its sandbox is ready":          s != nil && s.Ready,
			"its namespace may be there":    s != nil && !closed,
			"its pod may need that sandbox": s != nil && !successor && !p.finished && (p.inAPI || p.static || p.running),
		})
		g.expect("cni-cache", entry, map[string]bool{"the runtime lists it": s != nil, "foreign": foreign, "young": youngEntry, "opted out": p.optedOut})
	})
}

func (g *generatedNode) drawFile(path, content string) (young bool) {
	g.write(path, content)
	if young = g.chance("young file", 8); !young {
		g.must(os.Chtimes(filepath.Join(g.dir, path), time.Time{}, time.Now().Add(-time.Hour)))
	}
	return young
}

// drawPodTree draws the evidence itself, since mounts and open files cannot be generated without privileges.
func (g *generatedNode) drawPodTree(p *generatedPod) {
	tree := podTree{Tree: host.Tree{Dir: "/pods", Name: p.uid}, PodUID: p.uid, InManifest: p.static && len(p.uid) == 36}
	if g.chance("mounted", 6) {
		tree.Mount = &host.Mount{}
	}
	if g.chance("holds data", 6) {
		tree.Unexpected = "/data"
	}
	if g.chance("open", 6) {
		tree.Holders = []int{1}
	}
	if p.stray {
		tree.Workload = []int{2}
	}
	young := g.chance("young tree", 8)
	if young {
		tree.Total.Newest.Time = time.Now()
	}
	g.observed[[2]string{"pod-dir", p.uid}] = tree
	g.expect("pod-dir", p.uid, map[string]bool{
		"in API": p.inAPI, "in runtime": len(p.sandboxes) > 0, "static": p.static, "mounted": tree.Mount != nil,
		"holds data": tree.Unexpected != "", "open": tree.Holders != nil, "its workload runs": p.stray, "young": young,
	})
}
