//go:build linux

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const onlyShims = "--only=shim"

// pretend starts a childless shell that has the name and the arguments of a shim. The wrapper ends by executing its arguments.
func pretend(n *fixture.Node, name string, args []string, wrapper ...string) (pid string) {
	script := "/tmp/" + fixture.NewID()[:12]
	n.Write(script, `printf `+name+` >/proc/self/comm; read -r _ <>"$0.fifo"`)
	n.Sh(`mkfifo -m 666 "$1.fifo"`, script)
	n.Spawn(slices.Concat(wrapper, []string{"sh", script}, args)...)
	return strings.TrimSpace(n.Sh(`until for p in /proc/[0-9]*; do [ "$(cat $p/comm 2>/dev/null)" = "$2" ] && grep -qsF "$1" $p/cmdline && echo "${p##*/}"; done | grep .; do sleep 0.01; done`, script, name))
}

func pretendShim(n *fixture.Node, wrapper ...string) (id, pid string) {
	id = fixture.NewID()
	return id, pretend(n, "containerd-shim", []string{"-namespace", "k8s.io", "-id", id, "-address", lab.RuntimeSocket}, wrapper...)
}

func expectGone(t *testing.T, n *fixture.Node, s fixture.Shim) {
	t.Helper()
	if n.Runs(s.PID) || n.Exists(s.Bundle) || n.Exists(s.Socket) {
		t.Errorf("of %+v, the process is left: %v, the bundle: %v, and the socket: %v", s, n.Runs(s.PID), n.Exists(s.Bundle), n.Exists(s.Socket))
	}
}

func expectWhole(t *testing.T, n *fixture.Node, shims ...fixture.Shim) {
	t.Helper()
	for _, s := range shims {
		if !n.Runs(s.PID) || !n.Exists(s.Bundle+"/config.json") || !n.Exists(s.Socket) {
			t.Errorf("a part of %+v has gone", s)
		}
	}
}

