package cnirepair

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// What the meshes put on a pod. Their plugins are in every pod's chain, but act only on pods that have these.
const (
	istioSidecar   = "sidecar.istio.io/status"
	istioAmbient   = "ambient.istio.io/redirection"
	istioProxy     = "istio-proxy"
	istioInit      = "istio-init"
	istioValidator = "istio-validation"

	linkerdProxy     = "linkerd-proxy"
	linkerdInit      = "linkerd-init"
	linkerdValidator = "linkerd-network-validator"
)

// istioNoRedirection is on a sidecar to which the application sends its traffic by itself.
var istioNoRedirection = corev1.EnvVar{Name: "ISTIO_META_INTERCEPTION_MODE", Value: "NONE"}

// meshVolumes are the emptyDirs that come with each proxy. They hold sockets and what the proxy fetches at its start.
var meshVolumes = map[string][]string{
	istioProxy:   {"istio-data", "workload-socket", "workload-certs", "credential-socket"},
	linkerdProxy: {"linkerd-proxy-init-xtables-lock"},
}

// needsIstio reports whether the pod's traffic misses the mesh unless the plugin attached its sandbox.
func needsIstio(p runningPod, cniPod *corev1.Pod) bool {
	if p.pod.Annotations[istioAmbient] == "enabled" {
		// Istio's node agent can enrol a running pod, and then annotates it. A later sandbox inherits only the annotation.
		// If Istio came after that sandbox, it has enrolled the pod in it.
		return p.sandbox.Attempt > 0 && (cniPod == nil || cniPod.CreationTimestamp.Time.Before(p.sandbox.Created))
	}
	proxy := container(p.pod, istioProxy)
	if _, injected := p.pod.Annotations[istioSidecar]; !injected || proxy == nil || slices.Contains(proxy.Env, istioNoRedirection) {
		return false
	}
	gateway := len(proxy.Args) > 1 && proxy.Args[0] == "proxy" && proxy.Args[1] != "sidecar"
	// The validator succeeds only if traffic is redirected, which the node agent can also arrange afterwards.
	return !gateway && container(p.pod, istioInit) == nil && !succeeded(p.pod, istioValidator)
}

func needsLinkerd(p runningPod, _ *corev1.Pod) bool {
	return container(p.pod, linkerdProxy) != nil && container(p.pod, linkerdInit) == nil && !succeeded(p.pod, linkerdValidator)
}

// container also looks among the init containers, where a sidecar may be.
func container(pod *corev1.Pod, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			if containers[i].Name == name {
				return &containers[i]
			}
		}
	}
	return nil
}

func succeeded(pod *corev1.Pod, initContainer string) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.Name == initContainer && status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
	})
}

func isMeshVolume(pod *corev1.Pod, volume string) bool {
	for proxy, volumes := range meshVolumes {
		if slices.Contains(volumes, volume) && container(pod, proxy) != nil {
			return true
		}
	}
	return false
}
