package scene

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/lab"
)

// DialRuntime connects to the node's containerd, and soon does so again after a restart.
func (n *Node) DialRuntime() *grpc.ClientConn {
	n.t.Helper()
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return n.Dial(ctx, "unix", lab.RuntimeSocket) }
	quickly := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Second / 2, MaxDelay: time.Second / 2}, MinConnectTimeout: time.Minute}
	conn, err := grpc.NewClient("passthrough:runtime", grpc.WithContextDialer(dial), grpc.WithConnectParams(quickly), grpc.WithTransportCredentials(insecure.NewCredentials()))
	n.Must(err)
	return conn
}

// Runtime calls the node's containerd.
func (n *Node) Runtime(call func(runtimeapi.RuntimeServiceClient) error) {
	n.t.Helper()
	conn := n.DialRuntime()
	defer conn.Close()
	n.Must(call(runtimeapi.NewRuntimeServiceClient(conn)))
}

// Sandboxes gives the ids of a pod's sandboxes, oldest first.
func (n *Node) Sandboxes(podUID string) (ids []string) {
	n.t.Helper()
	n.Runtime(func(runtime runtimeapi.RuntimeServiceClient) error {
		filter := &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{"io.kubernetes.pod.uid": podUID}}
		reply, err := runtime.ListPodSandbox(n.t.Context(), &runtimeapi.ListPodSandboxRequest{Filter: filter})
		items := reply.GetItems()
		slices.SortFunc(items, func(a, b *runtimeapi.PodSandbox) int { return cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt()) })
		for _, item := range items {
			ids = append(ids, item.GetId())
		}
		return err
	})
	return ids
}

// Sandbox gives the id of a pod's only sandbox.
func (n *Node) Sandbox(pod *corev1.Pod) string {
	n.t.Helper()
	ids := n.Sandboxes(UID(pod))
	if len(ids) != 1 {
		n.t.Fatalf("pod %s has the sandboxes %v", pod.Name, ids)
	}
	return ids[0]
}

// EndWorkload stops the containers of pods and leaves their sandboxes.
func (n *Node) EndWorkload(pods ...*corev1.Pod) {
	n.t.Helper()
	for _, pod := range pods {
		n.Sh(`crictl stop --timeout 0 $(crictl ps -q --label io.kubernetes.pod.uid="$1")`, UID(pod))
	}
}

// PlantSandbox runs a sandbox, marked as a kubelet would, for a pod that no API server knows.
func (n *Node) PlantSandbox(name string, changes ...func(*runtimeapi.PodSandboxConfig)) (id, podUID string) {
	n.t.Helper()
	id, podUID, err := n.TryPlantSandbox(name, changes...)
	n.Must(err)
	return id, podUID
}

// TryPlantSandbox is for a node whose kubelet runs, and may kill the sandbox while it starts.
func (n *Node) TryPlantSandbox(name string, changes ...func(*runtimeapi.PodSandboxConfig)) (id, podUID string, err error) {
	n.t.Helper()
	podUID = NewUID()
	config := &runtimeapi.PodSandboxConfig{
		Metadata:    &runtimeapi.PodSandboxMetadata{Namespace: "default", Name: name, Uid: podUID},
		Labels:      map[string]string{"io.kubernetes.pod.uid": podUID, "io.kubernetes.pod.name": name, "io.kubernetes.pod.namespace": "default"},
		Annotations: map[string]string{"kubernetes.io/config.source": "api"},
		Linux:       &runtimeapi.LinuxPodSandboxConfig{CgroupParent: "/" + PodCgroup(podUID)},
	}
	for _, change := range changes {
		change(config)
	}
	n.Runtime(func(runtime runtimeapi.RuntimeServiceClient) error {
		reply, refusal := runtime.RunPodSandbox(n.t.Context(), &runtimeapi.RunPodSandboxRequest{Config: config})
		id, err = reply.GetPodSandboxId(), refusal
		return nil
	})
	return id, podUID, err
}
