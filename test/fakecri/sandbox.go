package fakecri

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Sandbox is a ready sandbox of a pod from the API server, marked as a kubelet marks it.
func Sandbox(id, podUID, name string, created time.Time) *runtimeapi.PodSandbox {
	return &runtimeapi.PodSandbox{
		Id:          id,
		Metadata:    &runtimeapi.PodSandboxMetadata{Namespace: "default", Name: name, Uid: podUID},
		CreatedAt:   created.UnixNano(),
		Labels:      map[string]string{"io.kubernetes.pod.uid": podUID},
		Annotations: map[string]string{"kubernetes.io/config.source": "api"},
	}
}

// Container is a container in a sandbox.
func Container(id string, sandbox *runtimeapi.PodSandbox, state runtimeapi.ContainerState) *runtimeapi.Container {
	return &runtimeapi.Container{
		Id: id, PodSandboxId: sandbox.GetId(), State: state,
		Metadata: &runtimeapi.ContainerMetadata{Name: "main"},
		Labels:   map[string]string{"io.kubernetes.pod.uid": sandbox.GetMetadata().GetUid()},
	}
}
