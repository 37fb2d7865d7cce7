package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Snapshot asks the API server and the runtime at once, and checks that they describe this machine. Its errors are UnseenErrors.
func (n *Node) Snapshot(ctx context.Context) (state.Snapshot, error) {
	var snapshot state.Snapshot
	var inventory state.Inventory
	var apiErr, runtimeErr error
	var asking sync.WaitGroup
	asking.Go(func() {
		// A credential plugin that hangs heeds no context.
		snapshot, apiErr = host.Bounded(ctx, host.Call{Group: "node", Name: apiSource}, 2*n.api.limit, n.askAPI)
		if apiErr != nil && !errors.As(apiErr, new(*report.UnseenError)) {
			apiErr = unseen(apiSource, apiErr, "check that the API server is up, and that the kubeconfig's credential plugin answers")
		}
	})
	asking.Go(func() { inventory, runtimeErr = n.Runtime.Inventory(ctx, n.podsOnDisk) })
	asking.Wait()
	if apiErr != nil {
		return state.Snapshot{}, apiErr
	}
	if runtimeErr != nil {
		return state.Snapshot{}, unseen("runtime", runtimeErr, runtimeRemedy)
	}
	snapshot.Runtime = inventory
	if err := state.CheckRuntime(snapshot, n.Runtime.Name, n.Kubelet); err != nil {
		return state.Snapshot{}, unseen("runtime", fmt.Errorf("%s may not be this kubelet's runtime: %w", n.Runtime.Socket, err),
			"name the kubelet's socket with --runtime-endpoint, or restart the kubelet so that it matches its configuration")
	}
	return snapshot, nil
}

// Sandboxes lists the runtime's sandboxes. Its errors are UnseenErrors.
func (n *Node) Sandboxes(ctx context.Context) ([]state.Sandbox, error) {
	inventory, err := n.Runtime.Sandboxes(ctx, n.podsOnDisk)
	if err != nil {
		return nil, unseen("runtime", err, runtimeRemedy)
	}
	return inventory.Sandboxes, nil
}

func (n *Node) askAPI(ctx context.Context) (state.Snapshot, error) {
	if err := n.api.ready(ctx); err != nil {
		return state.Snapshot{}, err
	}
	node, err := n.Object(ctx)
	if err != nil {
		return state.Snapshot{}, err
	}
	pods, err := n.api.pods(ctx, n.Name)
	return state.Snapshot{Node: node, Pods: pods}, err
}

// Object reads the Node, and checks that it is this machine. Its errors are UnseenErrors.
func (n *Node) Object(ctx context.Context) (*corev1.Node, error) {
	node, err := n.api.node(ctx, n.Name)
	if err != nil {
		return nil, err
	}
	machine, err := host.ReadMachine()
	if err == nil {
		err = state.CheckMachine(node, machine, n.ownName)
	}
	if err != nil {
		return nil, unseen("node", err, "check --node-name, and that the credentials are for this node's cluster")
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
