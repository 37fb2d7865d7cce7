package cni

import (
	"slices"
	"strings"
)

// MultusConfigDir is where OpenShift keeps the default network's configuration, out of the runtime's sight.
const MultusConfigDir = "/var/run/multus/cni/net.d"

func (c Config) isMultus() bool { return c.Type == "multus" || c.Type == "multus-shim" }

// ownPlugins gives the plugins that are called for this network. Each has the network's name, as it has in the call.
func (c Config) ownPlugins() []Config {
	plugins := slices.Clone(c.Plugins)
	if len(plugins) == 0 && c.Type != "" {
		plugins = []Config{c}
	}
	for i := range plugins {
		plugins[i].Name = c.Name
	}
	return plugins
}

// Chain gives the plugins that set up a pod's first interface, in order. Multus gives way to the chain of
// its default network, if the configuration shows that.
func (c Config) Chain() (chain []Config) {
	for _, plugin := range c.ownPlugins() {
		if plugin.isMultus() && len(plugin.Delegates) > 0 {
			chain = append(chain, plugin.Delegates[0].Chain()...)
		} else {
			chain = append(chain, plugin)
		}
	}
	return chain
}

// HidesDelegate reports whether this is Multus, and does not show what Multus delegates to.
func (c Config) HidesDelegate() bool { return slices.ContainsFunc(c.Chain(), Config.isMultus) }

// IsNetwork reports whether this is the network of that name, or Multus in front of it.
func (c Config) IsNetwork(name string) bool {
	return c.Name == name || slices.ContainsFunc(c.Chain(), func(plugin Config) bool { return plugin.Name == name })
}

// addOns are the plugins that have no say in which network a pod is on.
var addOns = []string{"bandwidth", "firewall", "istio-cni", "linkerd-cni", "loopback", "portmap", "sbr", "tuning"}

func essential(chain []Config) []Config {
	return slices.DeleteFunc(chain, func(plugin Config) bool { return slices.Contains(addOns, plugin.Type) })
}

// SameChain reports whether the configuration attaches a pod as the named network of current does, whatever its own name.
func (c Config) SameChain(current Config, network string) bool {
	// If the network is Multus's own, a pod that went straight to the delegate lacks its other interfaces.
	chain := Config.Chain
	if current.Name == network {
		chain = Config.ownPlugins
	}
	want := essential(chain(current))
	return len(want) > 0 && (slices.EqualFunc(essential(c.ownPlugins()), want, samePlugin) || slices.EqualFunc(essential(c.Chain()), want, samePlugin))
}

// samePlugin also compares the addresses, since a fallback network and the real one may both be a bridge.
func samePlugin(a, b Config) bool {
	subnetsA, subnetsB := a.IPAM.subnets(), b.IPAM.subnets()
	return a.Type == b.Type && (len(subnetsA) == 0 || len(subnetsB) == 0 || slices.ContainsFunc(subnetsA, func(subnet string) bool { return slices.Contains(subnetsB, subnet) }))
}

// WithDelegates fills in the default network that Multus only names, from among the other configurations.
func (c Config) WithDelegates(others []Config) Config {
	best := 0
	for _, other := range others {
		// Multus sees the file below a mount of its own, so only the ends of the paths are alike.
		fit := sharedEnd(c.ClusterNetwork, other.File)
		if c.ClusterNetwork == other.Name {
			fit = 1
		}
		if c.ClusterNetwork != "" && fit > best && !other.HidesDelegate() {
			c.Delegates, best = []Config{other}, fit
		}
	}
	c.Plugins = slices.Clone(c.Plugins)
	for i, plugin := range c.Plugins {
		c.Plugins[i] = plugin.WithDelegates(others)
	}
	return c
}

// sharedEnd counts the last elements that two paths have in common.
func sharedEnd(a, b string) (count int) {
	as, bs := strings.Split(a, "/"), strings.Split(b, "/")
	for count < min(len(as), len(bs)) && as[len(as)-1-count] == bs[len(bs)-1-count] {
		count++
	}
	return count
}
