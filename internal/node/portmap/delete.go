package portmap

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/invoke"
)

// Plugin is portmap as the runtime would run it.
type Plugin struct {
	// Dirs is where the runtime looks for plugins.
	Dirs []string
	// Env is the runtime's environment. Its PATH decides which iptables portmap runs.
	Env []string
}

const usualPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Delete runs the plugin's DEL. That also succeeds if it finds no rules, so the caller must look again.
func (p Plugin) Delete(ctx context.Context, m Mapping) error {
	path, err := invoke.FindInPath("portmap", p.Dirs)
	if err != nil {
		return fmt.Errorf("portmap is not in %s; install it, or name its directory with --cni-bin-dir", strings.Join(p.Dirs, " or "))
	}
	config, err := json.Marshal(deleteConfig(m))
	if err != nil {
		return err
	}
	// Of two variables with one name, the later counts.
	env := slices.Concat([]string{usualPath}, p.Env, []string{
		"CNI_COMMAND=DEL", "CNI_CONTAINERID=" + m.ContainerID, "CNI_IFNAME=eth0", "CNI_NETNS=", "CNI_ARGS=",
		"CNI_PATH=" + strings.Join(p.Dirs, string(filepath.ListSeparator)),
	})
	if _, err := new(invoke.RawExec).ExecPlugin(ctx, path, config, env); err != nil {
		return fmt.Errorf("the DEL of %s failed: %w", path, err)
	}
	return nil
}

type config struct {
	CNIVersion    string `json:"cniVersion"`
	Name          string `json:"name"`
	Type          string `json:"type"`
	Backend       string `json:"backend"`
	RuntimeConfig struct {
		PortMappings []portMapping `json:"portMappings"`
	} `json:"runtimeConfig"`
}

type portMapping struct {
	HostPort      uint16 `json:"hostPort"`
	ContainerPort uint16 `json:"containerPort"`
	Protocol      string `json:"protocol"`
}

// deleteConfig names the backend that the rules are in. The cached configuration seldom does, and portmap's default can change.
func deleteConfig(m Mapping) config {
	// Every release of portmap takes this version. Under nftables it needs a name, and does not use it.
	c := config{CNIVersion: "0.3.1", Name: cmp.Or(m.Network, "unknown"), Type: "portmap", Backend: "iptables"}
	if m.Backend == NFTables {
		c.Backend = "nftables"
	}
	// DEL does nothing unless it is given a port. It then removes all of the container's rules, whatever their ports.
	c.RuntimeConfig.PortMappings = []portMapping{{HostPort: 1, ContainerPort: 1, Protocol: "tcp"}}
	return c
}
