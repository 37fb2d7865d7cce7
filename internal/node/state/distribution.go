package state

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Distribution names what a node runs, for people only: no rule may depend on it.
func Distribution(node *corev1.Node, kubelet Kubelet) string {
	info, name := node.Status.NodeInfo, ""
	labelled := func(key string) bool { _, found := node.Labels[key]; return found }
	version := func(part string) bool { return strings.Contains(info.KubeletVersion, part) }
	switch {
	case strings.HasPrefix(info.OSImage, "Talos"):
		name = "Talos"
	case version("+k3s"):
		name = "k3s"
	case version("+rke2"):
		name = "RKE2"
	case version("+k0s"):
		name = "k0s"
	case labelled("node.openshift.io/os_id"):
		name = "OpenShift"
	case labelled("kubernetes.azure.com/cluster"):
		name = "AKS"
	case version("-eks-"):
		name = "EKS"
	case version("-gke."):
		name = "GKE"
	}
	text := strings.TrimSpace(cmp.Or(name, kubelet.Distribution, "Kubernetes") + " " + info.KubeletVersion)
	if info.OSImage != "" {
		text += " on " + info.OSImage
	}
	return text
}
