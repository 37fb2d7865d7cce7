//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/fakecri"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// plantConmon starts a conmon that waits for ever for the word to go on. Without CRI-O it is a shell with conmon's name and arguments.
func plantConmon(n *fixture.Node, id, name, socketDir string) fixture.Shim {
	s := fixture.Shim{ID: id, Bundle: "/run/containers/storage/overlay-containers/" + id + "/userdata", Socket: socketDir + "/" + id}
	n.Write(s.Bundle+"/config.json", "{}")
	n.Sh(`mkdir -p "${2%/*}"; ln -s "$1" "$2"; mkfifo "$1/start"`, s.Bundle, s.Socket)
	args := []string{"-b", s.Bundle, "-c", id, "-l", s.Bundle + "/log", "-n", name, "-r", "/bin/true", "--socket-dir-path", socketDir, "-u", id}
	if !lab.CRIO() {
		s.PID = pretend(n, "conmon", args)
		return s
	}
	s.PID = n.Spawn(append([]string{"sh", "-c", `_OCI_STARTPIPE=4 exec conmon "$@" 4<>"$0"`, s.Bundle + "/start"}, args...)...)
	n.Sh(`until [ "$(cat "/proc/$1/comm")" = conmon ]; do [ -e "/proc/$1" ] || exit 1; sleep 0.01; done`, s.PID)
	return s
}

// pinAll pins a network, an IPC and a UTS namespace under one name, as CRI-O does.
func pinAll(n *fixture.Node) (name string) {
	name = fixture.NewUID()
	n.Sh(`for type in net ipc uts; do mkdir -p /run/${type}ns; touch "/run/${type}ns/$1"; unshare --$type mount --bind /proc/self/ns/$type "/run/${type}ns/$1"; done`, name)
	return name
}

// startLivePodOnCRIO gives the conmon and the pins of a live pod, on CRI-O or on its stand-in.
func startLivePodOnCRIO(t *testing.T, n *fixture.Node) (conmonPID, pin string) {
	if lab.CRIO() {
		sandbox := n.Sandbox(n.Start(n.Pod("live"), n.Pod("on-host", hostNetwork), n.Pod("done", runOnce("true")))["live"])
		container := strings.TrimSpace(n.Sh(`crictl ps -q --pod "$1"`, sandbox))
		pin = n.Sh(`crictl inspectp "$1" | grep -o 'ipcns/[0-9a-f-]*' | head -n 1 | cut -d/ -f2`, sandbox)
		return n.ShimOf(container).PID, strings.TrimSpace(pin)
	}
	n.Must(n.StopKubelet(t.Context()))
	uid, pin := fixture.UID(n.Create(n.Pod("live"))), pinAll(n)
	sandbox := fakecri.Sandbox(fixture.NewID(), uid, "live", time.Now())
	container := fakecri.Container(fixture.NewID(), sandbox, runtimeapi.ContainerState_CONTAINER_RUNNING)
	startCRIO(n, fakecri.State{Sandboxes: []*runtimeapi.PodSandbox{sandbox}, Containers: []*runtimeapi.Container{container}, Info: map[string]string{
		sandbox.Id: fmt.Sprintf(`{"runtimeSpec": {"linux": {"namespaces": [{"type": "network", "path": "/var/run/netns/%s"},
			{"type": "ipc", "path": "/var/run/ipcns/%[1]s"}, {"type": "uts", "path": "/var/run/utsns/%[1]s"}]}}}`, pin),
	}})
	nameSocket(n, crioSocket)
	return plantConmon(n, container.Id, "k8s_main_live_default_"+uid+"_0", "/var/run/crio").PID, pin
}

func TestConmonsAndPinsOfCRIO(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 1, Shape: lab.Kubeadm})
	liveConmon, livePin := startLivePodOnCRIO(t, n)
	if r := n.Scan(anyAge, "--only=shim,netns"); r.Code != 0 || r.Total("shim").Healthy == 0 || r.Total("netns").Healthy < 3 {
		t.Fatalf("a healthy node gives exit %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}

	t.Run("conmons", func(t *testing.T) {
		n := n.For(t)
		name := "k8s_main_gone_default_" + fixture.NewUID() + "_0"
		leaked, busy := plantConmon(n, fixture.NewID(), name, "/var/run/crio"), plantConmon(n, fixture.NewID(), name, "/var/run/crio")
		cgroup := burstableSlice(fixture.NewUID()) + "/crio-" + busy.ID + ".scope"
		n.PlantCgroups(cgroup)
		n.Occupy(cgroup)
		podman, second := plantConmon(n, fixture.NewID(), "happy_turing", "/run/libpod"), plantConmon(n, fixture.NewID(), name, "/run/second")

		r := n.Sweep(anyAge, onlyShims)
		expect(t, r, "shim", findings{
			leaked.ID: "garbage ContainerGone removed", "bundle/" + leaked.ID: "garbage ShimGone removed", busy.ID: "stuck ContainerForgotten",
		})
		expectText(t, r.Find("shim", busy.ID).Pod, "default/gone")
		expectGone(t, n, leaked)
		if expectWhole(t, n, busy, podman, second); !n.Runs(liveConmon) {
			t.Error("a live pod's conmon was ended")
		}
	})
	t.Run("pins", func(t *testing.T) {
		n := n.For(t)
		leaked, entered := pinAll(n), pinAll(n)
		n.Hold("nsenter", "--ipc=/run/ipcns/"+entered, "sleep", "1d")
		const garbage = "garbage SandboxGone"
		left := findings{"ipc/" + leaked: garbage, "uts/" + leaked: garbage, "ipc/" + entered: "keep InUse", "uts/" + entered: garbage}

		// A setting from before an upgrade may name the kind in --only.
		n.Sweep(anyAge, "--only=netns")
		expect(t, n.Scan(anyAge, "--only=netns"), "netns", left)
		expect(t, n.Sweep(anyAge, "--only=netns", "--remove=netns"), "netns", left.swept())
		if n.Exists("/run/ipcns/"+leaked) || n.Exists("/run/utsns/"+leaked) {
			t.Error("a leaked pin is left")
		}
		n.Sh(`nsenter --ipc="/run/ipcns/$1" --uts="/run/utsns/$1" true; nsenter --ipc="/run/ipcns/$2" true`, livePin, entered)
	})
}
