package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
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
		snapshot, apiErr = host.Bounded(ctx, 2*n.api.limit, n.askAPI)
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

// usualConfigDirs is for runtimes that do not say. A distribution's own comes before the common one.
var usualConfigDirs = []string{
	"/etc/kubernetes/cni/net.d", "/var/lib/rancher/k3s/agent/etc/cni/net.d", "/var/snap/microk8s/current/args/cni-network", "/etc/cni/net.d",
}

// CNI reads the set-up as it is now.
func (n *Node) CNI(ctx context.Context, given cni.Dirs) cni.Setup {
	loaded, runtimeErr := n.Runtime.Network(ctx)
	detected := usualConfigDirs
	if loaded.ConfigDir != "" {
		detected = []string{loaded.ConfigDir}
	}
	configDirs, configErr := host.ChooseDirs(given.Config, detected...)
	if runtimeErr != nil {
		runtimeErr = fmt.Errorf("asking the runtime for its network: %w", runtimeErr)
		configErr = errors.Join(configErr, runtimeErr)
	}
	var all cni.Config
	for _, dir := range configDirs {
		configs, err := cni.ReadConfigs(dir)
		all.Plugins, configErr = append(all.Plugins, configs...), errors.Join(configErr, err)
	}
	ipam, cache := stateDirs(all)
	var c cni.Setup
	c.IPAMDirs, c.IPAMErr = host.ChooseDirs(given.IPAM, ipam...)
	c.CacheDirs, c.CacheErr = host.ChooseDirs(given.Cache, cache...)
	c.IPAMErr, c.CacheErr = errors.Join(c.IPAMErr, configErr), errors.Join(c.CacheErr, configErr)
	switch {
	case runtimeErr != nil:
		c.ActiveErr = runtimeErr
	case loaded.Config != "":
		// containerd can miss a change on disk, so its word counts.
		c.Active, c.ActiveErr = cni.ParseConfig([]byte(loaded.Config))
	case loaded.ConfigDir == "" && len(all.Plugins) > 0:
		c.Active = all.Plugins[0]
	}
	c.Active = c.Active.WithDelegates(all.Plugins)
	return c
}

func stateDirs(configs cni.Config) (ipam, cache []string) {
	ipam = []string{cni.DefaultDataDir, "/run/cni-ipam-state"}
	cache = []string{"/var/lib/cni/results", "/var/lib/cni/cache", "/var/lib/cni/cache/results"}
	multus := []string{"/var/lib/cni/multus"}
	for _, part := range configs.Parts() {
		if part.IPAM.Type == "host-local" || part.IPAM.Type == "" {
			ipam = append(ipam, part.IPAM.DataDir)
		}
		multus = append(multus, part.CNIDir)
	}
	for _, dir := range multus {
		cache = append(cache, dir, filepath.Join(dir, "results"))
	}
	return ipam, cache
}
