//go:build linux && vm

package e2e

import (
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
	"github.com/swab-gc/swab/test/reference"
)

func TestScopesOfTheSystemManager(t *testing.T) {
	n := startNode(t)
	expectText(t, n.Sh(`stat -fc %T /sys/fs/cgroup; cat /proc/1/comm "/proc/$(systemctl show -P MainPID kubelet)/cgroup"`),
		"cgroup2fs\nsystemd\n0::/system.slice/kubelet.service\n")
	pod := n.Start(n.Pod("live"))["live"]
	checkLivePods := watchLivePods(t, n, "live")
	slice := fixture.PodCgroup(fixture.UID(pod))
	liveScope := "cri-containerd-" + n.Sandbox(pod) + ".scope"

	t.Log("A scope that the runtime has forgotten is not stopped while a process is in it.")
	busy := fixture.NewID()
	busyScope := "cri-containerd-" + busy + ".scope"
	pid := n.Hold("systemd-run", "--quiet", "--scope", "--slice="+path.Base(slice), "--unit="+busyScope, "sleep", "1d")

	t.Log("The stray tree of kubernetes/kubernetes#106957 goes, though it repeats the names of real units.")
	dead, gone := fixture.NewID(), fixture.NewUID()
	strayCopy := "pids/" + slice + "/" + liveScope
	n.PlantCgroups(strayCopy, "pids/"+slice+"/crio-"+dead+".scope", "pids/"+fixture.PodCgroup(gone)+"/crio-"+fixture.NewID()+".scope")

	r := n.Sweep(anyAge)
	expect(t, r, "cgroup", findings{busy: "stuck ProcessesLeft", dead: "garbage ContainerGone removed", "pod" + gone: "garbage PodGone removed"})
	n.Sh(`kill -0 "$1"; test -d "/sys/fs/cgroup/$2"; shift 2; for unit; do systemctl is-active "$unit"; done`, pid, strayCopy, busyScope, liveScope, path.Base(slice))
	checkLivePods()
}

// The demo is compiled out here, where that takes seconds. Its lab, control plane and all, runs in the virtual node.
func TestTheDemoOnCgroupV2(t *testing.T) {
	labtest.RequireNodes(t)
	cache, err := tools.Open(t.Output())
	if err != nil {
		t.Fatal(err)
	}
	n := startNode(t, lab.Options{Nodes: 1, Share: []string{reference.Root(), cache.Dir}})
	n.Must(n.StopKubelet(t.Context()))
	n.Must(n.StopRuntime(t.Context()))
	demo := filepath.Join(n.Lab.Dir, "bin", "demo")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", demo, "../demo").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	// The scope has only the controllers that a login session has. Locks do not cross 9p, so in /var/tmp the
	// demo would take this test's lab for a leftover, and clear it.
	got := n.Exec("systemd-run", "--quiet", "--scope", "--slice=user.slice", "env", "CI=true", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "SWAB_TOOLS="+cache.Dir,
		"SWAB_LAB_ROOT=/srv", "make", "-C", reference.Root(), "demo", fmt.Sprintf("DEMO=%s -swab %s", demo, n.Binary))
	if got.Code != 0 {
		t.Fatalf("exit %d:\n%s%s", got.Code, got.Stdout, got.Stderr)
	}
	expectText(t, got.Stdout, "ContainerGone", "no IP addresses available", "orphaned pod", "BudgetNeverAllows", "waits for the finalizer")
	if left := n.Sh(`find /sys/fs/cgroup /srv -name 'swab-lab-[0-9]*'`); left != "" {
		t.Errorf("the demo left:\n%s", left)
	}
}
