package scene

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The stand-in for Calico, and the fallback network that wins a race with it.
const (
	CalicoNetwork  = "k8s-pod-network"
	CalicoPrefix   = "10.252.0."
	FallbackPrefix = "10.253.0."
	fallbackFile   = "00-fallback.conflist"
	readyDir       = "/run/calico"
)

// calicoPlugin is the bridge plugin, and writes Calico's annotations if its datastore is Kubernetes.
const calicoPlugin = `#!/bin/sh -e
config=$(cat)
printf %%s "$config" | /opt/cni/bin/bridge
case "$CNI_COMMAND $config" in ADD*'"datastore_type":"kubernetes"'*)
  name=${CNI_ARGS#*K8S_POD_NAME=}
  address=$(basename "$(grep -l "$CNI_CONTAINERID" /var/lib/cni/networks/k8s-pod-network/10.*)")
  kubectl --kubeconfig=%s annotate --overwrite pod "${name%%%%;*}" \
    "cni.projectcalico.org/podIP=$address/32" "cni.projectcalico.org/containerID=$CNI_CONTAINERID" >&2
esac
`

// InstallCalico installs a stand-in plugin, configuration and calico-node DaemonSet. That is not ready until SetCNIReady.
func (n *Node) InstallCalico(datastore string) {
	n.t.Helper()
	n.Write("/opt/cni/bin/calico", fmt.Sprintf(calicoPlugin, n.Lab.Kubeconfig))
	n.ConfigureCalico(datastore, "")
	pod := n.Pod("", func(pod *corev1.Pod) {
		pod.Spec.HostNetwork, pod.Spec.NodeName = true, ""
		pod.Spec.Volumes = []corev1.Volume{{Name: "state", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{
			Path: readyDir, Type: new(corev1.HostPathDirectoryOrCreate),
		}}}}
		container := &pod.Spec.Containers[0]
		container.Env = []corev1.EnvVar{{Name: "DATASTORE_TYPE", Value: datastore}}
		container.VolumeMounts = []corev1.VolumeMount{{Name: "state", MountPath: "/state"}}
		container.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-e", "/state/ready"}}},
			PeriodSeconds: 1, FailureThreshold: 1, TimeoutSeconds: 60,
		}
	})
	selector, template := templateOf(pod, "k8s-app", "calico-node")
	_, err := n.Lab.Client.AppsV1().DaemonSets(pod.Namespace).Create(n.t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "calico-node"}, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	n.Must(err)
}

// ConfigureCalico writes the stand-in's configuration, with more of the plugin chain after it.
func (n *Node) ConfigureCalico(datastore, chain string) {
	n.t.Helper()
	n.Write("/etc/cni/net.d/05-calico.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "plugins": [{"type": "calico",
"datastore_type": %q, "bridge": "cali0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "%s0/24"}}%s]}`,
		CalicoNetwork, datastore, CalicoPrefix, chain))
	n.AwaitNetwork(CalicoNetwork)
}

// SetCNIReady decides calico-node's readiness probe, and waits for the pod's status to follow.
func (n *Node) SetCNIReady(ready bool) {
	n.t.Helper()
	n.Sh(`mkdir -p "$1"; if "$2"; then touch "$1/ready"; else rm -f "$1/ready"; fi`, readyDir, fmt.Sprint(ready))
	n.AwaitPods("k8s-app=calico-node", 1, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && (c.Status == corev1.ConditionTrue) == ready
		})
	})
}

// UseFallback makes the fallback network the runtime's choice, as it is when the real CNI's file is late.
func (n *Node) UseFallback() {
	n.t.Helper()
	n.UseNetwork(fallbackFile, "fallback", FallbackPrefix+"0/24")
}

// DropFallback lets the stand-in for Calico take over.
func (n *Node) DropFallback() {
	n.t.Helper()
	n.DropNetwork(fallbackFile, CalicoNetwork)
}