func TestShimsAndMounts(t *testing.T) {
	labtest.RequireContainerd(t, "makes containerd's shims leak")
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("forgotten"))
	live := n.ShimOf(n.Sandbox(pod["live"]))
	checkLivePods := watchLivePods(t, n, "live")
	if r := n.Scan(anyAge, "--only=shim,mount"); r.Code != 0 || len(r.Findings) > 0 || r.Total("shim").Healthy != 2 {
		t.Fatalf("a healthy node gives exit %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}

	t.Run("a leaked shim goes, and what only looks like one stays", func(t *testing.T) { leakedShims(t, n.For(t)) })
	t.Run("a volume that is being unstaged", func(t *testing.T) { unstaging(t, n.For(t)) })
	n.Must(n.StopKubelet(t.Context()))
	t.Run("mounts", func(t *testing.T) { leakedMounts(t, n.For(t), pod["live"]) })
	t.Run("a shim whose container runs although containerd has forgotten it stays", func(t *testing.T) {
		n := n.For(t)
		shim := n.ShimOf(n.Sandbox(pod["forgotten"]))
		container := strings.TrimSpace(n.Sh(`crictl ps -q --pod "$1"`, shim.ID))
		// containerd finds its shims again by their bundles.
		n.Must(n.StopRuntime(t.Context()))
		n.Sh(`cd "$1"; mkdir /run/containerd/aside; mv "$2" "$3" /run/containerd/aside`, fixture.BundlesDir, shim.ID, container)
		n.Must(n.StartRuntime(t.Context()))
		n.Sh(`crictl rmp -f "$2"; mv /run/containerd/aside/* "$1"`, fixture.BundlesDir, shim.ID)
		n.ForceDelete(pod["forgotten"])
		forgottenShim(t, n, shim, container)
	})
	expectWhole(t, n, live)
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()
}

func leakedShims(t *testing.T, n *fixture.Node) {
	leaked, bare, crashed := n.PlantShim(), n.PlantShim(), n.PlantShim()
	n.Sh(`rm -r "$1"`, bare.Bundle)
	// This is what a sweep leaves if it is killed right after its signal.
	n.Kill(crashed.PID)
	lookalike, lookalikePID := pretendShim(n)

	// Only containerd's task list knows this one, which has no child.
	byHand := fixture.NewID()
	n.Sh(`ctr -n k8s.io run -d --null-io --cgroup "" "$1" "$2" true; until ctr -n k8s.io tasks ls | grep -q "$2.*STOPPED"; do sleep 0.05; done`, lab.Image, byHand)
	n.Sh(`mkdir /run/second; : >/run/second/containerd.sock`)
	others := []fixture.Shim{
		n.ShimOf(byHand),
		n.PlantShimOf("moby", lab.RuntimeSocket, "/run/containerd/io.containerd.runtime.v2.task/moby"),
		n.PlantShimOf("k8s.io", "/run/second/containerd.sock", "/run/second/io.containerd.runtime.v2.task/k8s.io"),
	}
	impostors := map[string]string{}
	for name, wrapper := range map[string][]string{
		"another user's":                        {"setpriv", "--reuid=1000"},
		"a nested cluster's":                    {"unshare", "--pid", "--fork"},
		"a container's with the node's socket":  {"unshare", "--mount", "sh", "-ec", `mkdir /tmp/root; mount -t tmpfs none /tmp/root; cd /tmp/root; for d in usr bin lib lib64 proc run tmp; do [ -e /$d ] || continue; mkdir $d; mount --rbind /$d $d; done; exec chroot . "$@"`, "sh"},
		"another containerd's at the same path": {"unshare", "--mount", "sh", "-ec", `mount -t tmpfs none /run/containerd; : >"$0"; exec "$@"`, lab.RuntimeSocket},
	} {
		_, impostors[name] = pretendShim(n, wrapper...)
	}

	expect(t, n.Sweep(onlyShims), "shim", findings{
		leaked.ID: "keep TooYoung", bare.ID: "keep TooYoung", lookalike: "keep TooYoung", byHand: "keep TooYoung", "bundle/" + crashed.ID: "keep TooYoung",
	})
	if r := n.Sweep(anyAge); r.Total("shim").Garbage != 4 || r.Total("shim").Removed > 0 {
		t.Errorf("a sweep that was not asked to remove shims gives:\n%s", r.Stdout)
	}
	expectWhole(t, n, leaked)

	r := n.Sweep(anyAge, onlyShims)
	expect(t, r, "shim", findings{
		leaked.ID: "garbage SandboxGone", bare.ID: "garbage SandboxGone", lookalike: "garbage SandboxGone",
		"bundle/" + leaked.ID: "garbage ShimGone", "bundle/" + crashed.ID: "garbage ShimGone",
	}.swept())
	expectExit(t, r, 0)
	for _, s := range []fixture.Shim{leaked, bare, crashed, {PID: lookalikePID, Bundle: leaked.Bundle, Socket: leaked.Socket}} {
		expectGone(t, n, s)
	}
	expectWhole(t, n, others...)
	for name, pid := range impostors {
		if !n.Runs(pid) {
			t.Errorf("%s process was ended", name)
		}
		// Its mount namespace may have copies of the node's mounts.
		n.Kill(pid)
	}
}

// forgottenShim follows swab's advice, step by step, until nothing is left.
func forgottenShim(t *testing.T, n *fixture.Node, shim fixture.Shim, container string) {
	r := n.Sweep(anyAge, onlyShims)
	expect(t, r, "shim", findings{shim.ID: "stuck ContainerForgotten"})
	expectExit(t, r, 3)
	expectWhole(t, n, shim)
	t.Log("\n" + n.Exec(n.Binary, "node", "scan", anyAge, onlyShims).Stdout)
	listed := func(f fixture.Finding) []string {
		_, list, _ := strings.Cut(f.Message, "still run: ")
		list, _, _ = strings.Cut(list, " and ")
		return strings.Split(list, ", ")
	}
	if f := r.Find("shim", shim.ID); f.Pod != "default/forgotten" || !n.Runs(listed(f)[0]) {
		t.Fatalf("got %+v", f)
	}

	n.Await("the processes in the message to be killed", func() error {
		f := n.Scan(anyAge, onlyShims).Find("shim", shim.ID)
		if f.Verdict == "garbage" {
			return nil
		}
		// The end of a container's first process takes the others with it.
		n.Sh(`kill -9 "$@" || true`, listed(f)...)
		return fmt.Errorf("the shim is %+v", f)
	})
	r = n.Sweep(anyAge, onlyShims)
	expect(t, r, "shim", findings{shim.ID: "garbage SandboxGone removed", "bundle/" + shim.ID: "stuck Mounted", "bundle/" + container: "stuck Mounted"})
	if n.Runs(shim.PID) || n.Exists(shim.Socket) || !n.Exists(shim.Bundle+"/rootfs/bin") {
		t.Fatalf("the shim or its socket is left, or its root filesystem was touched")
	}

	for _, id := range []string{shim.ID, container} {
		n.Sh(`umount "$1"`, regexp.MustCompile(`mount at (\S+);`).FindStringSubmatch(r.Find("shim", "bundle/"+id).Message)[1])
	}
	expect(t, n.Sweep(anyAge, onlyShims), "shim", findings{"bundle/" + shim.ID: "garbage ShimGone removed", "bundle/" + container: "garbage ShimGone removed"})
	expectGone(t, n, shim)
}
