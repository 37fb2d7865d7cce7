//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const sandboxesAndCgroups = "--only=sandbox,cgroup"

func TestSandboxesWithTheKubeletStopped(t *testing.T) {
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("finished", runOnce("true")), n.Pod("restarted", twoContainers), n.Pod("restarted-with-logs", twoContainers),
		n.Pod("exited"), n.Pod("exited-host", hostNetwork), n.Pod("namesake"), n.Pod("running"), n.Pod("stray"),
		n.Pod("debugged"), n.Pod("opted-out", optOut))
	pod["static"] = n.StartStatic(n.Pod("static"))
	pod["unmirrored"] = n.StartStatic(n.Pod("unmirrored"))
	pod["own-uid"] = n.StartStatic(n.Pod("own-uid", func(p *corev1.Pod) { p.UID = types.UID(fixture.NewUID()) }))
	id := map[string]string{}
	for name := range pod {
		id[name] = n.Sandbox(pod[name])
	}
	supersede(n, pod["restarted"])
	supersede(n, pod["restarted-with-logs"])
	n.AwaitPhase("finished", corev1.PodSucceeded)
	checkLivePods := watchLivePods(t, n, "live", "restarted", "restarted-with-logs", pod["static"].Name)

	n.Must(n.StopKubelet(t.Context()))
	removeContainersOf(n, id["restarted"])
	removeContainersOf(n, id["finished"])
	for _, name := range []string{"exited", "exited-host", "namesake", "stray", "debugged", "opted-out", "unmirrored", "own-uid"} {
		n.EndWorkload(pod[name])
		n.ForceDelete(pod[name])
	}
	n.ForceDelete(pod["running"])
	n.Create(n.Pod("namesake"))
	// A process can only join a leaf.
	strayCgroup := fixture.PodCgroup(fixture.UID(pod["stray"])) + "/escaped"
	n.PlantCgroups(strayCgroup)
	stray, debugger := n.Occupy(strayCgroup), enterNetwork(n, networkPin(n, id["debugged"]))
	heldID := fixture.NewID()
	n.PlantCgroups(fixture.PodCgroup(fixture.UID(pod["running"])) + "/" + heldID)
	id["by-hand"], _ = n.PlantSandbox("by-hand", func(c *runtimeapi.PodSandboxConfig) { c.Labels, c.Annotations = nil, nil })

	want := findings{
		id["exited"]: "garbage PodGone", id["exited-host"]: "garbage PodGone", id["namesake"]: "garbage PodGone",
		id["restarted"]: "garbage Superseded",
		id["running"]:   "stuck WorkloadRunning", id["stray"]: "stuck ProcessesLeft", id["debugged"]: "stuck ProcessesLeft",
		id["opted-out"]: "keep OptedOut", id["unmirrored"]: "keep StaticPod", id["own-uid"]: "keep StaticPod", id["by-hand"]: "keep NotKubernetes",
	}
	state := func() string {
		return n.Sh("crictl pods -q; crictl pods -q --state ready; crictl ps -aq; crictl ps -q")
	}
	before := state()
	unchanged := func(t *testing.T) {
		t.Helper()
		if diff := cmp.Diff(before, state()); diff != "" {
			t.Fatalf("the runtime's state changed:\n%s", diff)
		}
	}
	garbageBecomes := func(verdict string) findings {
		return want.with(findings{id["exited"]: verdict, id["exited-host"]: verdict, id["namesake"]: verdict, id["restarted"]: verdict})
	}

	t.Run("a scan names each sandbox and changes nothing", func(t *testing.T) {
		r := n.For(t).Scan(anyAge, sandboxesAndCgroups)
		expect(t, r, "sandbox", want)
		expect(t, r, "cgroup", findings{heldID: "keep HeldByOrphan"})
		expectExit(t, r, 3)
		expectText(t, r.Stderr, "warning: with --min-age 0")
		expectText(t, r.Find("sandbox", id["stray"]).Message, "processes are left: "+stray)
		expectText(t, r.Find("sandbox", id["debugged"]).Message, "processes are left: "+debugger)
		expectText(t, r.Find("sandbox", id["running"]).Pod, "default/running")
		unchanged(t)
	})
	t.Run("does not remove young sandboxes", func(t *testing.T) {
		expect(t, n.For(t).Sweep(sandboxesAndCgroups), "sandbox", garbageBecomes("keep TooYoung"))
		unchanged(t)
	})
	t.Run("does not remove a kind that is skipped", func(t *testing.T) {
		expectExit(t, n.For(t).Sweep(anyAge, sandboxesAndCgroups, "--skip=sandbox"), 0)
		unchanged(t)
	})
	t.Run("does not remove anything from a node that opted out", func(t *testing.T) {
		n := n.For(t)
		markNode(t, n, `"true"`)
		defer markNode(t, n, "null")
		r := n.Sweep(anyAge, sandboxesAndCgroups)
		expect(t, r, "sandbox", garbageBecomes("garbage PodGone paused").with(findings{id["restarted"]: "garbage Superseded paused"}))
		expectExit(t, r, 3)
		unchanged(t)
	})
	t.Run("a sweep removes the garbage, and the cgroups that only it held", func(t *testing.T) {
		n := n.For(t)
		r := n.Sweep(anyAge, sandboxesAndCgroups)
		expect(t, r, "sandbox", want.swept())
		expectExit(t, r, 3)
		cgroups := findings{heldID: "keep HeldByOrphan"}
		for _, name := range []string{"exited", "exited-host", "namesake"} {
			cgroups["pod"+fixture.UID(pod[name])] = "garbage PodGone removed"
			if left, copies := n.Sandboxes(fixture.UID(pod[name])), n.CgroupCopies(fixture.PodCgroup(fixture.UID(pod[name]))); len(left) > 0 || copies > 0 {
				t.Errorf("pod %s still has the sandboxes %v and %d cgroups", name, left, copies)
			}
		}
		expect(t, r, "cgroup", cgroups)
		expect(t, n.Scan(anyAge, sandboxesAndCgroups), "sandbox", want.kept())
		n.Sh(`kill -0 "$1" "$2"; [ -n "$(crictl ps -q --pod "$3")" ]; crictl inspectp "$4" "$5"`,
			stray, debugger, id["running"], id["finished"], id["restarted-with-logs"])
	})
	t.Run("a stuck sandbox goes once its processes have", func(t *testing.T) {
		n := n.For(t)
		n.Kill(stray)
		n.Kill(debugger)
		n.EndWorkload(pod["running"])
		r := n.Sweep(anyAge, sandboxesAndCgroups)
		const removed = "garbage PodGone removed"
		expect(t, r, "sandbox", want.kept().with(findings{id["running"]: removed, id["stray"]: removed, id["debugged"]: removed}))
		expectExit(t, r, 0)
	})
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()
}

