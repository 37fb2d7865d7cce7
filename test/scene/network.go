package scene

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Where a lab node keeps its network state.
const (
	CNIConfig = "/etc/cni/net.d/10-lab.conflist"
	IPAMDir   = "/var/lib/cni/networks"
	CacheDir  = "/var/lib/cni/results"
)

// CacheEntry is what libcni writes when a kubelet's runtime wires a sandbox.
func CacheEntry(sandboxID string) string {
	return fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q,"config":%q,"ifName":"eth0","networkName":"lab",`+
		`"cniArgs":[["K8S_POD_NAMESPACE","default"],["K8S_POD_NAME","gone"],["K8S_POD_UID",%q]],"result":{"cniVersion":"1.0.0"}}`,
		sandboxID, strings.Repeat("e30g", 100), NewUID())
}

// UseNetwork makes a bridge network the runtime's choice, through a configuration file of this name.
func (n *Node) UseNetwork(file, name, subnet string) {
	n.t.Helper()
	// containerd notices a rename within the directory, but not one into it.
	n.Write("/etc/cni/net.d/new", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "plugins": [{"type": "bridge", "bridge": %[1]q,
"isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}]}`, name, subnet))
	n.Sh(`mv /etc/cni/net.d/new "/etc/cni/net.d/$1"`, file)
	n.AwaitNetwork(name)
}

// DropNetwork undoes UseNetwork, and waits for the runtime to choose the network that comes next.
func (n *Node) DropNetwork(file, next string) {
	n.t.Helper()
	n.Sh(`rm "/etc/cni/net.d/$1"`, file)
	n.AwaitNetwork(next)
}

// AwaitNetwork waits until the runtime has loaded a network's configuration.
func (n *Node) AwaitNetwork(name string) {
	n.t.Helper()
	n.Await("the runtime to load the network "+name, func() error {
		if !strings.Contains(n.Sh("crictl info"), fmt.Sprintf(`"Name": %q`, name)) {
			return errors.New("it has another")
		}
		return nil
	})
}

// ExhaustAddresses strands every address of a small network, as a change of CNI does: the runtime sends
// each DEL to the network that it has loaded now. It gives a pod that then cannot start, and the kubelet's complaint.
func (n *Node) ExhaustAddresses() (blocked *corev1.Pod, complaint string) {
	n.t.Helper()
	n.UseNetwork("05-small.conflist", "small", "10.250.0.0/29")
	var pods []*corev1.Pod
	for i := range 5 { // all but the network's own, the gateway and the broadcast address
		pods = append(pods, n.Pod(fmt.Sprint("old", i)))
	}
	old := n.Start(pods...)
	n.UseNetwork("01-other.conflist", "other", "10.251.0.0/24")
	n.ForceDelete(pods...)
	n.Await("the old sandboxes to go", func() (err error) {
		// The kubelet would take up to a minute to remove them.
		for _, pod := range old {
			if left := n.Sandboxes(UID(pod)); len(left) > 0 {
				_, removeErr := n.Run(n.t.Context(), "crictl", append([]string{"rmp", "-f"}, left...)...)
				err = errors.Join(fmt.Errorf("pod %s had %v", pod.Name, left), removeErr)
			}
		}
		return err
	})
	n.DropNetwork("01-other.conflist", "small")
	blocked = n.Create(n.Pod("blocked"))
	n.Await("the pod to run out of addresses", func() error {
		events, err := n.Lab.Client.CoreV1().Events(blocked.Namespace).List(n.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=blocked"})
		n.Must(err)
		for _, event := range events.Items {
			if complaint = event.Message; strings.Contains(complaint, "no IP addresses available") {
				return nil
			}
		}
		return fmt.Errorf("the last event is %q", complaint)
	})
	return blocked, complaint
}
