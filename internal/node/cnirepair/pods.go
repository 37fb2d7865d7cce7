package cnirepair

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/state"
)

// runningPod is a running pod on the pod network, with its current sandbox.
type runningPod struct {
	pod     *corev1.Pod
	sandbox state.Sandbox
	wiring  wiring
}

func runningPods(sandboxes []state.Sandbox, pods []corev1.Pod) []runningPod {
	current := map[string]state.Sandbox{}
	for _, s := range sandboxes {
		if newest, seen := current[s.PodUID]; !seen || cmp.Or(cmp.Compare(s.Attempt, newest.Attempt), s.Created.Compare(newest.Created)) > 0 {
			current[s.PodUID] = s
		}
	}
	var running []runningPod
	for i := range pods {
		pod := &pods[i]
		if s := current[state.LocalUID(pod)]; s.Ready && !pod.Spec.HostNetwork && !object.Finished(pod) && pod.DeletionTimestamp == nil {
			running = append(running, runningPod{pod: pod, sandbox: s})
		}
	}
	slices.SortFunc(running, func(a, b runningPod) int {
		return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return running
}

var judgedAnnotations = []string{
	calicoAddress, calicoSandbox, istioSidecar, istioAmbient, multusDefaultNetwork, corev1.MirrorPodAnnotationKey, object.KeepKey,
}

// TrimPod keeps what the judge reads, and the addresses, whose change is the sign of a new sandbox.
func TrimPod(pod *corev1.Pod) corev1.Pod {
	kept := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: pod.Labels, Annotations: maps.Clone(pod.Annotations), OwnerReferences: pod.OwnerReferences,
		},
		Spec: corev1.PodSpec{
			HostNetwork: pod.Spec.HostNetwork, InitContainers: trimContainers(pod.Spec.InitContainers), Containers: trimContainers(pod.Spec.Containers),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
	maps.DeleteFunc(kept.Annotations, func(key, _ string) bool { return !slices.Contains(judgedAnnotations, key) })
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil {
			kept.Spec.Volumes = append(kept.Spec.Volumes, volume)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			kept.Status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
		}
	}
	for _, validator := range []string{istioValidator, linkerdValidator} {
		if succeeded(pod, validator) {
			kept.Status.InitContainerStatuses = append(kept.Status.InitContainerStatuses,
				corev1.ContainerStatus{Name: validator, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}})
		}
	}
	return kept
}

// trimContainers keeps a mesh's containers, and those that have Calico's settings.
func trimContainers(containers []corev1.Container) (kept []corev1.Container) {
	for _, container := range containers {
		trimmed := corev1.Container{Name: container.Name}
		for _, variable := range container.Env {
			if variable.Name == calicoDatastore || variable.Name == calicoInterfaces || variable == istioNoRedirection {
				trimmed.Env = append(trimmed.Env, variable)
			}
		}
		if container.Name == istioProxy {
			trimmed.Args = container.Args
		}
		if trimmed.Env != nil || slices.Contains([]string{istioProxy, istioInit, linkerdProxy, linkerdInit}, container.Name) {
			kept = append(kept, trimmed)
		}
	}
	return kept
}