func TestSandboxesWithTheKubeletRunning(t *testing.T) {
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("finished", runOnce("true")), n.Pod("restarted", twoContainers))
	static := n.StartStatic(n.Pod("static"))
	old := supersede(n, pod["restarted"])
	n.AwaitPhase("finished", corev1.PodSucceeded)
	checkLivePods := watchLivePods(t, n, "live", "restarted", static.Name)
	healthy := n.Sweep(anyAge)
	expectExit(t, healthy, 0)
	if len(healthy.Findings) > 0 || healthy.Total("sandbox").Healthy != 5 || healthy.Node != n.Name {
		t.Errorf("a healthy node with five sandboxes gave %s", healthy.Stdout)
	}
	removeContainersOf(n, old)

	// A running kubelet collects these too, once a minute. Where it gets there first, plant another.
	n.Within(labtest.LongTimeout).Await("swab to remove an orphan before the kubelet does", func() error {
		orphan, uid, err := n.TryPlantSandbox("orphan")
		if err != nil {
			return err
		}
		r := n.Sweep(anyAge, sandboxesAndCgroups)
		if f := r.Find("sandbox", orphan); f.Result != "removed" || len(n.Sandboxes(uid)) > 0 {
			return fmt.Errorf("got %+v", f)
		}
		return nil
	})
	if left := n.Sandboxes(fixture.UID(pod["restarted"])); len(left) != 1 || left[0] == old {
		t.Errorf("the restarted pod has the sandboxes %v, and %s was superseded", left, old)
	}
	n.Sandbox(pod["finished"])
	checkLivePods()
}

