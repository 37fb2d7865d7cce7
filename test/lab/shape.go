package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// A Shape is the way in which a distribution sets up its kubelet. The programs and the kernel are the lab's in each.
type Shape string

const (
	// Kubeadm has the kubelet's files where kubeadm puts them.
	Kubeadm Shape = "kubeadm"
	// Talos runs the kubelet as in a container. It has a root directory of its own, with an empty /var/lib/cni
	// and no /opt, and it sees no mount below /run.
	Talos Shape = "talos"
	// AKS has the kubelet's flags in a unit, its drop-ins and /etc/default/kubelet, with a runtime request timeout
	// of 15m. /var/lib/kubelet is mounted on itself, so the node lists each mount below it twice.
	AKS Shape = "aks"
)

const shapeVariable = "SWAB_LAB_SHAPE"

// resolve gives the shape that a lab gets when its options have this one.
func (s Shape) resolve() Shape { return cmp.Or(s, Shape(os.Getenv(shapeVariable)), Kubeadm) }

func (s Shape) check() error {
	source, shape := "the shape", s.resolve()
	if s == "" {
		source = shapeVariable
	}
	if _, known := kubeletFiles[shape]; !known {
		return fmt.Errorf("%s is %q: use %q, %q or %q", source, shape, Kubeadm, Talos, AKS)
	}
	if shape != Kubeadm && (Virtual() || CRIO()) {
		return fmt.Errorf("%s is %q, and a node that is virtual or runs CRI-O can only have the shape %q", source, shape, Kubeadm)
	}
	return nil
}

var kubeletFiles = map[Shape]struct{ config, kubeconfig string }{
	Kubeadm: {"/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet.conf"},
	Talos:   {"/etc/kubernetes/kubelet.yaml", "/etc/kubernetes/kubeconfig-kubelet"},
	AKS:     {"/etc/default/kubeletconfig.json", "/var/lib/kubelet/kubeconfig"},
}

// Shape is the one in the lab's options, or else in SWAB_LAB_SHAPE, or else Kubeadm.
func (n *Node) Shape() Shape { return n.lab.options.Shape }

// KubeletConfig is the path of the KubeletConfiguration on the node.
func (n *Node) KubeletConfig() string { return kubeletFiles[n.Shape()].config }

// KubeletKubeconfig is the path of the kubelet's kubeconfig on the node.
func (n *Node) KubeletKubeconfig() string { return kubeletFiles[n.Shape()].kubeconfig }

const aksLabels = "agentpool=lab,kubernetes.azure.com/agentpool=lab,kubernetes.azure.com/cluster=MC_lab_lab_lab,kubernetes.azure.com/mode=user"

// kubeletFlags must agree with the unit and its files in the shape's part of the skeleton. The other settings are in KubeletConfig.
func (n *Node) kubeletFlags() []string {
	switch n.Shape() {
	case AKS:
		return []string{
			"--node-labels=" + aksLabels, "--kubeconfig", n.KubeletKubeconfig(), "--config", n.KubeletConfig(),
			"--runtime-request-timeout=15m", "--container-runtime-endpoint=unix://" + n.Socket(), "--node-ip=" + n.IP,
		}
	case Talos:
		return []string{"--config=" + n.KubeletConfig(), "--hostname-override=" + n.Name, "--kubeconfig=" + n.KubeletKubeconfig(), "--node-ip=" + n.IP}
	default:
		return []string{"--config=" + n.KubeletConfig(), "--kubeconfig=" + n.KubeletKubeconfig(), "--node-ip=" + n.IP}
	}
}

// kubeletCommand starts the kubelet on a node that has no systemd. The process that it starts becomes the kubelet.
func (n *Node) kubeletCommand() []string {
	var launcher []string
	switch n.Shape() {
	case AKS:
		launcher = []string{"sh", "-ec", `mountpoint -q /var/lib/kubelet || mount --bind /var/lib/kubelet /var/lib/kubelet; exec "$@"`, "sh"}
	case Talos:
		launcher = slices.Concat([]string{"unshare", "--mount", "--ipc", "--uts", "--propagation=unchanged", "sh", "-e", "/etc/kubelet-container.sh"},
			n.lab.programs.hostPaths(), []string{n.lab.path("bin"), "--"})
	}
	return slices.Concat(launcher, []string{n.lab.path("bin", "kubelet")}, n.kubeletFlags())
}

// writeShape turns a disk that is laid out as kubeadm does it into one of the node's shape.
func (d disk) writeShape(values *strings.Replacer) error {
	n := d.node
	if n.Shape() == Kubeadm {
		return nil
	}
	kubeadms := d.path(kubeletFiles[Kubeadm].config)
	config, err := os.ReadFile(kubeadms)
	if err == nil && strings.HasSuffix(n.KubeletConfig(), ".json") {
		config, err = yaml.YAMLToJSON(config)
	}
	return errors.Join(err, os.Remove(kubeadms), writeFile(d.path(n.KubeletConfig()), config, 0o644),
		d.writeSkeleton("skeleton/"+string(n.Shape()), values))
}
