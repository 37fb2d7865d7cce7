//go:build linux

package node

import "context"

// CNIConfigDirs gives the directory from which the runtime says that it reads CNI configuration, or else the usual ones.
func (n *Node) CNIConfigDirs(ctx context.Context) []string {
	if network, err := n.Runtime.Network(ctx); err == nil && network.PluginConfDir != "" {
		return []string{network.PluginConfDir}
	}
	return []string{
		"/etc/kubernetes/cni/net.d", "/var/lib/rancher/k3s/agent/etc/cni/net.d", "/var/snap/microk8s/current/args/cni-network", "/etc/cni/net.d",
	}
}