// failingDEL wraps the bridge plugin, so that teardown fails or hangs for the sandboxes named in /run/fail and /run/hang.
const failingDEL = `#!/bin/sh
if [ "$CNI_COMMAND" = DEL ]; then
  while [ -e "/run/hang/$CNI_CONTAINERID" ]; do sleep 0.1; done
  if [ -e "/run/fail/$CNI_CONTAINERID" ]; then
    echo '{"cniVersion": "1.0.0", "code": 11, "msg": "the datastore is unreachable"}'
    exit 1
  fi
fi
exec /opt/cni/bin/bridge.real
`

func TestFailuresAndTheCap(t *testing.T) {
	n := startNode(t)
	n.Must(n.StopKubelet(t.Context()))
	n.Sh("mv /opt/cni/bin/bridge /opt/cni/bin/bridge.real")
	n.Write("/opt/cni/bin/bridge", failingDEL)
	var ids []string
	for i := range 6 {
		id, _ := n.PlantSandbox(fmt.Sprint("orphan", i))
		ids = append(ids, id)
	}
	failing := ids[0]
	n.Write("/run/fail/"+failing, "")

	r := n.Sweep(anyAge, "--only=sandbox", "--max-removals=2")
	expectExit(t, r, 3)
	if left := len(strings.Fields(n.Sh("crictl pods -q"))); left != 4 || r.Total("sandbox").Removed != 2 || !strings.Contains(r.Stdout, `"result":"capped"`) {
		t.Errorf("with a cap of 2, %d of 6 sandboxes are left: %s", left, r.Stdout)
	}

	hung, _ := n.PlantSandbox("hung")
	n.Write("/run/hang/"+hung, "")
	r = n.Sweep(anyAge, "--only=sandbox", "--max-removals=0", "--timeout=30s")
	expectExit(t, r, 3)
	expectText(t, r.Find("sandbox", failing).Error, "refused to stop it: ", "the datastore is unreachable")
	expectText(t, r.Find("sandbox", hung).Error, "no answer within")
	expect(t, n.Scan(anyAge, "--only=sandbox"), "sandbox", findings{failing: "garbage PodGone", hung: "garbage PodGone"})

	n.Sh("rm -r /run/fail /run/hang")
	expectExit(t, n.Sweep(anyAge, sandboxesAndCgroups), 0)
	if left := n.Sh("crictl pods -q"); left != "" {
		t.Errorf("sandboxes are left: %s", left)
	}
}

func TestMoreSandboxesThanTheRuntimeCanList(t *testing.T) {
	n := startNode(t)
	live := n.Start(n.Pod("live"))["live"]
	n.Must(n.StopKubelet(t.Context()))
	leaked := fixture.NewID()
	n.PlantCgroups(fixture.PodCgroup(fixture.UID(live)) + "/" + leaked)
	orphans := findings{}
	for i := range 9 { // 18 MiB, and containerd sends 16 at most
		id, uid := n.PlantSandbox(fmt.Sprint("orphan", i), func(c *runtimeapi.PodSandboxConfig) {
			c.Annotations["padding"] = strings.Repeat("x", 2<<20)
		})
		n.Sh(`crictl stopp "$1"; mkdir "/var/log/pods/default_orphan_$2"`, id, uid)
		orphans[id] = "garbage PodGone"
	}

	r := n.Sweep(anyAge, sandboxesAndCgroups)
	expect(t, r, "sandbox", orphans.swept())
	expectExit(t, r, 1)
	expectText(t, r.Stderr, "too large for the runtime to send")
	if r.Total("cgroup").Kind != "" {
		t.Errorf("cgroups were judged against a partial list: %s", r.Stdout)
	}
	r = n.Sweep(anyAge, sandboxesAndCgroups)
	expectExit(t, r, 0)
	expectText(t, r.Find("cgroup", leaked).Result, "removed")
	n.Sandbox(live)
}
