package cnirepair

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
)

const calicoPlugin = "calico"

// The variables of Calico's pod that say how it works.
const (
	calicoDatastore  = "DATASTORE_TYPE"
	calicoInterfaces = "FELIX_INTERFACEPREFIX"
)

func envValues(pod *corev1.Pod, name string) (values []string) {
	for _, container := range pod.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == name && variable.Value != "" {
				values = append(values, variable.Value)
			}
		}
	}
	return values
}

// policyOnly reports whether Calico is told to guard another CNI's interfaces. Those of its own plugin start with "cali".
func policyOnly(pod *corev1.Pod) bool {
	return slices.ContainsFunc(envValues(pod, calicoInterfaces), func(prefixes string) bool { return !strings.Contains(prefixes, "cali") })
}

// kubernetesDatastore needs the plugin or the pod to say so, and neither to say otherwise. Calico's default is etcd.
func kubernetesDatastore(pod *corev1.Pod, active cni.Config) bool {
	stated := envValues(pod, calicoDatastore)
	for _, part := range active.Parts() {
		if stated = append(stated, part.Datastore); part.EtcdEndpoints != "" {
			stated = append(stated, "etcd")
		}
	}
	stated = slices.DeleteFunc(stated, func(datastore string) bool { return datastore == "" })
	return len(stated) > 0 && !slices.ContainsFunc(stated, func(datastore string) bool { return !strings.EqualFold(datastore, "kubernetes") })
}

// What Calico's ADD writes on a pod. Users set other keys with the same prefix.
const (
	calicoAddress = "cni.projectcalico.org/podIP"
	calicoSandbox = "cni.projectcalico.org/containerID"
)

func annotatedAttachment(pod *corev1.Pod, sandboxID string) attachment {
	switch annotated := pod.Annotations[calicoSandbox]; {
	case pod.Annotations[calicoAddress] == "":
		return attachment{fault: "Calico has written no address on the pod"}
	case annotated != "" && annotated != sandboxID: // Calico before 3.21 writes no id.
		return attachment{fault: "Calico's annotations are for another sandbox"}
	default:
		return attachment{correct: true}
	}
}
