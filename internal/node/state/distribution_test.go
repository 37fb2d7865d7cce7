package state

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestDistribution(t *testing.T) {
	for want, test := range map[string]struct{ version, image, label, byFiles string }{
		"Kubernetes":                              {},
		"Kubernetes v1.34.3 on Debian":            {version: "v1.34.3", image: "Debian"},
		"Talos v1.34.0 on Talos (v1.11.0)":        {version: "v1.34.0", image: "Talos (v1.11.0)"},
		"k3s v1.33.4+k3s1":                        {version: "v1.33.4+k3s1"},
		"RKE2 v1.33.4+rke2r1":                     {version: "v1.33.4+rke2r1"},
		"k0s v1.33.4+k0s":                         {version: "v1.33.4+k0s"},
		"OpenShift v1.32.6":                       {version: "v1.32.6", label: "node.openshift.io/os_id"},
		"AKS v1.33.2":                             {version: "v1.33.2", label: "kubernetes.azure.com/cluster"},
		"EKS v1.33.1-eks-b9364f6 on Bottlerocket": {version: "v1.33.1-eks-b9364f6", image: "Bottlerocket"},
		"GKE v1.33.4-gke.1134000":                 {version: "v1.33.4-gke.1134000"},
		"MicroK8s v1.33.0":                        {version: "v1.33.0", byFiles: "MicroK8s"},
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: test.version, OSImage: test.image}}}
		node.Labels = map[string]string{test.label: ""}
		if got := Distribution(node, Kubelet{Distribution: test.byFiles}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
