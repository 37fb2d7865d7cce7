//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

// Snapshot is what the API server and the runtime say lives on the node.
type Snapshot struct {
	Node    *corev1.Node
	Pods    []corev1.Pod
	Runtime cri.Inventory
}

// Snapshot asks both witnesses at once, and checks that they describe this machine. Its errors are BlindErrors.
func (n *Node) Snapshot(ctx context.Context) (Snapshot, error) {
	var snapshot Snapshot
	var inventory cri.Inventory
	var apiErr, runtimeErr error
	var asking sync.WaitGroup
	asking.Go(func() {
		// A credential plugin that hangs heeds no context.
		snapshot, apiErr = host.Bounded(ctx, 2*n.api.limit, n.askAPI)
		if apiErr != nil && !errors.As(apiErr, new(*report.BlindError)) {
			apiErr = blind(apiSource, apiErr, "check that the API server is up, and that the kubeconfig's credential plugin answers")
		}
	})
	asking.Go(func() { inventory, runtimeErr = n.Runtime.Inventory(ctx, n.podsOnDisk) })
	asking.Wait()
	if apiErr != nil {
		return Snapshot{}, apiErr
	}
	if runtimeErr != nil {
		return Snapshot{}, blind("runtime", runtimeErr, runtimeRemedy)
	}
	snapshot.Runtime = inventory
	if err := checkRuntime(snapshot, n.Runtime.Name, n.Kubelet); err != nil {
		return Snapshot{}, blind("runtime", fmt.Errorf("%s may not be this kubelet's runtime: %w", n.Runtime.Socket, err),
			"name the kubelet's socket with --runtime-endpoint, or restart the kubelet so that it matches its configuration")
	}
	return snapshot, nil
}

// Sandboxes lists the runtime's sandboxes. Its errors are BlindErrors.
func (n *Node) Sandboxes(ctx context.Context) ([]cri.Sandbox, error) {
	inventory, err := n.Runtime.Sandboxes(ctx, n.podsOnDisk)
	if err != nil {
		return nil, blind("runtime", err, runtimeRemedy)
	}
	return inventory.Sandboxes, nil
}

func (n *Node) askAPI(ctx context.Context) (Snapshot, error) {
	if err := n.api.ready(ctx); err != nil {
		return Snapshot{}, err
	}
	node, err := n.Object(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	pods, err := n.api.pods(ctx, n.Name)
	return Snapshot{Node: node, Pods: pods}, err
}

// Object reads the Node, and checks that it is this machine. Its errors are BlindErrors.
func (n *Node) Object(ctx context.Context) (*corev1.Node, error) {
	node, err := n.api.node(ctx, n.Name)
	if err != nil {
		return nil, err
	}
	machine, err := host.ReadMachine()
	if err == nil {
		err = checkMachine(node, machine, n.ownName)
	}
	if err != nil {
		return nil, blind("node", err, "check --node-name, and that the credentials are for this node's cluster")
	}
	if err := n.checkCluster(ctx, node); err != nil {
		return nil, err
	}
	return node, nil
}

// podsOnDisk guesses at the UIDs of pods that have been here, from the directories that the kubelet made.
func (n *Node) podsOnDisk() []string {
	uids, _ := host.ReadNames(filepath.Join(n.Kubelet.Root, "pods"))
	logs, _ := host.ReadNames(n.Kubelet.PodLogs)
	for _, name := range logs {
		uids = append(uids, name[strings.LastIndex(name, "_")+1:])
	}
	return uids
}

// LocalUID is the UID by which a node knows a pod. For the mirror of a static pod that is not the mirror's own.
func LocalUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}
