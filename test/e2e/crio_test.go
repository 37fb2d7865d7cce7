//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/fakecri"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const (
	crioSocket = lab.CRIOSocket
	crioRole   = "serve-crio"
	// kubeletConfig is where the shape lab.Kubeadm has it.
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
	n.Sh(`sed -i "s|^containerRuntimeEndpoint:.*|containerRuntimeEndpoint: $2|" "$1"`, n.KubeletConfig(), path)
}

// startStandInNode gives a node with a stopped kubelet, on which the stand-in can take the runtime's place.
func startStandInNode(t *testing.T) *fixture.Node {
	t.Helper()
	labtest.RequireContainerd(t, "puts a stand-in where CRI-O listens")
	n := startNode(t, lab.Options{Nodes: 1, Shape: lab.Kubeadm})
	n.Must(n.StopKubelet(t.Context()))
	return n
}

// wireAsCRIO makes the pins and the cache entry of a sandbox, and gives the pins' name.
func wireAsCRIO(n *fixture.Node, sandbox string, hostNetwork bool) (pin string) {
	pin = fixture.NewUID()
	unshared := "--ipc --uts"
	if !hostNetwork {
		unshared += " --net"
		n.Write(crioCacheEntry(sandbox), strings.Replace(fixture.CacheEntry(sandbox), "{", `{"netns":"/var/run/netns/`+pin+`",`, 1))
	}
	n.Sh(`for kind in net ipc uts; do mkdir -p /run/${kind}ns; touch /run/${kind}ns/$1; unshare $2 mount --bind /proc/self/ns/$kind /run/${kind}ns/$1; done`, pin, unshared)
	return pin
}

func crioCacheEntry(sandbox string) string { return fixture.CacheDir + "/lab-" + sandbox + "-eth0" }

// expectCRIOShapes holds the stand-in and a real CRI-O to one description of a ready sandbox. It gives the name of the sandbox's pins.
func expectCRIOShapes(t *testing.T, n *fixture.Node, sandbox, podCgroup string, hostNetwork bool) (pin string) {
	t.Helper()
	var reply struct {
		Status struct {
			Linux struct {
				Namespaces struct{ Options struct{ Network string } }
			}
		}
		Info struct {
			PID         *int
			RuntimeSpec struct {
				Linux struct{ Namespaces []struct{ Type, Path string } }
			}
		}
	}
	n.Must(json.Unmarshal([]byte(n.Sh(`crictl --runtime-endpoint "unix://$1" inspectp "$2"`, crioSocket, sandbox)), &reply))
	if network := reply.Status.Linux.Namespaces.Options.Network; reply.Info.PID != nil || (network == "NODE") != hostNetwork {
		t.Errorf("the status has the pause process %v and the network %q", reply.Info.PID, network)
	}
	pins := map[string]string{}
	for _, namespace := range reply.Info.RuntimeSpec.Linux.Namespaces {
		if namespace.Path != "" {
			pins[namespace.Type] = namespace.Path
		}
	}
	pin = path.Base(pins["network"])
	want := map[string]string{"network": "/var/run/netns/" + pin, "ipc": "/var/run/ipcns/" + pin, "uts": "/var/run/utsns/" + pin}
	if diff := cmp.Diff(want, pins); diff != "" || !bareUUID.MatchString(pin) {
		t.Fatalf("want three pins with one bare UUID as their name, got %v\n%s", pins, diff)
	}
	expectText(t, n.Sh(`stat -f -c %T /run/netns/$1 /run/ipcns/$1 /run/utsns/$1`, pin), "nsfs\nnsfs\nnsfs\n")
	if nodes := n.Sh(`stat -L -c %i /proc/1/ns/net`); (n.Sh(`stat -c %i "$1"`, pins["network"]) == nodes) != hostNetwork {
		t.Errorf("the pin should be the node's own network if and only if the pod has hostNetwork, which is %v", hostNetwork)
	}
	if !hostNetwork {
		expectText(t, n.Read(crioCacheEntry(sandbox)), `"netns":"/var/run/netns/`+pin+`"`)
	} else if n.Exists(crioCacheEntry(sandbox)) {
		t.Error("a pod with hostNetwork has a cache entry")
	}
	processes := n.Sh(`cd /sys/fs/cgroup; [ ! -e pids/tasks ] || cd pids; cat "$1/cgroup.procs"`, podCgroup+"/crio-"+sandbox)
	if processes != "" {
		t.Errorf("the sandbox's cgroup has the processes %q", processes)
	}
	return pin
}

const pinRemoved = "garbage SandboxGone removed"

var bareUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// CRI-O has no pause process, keeps an empty cgroup for each sandbox, and pins the node's own network for a host-network pod.
func TestCRIOShapes(t *testing.T) {
	n := startStandInNode(t)
	state := fakecri.State{Info: map[string]string{}, HostNetwork: map[string]bool{}, StopErrors: map[string]string{}}
	plan, pins := &cgroupPlan{}, map[string]string{}
	addPod := func(name, uid string, containerState runtimeapi.ContainerState) (sandbox, containerCgroup string) {
		s := fakecri.Sandbox(fixture.NewID(), uid, name, time.Now().Add(-time.Hour))
		c := fakecri.Container(fixture.NewID(), s, containerState)
		state.Sandboxes, state.Containers = append(state.Sandboxes, s), append(state.Containers, c)
		state.HostNetwork[s.Id] = strings.HasSuffix(name, "on-host")
		pins[s.Id] = wireAsCRIO(n, s.Id, state.HostNetwork[s.Id])
		state.Info[s.Id] = fakecri.CRIOInfo(pins[s.Id])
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
	live, hostUID := fixture.UID(n.Create(n.Pod("live"))), fixture.NewUID()
	liveSandbox, liveCgroup := addPod("live", live, running)
	orphan, _ := addPod("orphan", fixture.NewUID(), exited)
	orphanOnHost, _ := addPod("orphan-on-host", hostUID, exited)
	// Under Kata or gVisor no process of the node shows that a container runs.
	inVM, _ := addPod("in-vm", fixture.NewUID(), running)
	lingering, lingeringCgroup := addPod("lingering", fixture.NewUID(), exited)
	unstoppable, _ := addPod("unstoppable", fixture.NewUID(), exited)
	state.StopErrors[unstoppable] = "failed to destroy network for pod sandbox"
	plan.container("garbage ContainerGone", "pids/"+burstableSlice(live)+"/crio-ID.scope", "system.slice/crio-conmon-ID.scope")
	plan.plant(n)
	n.Occupy(liveCgroup)
	n.Occupy(lingeringCgroup)
	startCRIO(n, state)
	nameSocket(n, crioSocket)
	expectCRIOShapes(t, n, liveSandbox, burstableSlice(live), false)
	expectCRIOShapes(t, n, orphanOnHost, burstableSlice(hostUID), true)

	r := n.Sweep(sandboxesAndCgroups)
	expect(t, r, "sandbox", findings{
		orphan: "garbage PodGone removed", orphanOnHost: "garbage PodGone removed", unstoppable: "garbage PodGone failed",
		inVM: "stuck WorkloadRunning", lingering: "stuck ProcessesLeft",
	})
	expect(t, r, "cgroup", plan.want.swept())
	expectText(t, r.Find("sandbox", unstoppable).Error, "refused to stop it: failed to destroy network for pod sandbox")
	plan.check(t, n)

	// The stand-in leaves the pins of the sandboxes that it removes. That of the node's own network has processes.
	expect(t, n.Sweep(anyAge, "--only=netns", "--remove=netns"), "netns", findings{
		pins[orphan]: pinRemoved, "ipc/" + pins[orphan]: pinRemoved, "uts/" + pins[orphan]: pinRemoved,
		"ipc/" + pins[orphanOnHost]: pinRemoved, "uts/" + pins[orphanOnHost]: pinRemoved,
	})
	n.Sh(`ip netns exec "$1" true`, pins[orphanOnHost])
	expect(t, n.Sweep(anyAge, "--only=cni-cache"), "cni-cache", findings{path.Base(crioCacheEntry(orphan)): "garbage SandboxGone removed"})
}

func TestARealCRIO(t *testing.T) {
	if !lab.CRIO() {
		t.Skip("this test needs SWAB_LAB_RUNTIME=crio")
	}
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("on-host", hostNetwork), n.Pod("orphan"))
	checkLivePods := watchLivePods(t, n, "live", "on-host")
	pins := map[string]string{}
	for name, p := range pod {
		pins[name] = expectCRIOShapes(t, n, n.Sandbox(p), fixture.PodCgroup(fixture.UID(p)), p.Spec.HostNetwork)
	}
	if r := n.Sweep(anyAge); r.Code != 0 || len(r.Findings) > 0 || r.Total("sandbox").Healthy != 3 {
		t.Errorf("a healthy node with three sandboxes gave exit %d: %s%s", r.Code, r.Stdout, r.Stderr)
	}

	n.Must(n.StopKubelet(t.Context()))
	orphan := n.Sandbox(pod["orphan"])
	n.EndWorkload(pod["orphan"])
	n.ForceDelete(pod["orphan"])
	leaked := wireAsCRIO(n, fixture.NewID(), false)
	r := n.Sweep(anyAge, "--only=sandbox,cgroup,netns", "--remove=all")
	expect(t, r, "sandbox", findings{orphan: "garbage PodGone removed"})
	expect(t, r, "cgroup", findings{"pod" + fixture.UID(pod["orphan"]): "garbage PodGone removed"})
	expect(t, r, "netns", findings{leaked: pinRemoved, "ipc/" + leaked: pinRemoved, "uts/" + leaked: pinRemoved})
	expectExit(t, r, 0)
	n.Sh(`cd /run/netns; test ! -e "$1"; test -e "$2"; test -e "$3"`, pins["orphan"], pins["live"], pins["on-host"])
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()

	n.Must(n.Reboot(t.Context()))
	n.Start(n.Pod("after-the-reboot"))
}

func TestKeepsPinsWhenTheRuntimeCannotSayWhichItUses(t *testing.T) {
	n := startStandInNode(t)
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
