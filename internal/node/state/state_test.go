package state

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/node/host"
)

func TestCheckMachine(t *testing.T) {
	machine := host.Machine{MachineID: "m", SystemUUID: "ab", BootID: "b", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	for description, test := range map[string]struct {
		name, machineID, systemUUID, bootID, address string
		ours                                         bool
	}{
		"itself":                             {"own", "m", "AB", "b", "192.0.2.1", true},
		"rebooted, with the kubelet down":    {"own", "m", "ab", "earlier", "192.0.2.1", true},
		"behind NAT":                         {"own", "m", "ab", "b", "192.0.2.9", true},
		"named by its cloud":                 {"cloud", "m", "ab", "b", "192.0.2.1", true},
		"a clone":                            {"other", "m", "", "other", "192.0.2.9", false},
		"a container on the same kernel":     {"other", "", "ab", "b", "192.0.2.9", false},
		"its namesake in another cluster":    {"own", "other", "ab", "b", "192.0.2.1", false},
		"a cloned namesake":                  {"own", "m", "cd", "other", "192.0.2.1", false},
		"a Node that no kubelet has touched": {"own", "", "", "", "", false},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: test.name}, Status: corev1.NodeStatus{
			NodeInfo:  corev1.NodeSystemInfo{MachineID: test.machineID, SystemUUID: test.systemUUID, BootID: test.bootID},
			Addresses: []corev1.NodeAddress{{Address: test.address}},
		}}
		if err := CheckMachine(node, machine, "own"); (err == nil) != test.ours {
			t.Errorf("%s: got %v", description, err)
		}
	}
}

func TestCheckRuntime(t *testing.T) {
	for description, test := range map[string]struct {
		runtime, sandboxOf string
		phase              corev1.PodPhase
		setup              Kubelet
		ours               bool
	}{
		"a shared pod":                  {"containerd", "a", corev1.PodRunning, Kubelet{}, true},
		"all orphans":                   {"containerd", "b", corev1.PodPending, Kubelet{}, true},
		"another kind of runtime":       {"cri-o", "a", corev1.PodRunning, Kubelet{}, false},
		"none of the running pods here": {"containerd", "b", corev1.PodRunning, Kubelet{}, false},
		"the configured one, wiped":     {"containerd", "b", corev1.PodRunning, Kubelet{Socket: "/s", Running: true}, true},
		"configured for the next start": {"cri-o", "b", corev1.PodRunning, Kubelet{Socket: "/s", Running: true}, false},
	} {
		snapshot := Snapshot{
			Node:    &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2.2.0"}}},
			Pods:    []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{UID: "a"}, Status: corev1.PodStatus{Phase: test.phase}}},
			Runtime: Inventory{Sandboxes: []Sandbox{{PodUID: test.sandboxOf}}},
		}
		if err := CheckRuntime(snapshot, test.runtime, test.setup); (err == nil) != test.ours {
			t.Errorf("%s: got %v", description, err)
		}
	}
}
