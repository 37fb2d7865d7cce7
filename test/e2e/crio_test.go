//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/fakecri"
	"github.com/swab-gc/swab/test/fixture"
)

const (
	crioSocket    = "/var/run/crio/crio.sock"
	crioRole      = "serve-crio"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
)

// serveCRIOIfAsked turns this test binary, run on a node, into the stand-in for CRI-O.
func serveCRIOIfAsked() {
	if len(os.Args) != 3 || os.Args[1] != crioRole {
		return
	}
	var state fakecri.State
	err := json.Unmarshal([]byte(os.Args[2]), &state)
	if err == nil {
		_, err = fakecri.Serve(context.Background(), crioSocket, state)
	}
	if err != nil {
		panic(err)
	}
	select {}
}

func startCRIO(n *fixture.Node, state fakecri.State) {
	state.Name = "cri-o"
	encoded, err := json.Marshal(state)
	n.Must(err)
	n.Sh("mkdir -p /run/crio")
	n.Spawn(n.Install("/proc/self/exe", "crio"), crioRole, string(encoded))
	n.Sh(`until [ -S "$1" ]; do sleep 0.01; done`, crioSocket)
}

// nameSocket edits the kubelet's configuration. An empty path leaves the socket unnamed.
func nameSocket(n *fixture.Node, path string) {
	n.Sh(`sed -i "s|^containerRuntimeEndpoint:.*|containerRuntimeEndpoint: $2|" "$1"`, kubeletConfig, path)
}

// CRI-O has no pause process, keeps an empty cgroup for each sandbox, and pins the node's own network for a host-network pod.
func TestCRIOShapes(t *testing.T) {
	n := startNode(t)
	n.Must(n.StopKubelet(t.Context()))
	state := fakecri.State{Info: map[string]string{}, StopErrors: map[string]string{}}
	plan, pins := &cgroupPlan{}, map[string]string{}
	addPod := func(name, uid, network string, containerState runtimeapi.ContainerState) (sandbox, containerCgroup string) {
		s := fakecri.Sandbox(fixture.NewID(), uid, name, time.Now().Add(-time.Hour))
		c := fakecri.Container(fixture.NewID(), s, containerState)
		state.Sandboxes, state.Containers = append(state.Sandboxes, s), append(state.Containers, c)
		pins[s.Id] = fixture.NewUID()
		pin := "/var/run/netns/" + pins[s.Id]
		n.Sh(`mkdir -p /run/netns; touch "$1"; unshare $2 mount --bind /proc/self/ns/net "$1"`, pin, network)
		state.Info[s.Id] = fmt.Sprintf(`{"runtimeSpec": {"linux": {"namespaces": [{"type": "network", "path": %q}]}}}`, pin)
		paths := []string{
			burstableSlice(uid) + "/crio-" + c.Id + ".scope/container", burstableSlice(uid) + "/crio-" + s.Id, "system.slice/crio-conmon-" + c.Id + ".scope",
		}
		if strings.HasPrefix(name, "orphan") {
			plan.add("pod"+uid, "garbage PodGone", paths...)
		} else {
			plan.add("", "", paths...)
		}
		return s.Id, paths[0]
	}
	const running, exited = runtimeapi.ContainerState_CONTAINER_RUNNING, runtimeapi.ContainerState_CONTAINER_EXITED
	live := fixture.UID(n.Create(n.Pod("live")))
	_, liveCgroup := addPod("live", live, "--net", running)
	orphan, _ := addPod("orphan", fixture.NewUID(), "--net", exited)
	orphanOnHost, _ := addPod("orphan-on-host", fixture.NewUID(), "", exited)
	// Under Kata or gVisor no process of the node shows that a container runs.
	inVM, _ := addPod("in-vm", fixture.NewUID(), "--net", running)
	lingering, lingeringCgroup := addPod("lingering", fixture.NewUID(), "--net", exited)
	unstoppable, _ := addPod("unstoppable", fixture.NewUID(), "--net", exited)
	state.StopErrors[unstoppable] = "failed to destroy network for pod sandbox"
	plan.container("garbage ContainerGone", "pids/"+burstableSlice(live)+"/crio-ID.scope", "system.slice/crio-conmon-ID.scope")
	plan.plant(n)
	n.Occupy(liveCgroup)
	n.Occupy(lingeringCgroup)
	startCRIO(n, state)
	nameSocket(n, crioSocket)

	r := n.Sweep(sandboxesAndCgroups)
	expect(t, r, "sandbox", findings{
		orphan: "garbage PodGone removed", orphanOnHost: "garbage PodGone removed", unstoppable: "garbage PodGone failed",
		inVM: "stuck WorkloadRunning", lingering: "stuck ProcessesLeft",
	})
	expect(t, r, "cgroup", plan.want.swept())
	expectText(t, r.Find("sandbox", unstoppable).Error, "refused to stop it: failed to destroy network for pod sandbox")
	plan.check(t, n)

	// The stand-in leaves the pins of the sandboxes that it removes. That of the node's own network has processes.
	expect(t, n.Sweep(anyAge, "--only=netns"), "netns", findings{pins[orphan]: "garbage SandboxGone removed"})
	n.Sh(`ip netns exec "$1" true`, pins[orphanOnHost])
}

func TestKeepsPinsWhenTheRuntimeCannotSayWhichItUses(t *testing.T) {
	n := startNode(t)
	n.Must(n.StopKubelet(t.Context()))
	silent := fakecri.Sandbox(fixture.NewID(), fixture.UID(n.Create(n.Pod("live"))), "live", time.Now())
	startCRIO(n, fakecri.State{Sandboxes: []*runtimeapi.PodSandbox{silent}})
	nameSocket(n, crioSocket)
	pin := fixture.NewUID()
	n.Sh(`ip netns add "$1"`, pin)
	r := n.Sweep(anyAge)
	expect(t, r, "netns", findings{pin: "unknown PinsUnknown"})
	expectExit(t, r, 1)
	n.Sh(`ip netns exec "$1" true`, pin)
}
