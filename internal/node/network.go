package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
)

// usualConfigDirs is for runtimes that do not say. A distribution's own comes before the common one.
var usualConfigDirs = []string{
	"/etc/kubernetes/cni/net.d", "/var/lib/rancher/k3s/agent/etc/cni/net.d", "/var/snap/microk8s/current/args/cni-network", "/etc/cni/net.d",
}

// CNI reads the set-up as it is now, from the runtime's files. Its directories work from this process.
func (n *Node) CNI(ctx context.Context, given cni.Dirs) cni.Setup {
	loaded, runtimeErr := n.Runtime.Network(ctx)
	setup, err := host.Bounded(ctx, host.Call{Group: "node", Name: "CNI"}, n.api.limit, func(context.Context) (setup cni.Setup, err error) {
		err = n.RuntimeRoot.Do(func() error {
			setup = readCNI(given, loaded, runtimeErr)
			return nil
		})
		return setup, err
	})
	if err != nil {
		err = fmt.Errorf("reading the CNI's directories: %w", err)
		return cni.Setup{ActiveErr: err, IPAMErr: err, CacheErr: err}
	}
	setup.IPAMDirs, setup.CacheDirs = n.RuntimeRoot.FromHere(setup.IPAMDirs), n.RuntimeRoot.FromHere(setup.CacheDirs)
	setup.FlannelDirs = n.RuntimeRoot.FromHere(setup.FlannelDirs)
	return setup
}

// FreeAddresses counts the addresses that host-local has left for pods, by family.
func (n *Node) FreeAddresses(ctx context.Context, given cni.Dirs, podCIDRs []string) map[string]float64 {
	active := n.CNI(ctx, given).Active
	// Without a count the metric is absent, and the pass has said what it cannot read.
	free, _ := host.Bounded(ctx, host.Call{Group: "node", Name: "addresses"}, n.api.limit, func(context.Context) (free map[string]float64, err error) {
		err = n.RuntimeRoot.Do(func() error {
			free = active.FreeAddresses(podCIDRs)
			return nil
		})
		return free, err
	})
	return free
}

func readCNI(given cni.Dirs, loaded cri.Network, runtimeErr error) cni.Setup {
	detected := usualConfigDirs
	if loaded.ConfigDir != "" {
		detected = []string{loaded.ConfigDir}
	}
	configDirs, configErr := host.ChooseDirs(given.Config, detected...)
	if runtimeErr != nil {
		runtimeErr = fmt.Errorf("asking the runtime for its network: %w", runtimeErr)
		configErr = errors.Join(configErr, runtimeErr)
	}
	var c cni.Setup
	read := func(dirs ...string) (found []cni.Config) {
		for _, dir := range dirs {
			configs, err := cni.ReadConfigs(dir)
			found, configErr = append(found, configs...), errors.Join(configErr, err)
		}
		return found
	}
	own := read(configDirs...)
	c.Configs = slices.Concat(own, read(cni.MultusConfigDir))
	all := cni.Config{Plugins: slices.Clone(c.Configs)}
	c.ByHandler = map[string]cni.Config{}
	for handler, dir := range loaded.HandlerDirs {
		configs := read(dir)
		c.ByHandler[handler] = first(configs).WithDelegates(slices.Concat(configs, c.Configs))
		all.Plugins = append(all.Plugins, configs...)
	}
	ipam, cache := stateDirs(all)
	c.IPAMDirs, c.IPAMErr = host.ChooseDirs(given.IPAM, ipam...)
	c.CacheDirs, c.CacheErr = host.ChooseDirs(given.Cache, cache...)
	if len(given.Cache) == 0 {
		var err error
		c.FlannelDirs, err = host.ChooseDirs(nil, all.FlannelDirs()...)
		c.CacheErr = errors.Join(c.CacheErr, err)
	}
	c.IPAMErr, c.CacheErr = errors.Join(c.IPAMErr, configErr), errors.Join(c.CacheErr, configErr)
	switch {
	case runtimeErr != nil:
		c.ActiveErr = runtimeErr
	case loaded.Config != "":
		// containerd can miss a change on disk, so its word counts.
		c.Active, c.ActiveErr = cni.ParseConfig([]byte(loaded.Config))
	case loaded.ConfigDir == "":
		c.Active = first(own)
	}
	c.Active = c.Active.WithDelegates(c.Configs)
	return c
}

// first is the configuration that a runtime picks, or an empty one.
func first(configs []cni.Config) cni.Config {
	if len(configs) == 0 {
		return cni.Config{}
	}
	return configs[0]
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
