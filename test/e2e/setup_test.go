//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// twoContainers is for a pod that is to be superseded. Once a minute the kubelet collects a dead container whose
// successor is created and not yet running, and then its empty sandbox. Containers start in turn, so of two, one stays.
func twoContainers(pod *corev1.Pod) {
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "second", Image: lab.Image})
}

// supersede makes the kubelet give a pod a second sandbox, and gives the first. That still holds a dead container.
func supersede(n *fixture.Node, pod *corev1.Pod) string {
	old := n.Sandbox(pod)
	// The kubelet stops it too as soon as it notices, and of two teardowns at once, one can fail.
	n.Await("the first sandbox to stop", func() error {
		if outcome := n.Exec("crictl", "stopp", old); outcome.Code != 0 {
			return fmt.Errorf("got %+v", outcome)
		}
		return nil
	})
	n.Await("a second sandbox", func() error {
		for _, status := range n.AwaitPhase(pod.Name, corev1.PodRunning).Status.ContainerStatuses {
			if status.RestartCount == 0 || !status.Ready {
				return fmt.Errorf("a container is %+v", status)
			}
		}
		return nil
	})
	return old
}

func removeContainersOf(n *fixture.Node, sandbox string) {
	n.Sh(`crictl rm $(crictl ps -aq --pod "$1")`, sandbox)
}

func networkPin(n *fixture.Node, sandbox string) string {
	return strings.TrimSpace(n.Sh(`crictl inspectp "$1" | grep -o '/var/run/netns/cni-[0-9a-f-]*' | head -n 1`, sandbox))
}

// enterNetwork starts a process in a network namespace, as someone debugging a pod would.
func enterNetwork(n *fixture.Node, pin string) string {
	return n.Hold("nsenter", "--net="+pin, "sleep", "1d")
}

func markNode(t *testing.T, n *fixture.Node, value string) {
	t.Helper()
	patch := []byte(`{"metadata": {"labels": {"swab.dev/keep": ` + value + `}}}`)
	_, err := n.Lab.Client.CoreV1().Nodes().Patch(t.Context(), n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	n.Must(err)
}

func optOut(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "swab.dev/keep", "true") }

func hostNetwork(pod *corev1.Pod) { pod.Spec.HostNetwork = true }

func runOnce(command ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy, pod.Spec.Containers[0].Command = corev1.RestartPolicyNever, command
	}
}
