//go:build linux

package node

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/kubelet"
)

// checkMachine proves that a Node is this machine. No one sign is enough: clones share a machine id, nodes
// in containers share a boot id, and a reboot or a new address shows only once the kubelet is back.
func checkMachine(node *corev1.Node, machine host.Machine, ownName string) error {
	info := node.Status.NodeInfo
	differ := func(a, b string) bool { return a != "" && b != "" && !strings.EqualFold(a, b) }
	switch {
	case differ(info.MachineID, machine.MachineID):
		return fmt.Errorf("node %q is another machine: its machine id is %s, and this one's is %s", node.Name, info.MachineID, machine.MachineID)
	case differ(info.SystemUUID, machine.SystemUUID):
		return fmt.Errorf("node %q is another machine: its system UUID is %s, and this one's is %s", node.Name, info.SystemUUID, machine.SystemUUID)
	}
	var unlike []string
	if node.Name != ownName {
		unlike = append(unlike, "name")
	}
	if info.BootID == "" || info.BootID != machine.BootID {
		unlike = append(unlike, "boot id")
	}
	if !slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		address, err := netip.ParseAddr(a.Address)
		return err == nil && !address.IsLoopback() && slices.Contains(machine.Addresses, address)
	}) {
		unlike = append(unlike, "address")
	}
	if len(unlike) > 1 {
		return fmt.Errorf("node %q may be another machine: its %s are not this one's", node.Name, strings.Join(unlike, " and "))
	}
	return nil
}

// checkRuntime looks for signs that the socket is another runtime's.
func checkRuntime(snapshot Snapshot, runtimeName string, setup kubelet.Setup) error {
	// A running kubelet may predate an edit of its configuration. One that is down cannot report a change of runtime.
	published, _, _ := strings.Cut(snapshot.Node.Status.NodeInfo.ContainerRuntimeVersion, "://")
	if (setup.Running || setup.Socket == "") && published != "" && published != runtimeName {
		return fmt.Errorf("it is %s, and the node runs %s", runtimeName, published)
	}
	// The kubelet's own runtime may have been wiped, and then has none of the pods either.
	if setup.Socket != "" {
		return nil
	}
	running := 0
	for i := range snapshot.Pods {
		pod := &snapshot.Pods[i]
		if slices.ContainsFunc(snapshot.Runtime.Sandboxes, func(s cri.Sandbox) bool { return s.PodUID == LocalUID(pod) }) {
			return nil
		}
		if pod.Status.Phase == corev1.PodRunning {
			running++
		}
	}
	if running > 0 {
		return fmt.Errorf("it has none of the node's running pods (%d)", running)
	}
	return nil
}
