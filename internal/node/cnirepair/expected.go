//go:build linux

// Package cnirepair replaces pods whose sandboxes were wired without the node's real CNI.
package cnirepair

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cni"
)

// Expected names the CNI that pods should be wired with. The zero value is Calico, where that is found.
type Expected struct {
	Network string
	Pods    labels.Selector
}

func (e Expected) calico() bool { return e.Network == "" }

func (e Expected) String() string {
	if e.calico() {
		return "Calico"
	}
	return "the network " + e.Network
}

// runs reports whether this is the pod that provides the CNI on its node.
func (e Expected) runs(pod *corev1.Pod) bool {
	if !e.calico() {
		return e.Pods.Matches(labels.Set(pod.Labels))
	}
	// Anyone can set a label. Few may also use the node's network from a DaemonSet.
	owner := metav1.GetControllerOf(pod)
	return slices.Contains([]string{"calico-node", "canal"}, pod.Labels["k8s-app"]) && pod.Spec.HostNetwork && owner != nil && owner.Kind == "DaemonSet"
}

func (e Expected) owns(pod *corev1.Pod) bool {
	return e.runs(pod) || e.calico() && slices.Contains([]string{"calico-node", "calico-typha"}, pod.Labels["k8s-app"])
}

// wires goes by the plugin or the name alone, so that an upgrade which changes the rest marks nothing.
func (e Expected) wires(config cni.Config) bool {
	if e.calico() {
		return config.Has("calico")
	}
	return config.Name == e.Network
}

// provider is the state of the CNI on this node.
type provider struct {
	// pod is nil if the CNI has none here.
	pod *corev1.Pod
	// readySince is zero unless every one of its pods here is known to be ready.
	readySince time.Time
	// annotates is set if Calico writes annotations, which only its Kubernetes datastore does.
	annotates bool
}

func (e Expected) findProvider(pods []corev1.Pod, active cni.Config) provider {
	var p provider
	for i := range pods {
		pod := &pods[i]
		if !e.runs(pod) || object.Finished(pod) {
			continue
		}
		since := readySince(pod)
		if since.IsZero() {
			return provider{pod: pod}
		}
		if since.After(p.readySince) {
			p = provider{pod: pod, readySince: since, annotates: e.calico() && kubernetesDatastore(pod, active)}
		}
	}
	return p
}

func readySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// kubernetesDatastore needs the plugin or the pod to say so, and neither to say otherwise. Calico's default is etcd.
func kubernetesDatastore(pod *corev1.Pod, active cni.Config) bool {
	var stated []string
	for _, part := range active.Parts() {
		if stated = append(stated, part.Datastore); part.EtcdEndpoints != "" {
			stated = append(stated, "etcd")
		}
	}
	for _, container := range pod.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == "DATASTORE_TYPE" {
				stated = append(stated, variable.Value)
			}
		}
	}
	stated = slices.DeleteFunc(stated, func(datastore string) bool { return datastore == "" })
	return len(stated) > 0 && !slices.ContainsFunc(stated, func(datastore string) bool { return !strings.EqualFold(datastore, "kubernetes") })
}
