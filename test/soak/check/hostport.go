package check

import (
	"context"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// HostPort begins the name of a pod that has a host port.
const HostPort = "host-port"

// hostPortNeeds says whether iptables still has a rule for the sandbox of a container with a host port.
func (n *Node) hostPortNeeds(ctx context.Context, c *runtimeapi.Container) map[need]bool {
	if !strings.HasPrefix(podOf(c).name, HostPort) {
		return nil
	}
	rules, err := n.NATRules(ctx)
	if err != nil { // The node is off.
		return nil
	}
	return map[need]bool{{podOf(c), c.GetId(), "its host port"}: strings.Contains(rules, c.GetPodSandboxId())}
}
