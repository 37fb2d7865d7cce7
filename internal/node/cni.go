//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
)

// CNIDirs says where CNI plugins and their callers keep their files. Whatever is empty is detected.
type CNIDirs struct{ Config, IPAM, Cache []string }

// CNI is a node's CNI set-up. Each part has its own error, since a user may need only one of them.
type CNI struct {
	// Active is the configuration with which a new sandbox would be wired.
	Active    cni.Config
	ActiveErr error
	IPAMDirs  []string
	IPAMErr   error
	CacheDirs []string
	CacheErr  error
}

// usualConfigDirs is for runtimes that do not say. A distribution's own comes before the common one.
var usualConfigDirs = []string{
	"/etc/kubernetes/cni/net.d", "/var/lib/rancher/k3s/agent/etc/cni/net.d", "/var/snap/microk8s/current/args/cni-network", "/etc/cni/net.d",
}

// CNI reads the set-up as it is now.
func (n *Node) CNI(ctx context.Context, given CNIDirs) CNI {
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
	var c CNI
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
