//go:build linux

package cri

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/kube/object"
)

// What the kubelet writes on the things that it makes.
const (
	podUIDLabel      = "io.kubernetes.pod.uid"
	sourceAnnotation = "kubernetes.io/config.source"
)

// Sandbox is the shared environment of one attempt to run a pod.
type Sandbox struct {
	ID     string
	PodUID string
	// Pod is "namespace/name", for people only.
	Pod     string
	Attempt uint32
	Created time.Time
	Ready   bool
	// ByKubelet is false for one made by hand or by other software.
	ByKubelet bool
	// Source is where the kubelet got the pod: "api", "file" or "http". It is empty if the sandbox does not say.
	Source   string
	OptedOut bool
}

// Container is one run of a pod's container.
type Container struct {
	ID        string
	SandboxID string
	PodUID    string
	Name      string
	// Exited is false also for one that is yet to start or whose state is unknown.
	Exited bool
}

func sandboxFrom(s *runtimeapi.PodSandbox) Sandbox {
	meta, source := s.GetMetadata(), s.GetAnnotations()[sourceAnnotation]
	return Sandbox{
		ID:        s.GetId(),
		PodUID:    meta.GetUid(),
		Pod:       meta.GetNamespace() + "/" + meta.GetName(),
		Attempt:   meta.GetAttempt(),
		Created:   time.Unix(0, s.GetCreatedAt()),
		Ready:     s.GetState() != runtimeapi.PodSandboxState_SANDBOX_NOTREADY,
		ByKubelet: meta.GetUid() != "" && (source != "" || s.GetLabels()[podUIDLabel] == meta.GetUid()),
		Source:    source,
		OptedOut:  object.OptedOut(s),
	}
}

func containerFrom(c *runtimeapi.Container) Container {
	return Container{
		ID:        c.GetId(),
		SandboxID: c.GetPodSandboxId(),
		PodUID:    c.GetLabels()[podUIDLabel],
		Name:      c.GetMetadata().GetName(),
		Exited:    c.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED,
	}
}
