// Package state is what the API server, the runtime and the kubelet say about a node, as plain values, and the
// rules that check that they describe the same machine. It imports no client, so rules may use it.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
)

// Reader reads the state of one node.
type Reader interface {
	Snapshot(context.Context) (Snapshot, error)
	Sandboxes(context.Context) ([]Sandbox, error)
	CNI(context.Context, cni.Dirs) cni.Setup
}

// Snapshot is what the API server and the runtime say lives on the node.
type Snapshot struct {
	Node    *corev1.Node
	Pods    []corev1.Pod
	Runtime Inventory
}

// LocalUID is the UID by which a node knows a pod. For the mirror of a static pod that is not the mirror's own.
func LocalUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// Inventory is everything that the runtime holds.
type Inventory struct {
	Sandboxes  []Sandbox
	Containers []Container
	// Partial is set when sandboxes may be missing, and says why. Absence then proves nothing.
	Partial error
}

// Sandbox is the shared environment of one attempt to run a pod.
type Sandbox struct {
	ID     string
	PodUID string
	// Pod is "namespace/name", for people only.
	Pod     string
	Attempt uint32
	Created time.Time
	Ready   bool
	// ByKubelet is false for one made by hand or by other software.
	ByKubelet bool
	// Source is where the kubelet got the pod: "api", "file" or "http". It is empty if the sandbox does not say.
	Source   string
	OptedOut bool
	// Handler is the runtime handler of its RuntimeClass, or empty for the default one.
	Handler string
}

// Container is one run of a pod's container.
type Container struct {
	ID        string
	SandboxID string
	PodUID    string
	Name      string
	// Exited is false also for one that is yet to start or whose state is unknown.
	Exited bool
}

// SandboxStatus is the current state of one sandbox, with the details that only some runtimes give.
type SandboxStatus struct {
	Ready       bool
	HostNetwork bool
	// PID is the sandbox's own process, or 0 if it has none or the runtime does not say.
	PID int
	// NetworkPin is the file that holds its network namespace, or empty if the runtime does not say.
	NetworkPin string
	// OtherPin is the file that holds its IPC or its UTS namespace, or empty if the runtime does not say.
	OtherPin string
	// NetworkClosed is set if the runtime says that it has let go of that namespace.
	NetworkClosed bool
}

// ErrNoSandbox says that the runtime no longer has the sandbox.
var ErrNoSandbox = errors.New("no such sandbox")

// ErrStopRefused says that the runtime answered a stop with an error of its own, and so is not still at it.
var ErrStopRefused = errors.New("the runtime refused to stop it")

// Kubelet is what the kubelet's command line and files say.
type Kubelet struct {
	Running    bool
	Root       string
	Kubeconfig string
	// The node's name, as a flag and as the client certificate state it. Either may be empty.
	NameOverride, CertifiedName string
	// Socket is empty unless the configuration states it. UsualSocket is then the distribution's habit.
	Socket      string
	UsualSocket string
	CgroupRoot  string
	PodLogs     string
	StaticPods  string
	// Distribution is set if the kubelet was found by a distribution's own files.
	Distribution string
	// CgroupDriver and RequestTimeout, which is runtimeRequestTimeout, are zero unless the configuration states them.
	CgroupDriver   string
	RequestTimeout time.Duration
}

// LongestSandboxStart is how long the kubelet lets the runtime work on a new sandbox.
func (k Kubelet) LongestSandboxStart() time.Duration {
	return 2 * cmp.Or(k.RequestTimeout, 2*time.Minute)
}

// CheckMachine proves that a Node is this machine. No one sign is enough: clones share a machine id, nodes
// in containers share a boot id, and a reboot or a new address shows only once the kubelet is back.
func CheckMachine(node *corev1.Node, machine host.Machine, ownName string) error {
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

// CheckRuntime looks for signs that the socket is another runtime's.
func CheckRuntime(snapshot Snapshot, runtimeName string, setup Kubelet) error {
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
		if slices.ContainsFunc(snapshot.Runtime.Sandboxes, func(s Sandbox) bool { return s.PodUID == LocalUID(pod) }) {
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
