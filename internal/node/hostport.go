package node

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/swab-gc/swab/internal/node/portmap"
)

// usualPluginDirs is for runtimes that do not say.
var usualPluginDirs = []string{"/opt/cni/bin", "/var/lib/cni/bin", "/usr/libexec/cni", "/usr/lib/cni"}

// deleteHostPorts runs portmap's DEL as the runtime would: in its mount namespace, from its plugin directories
// unless others are given, and with its environment.
func (n *Node) deleteHostPorts(ctx context.Context, dirs []string, m portmap.Mapping) error {
	plugin := portmap.Plugin{Dirs: dirs}
	if len(dirs) == 0 {
		loaded, err := n.Runtime.Network(ctx)
		if err != nil {
			return fmt.Errorf("asking the runtime for its plugin directories: %w", err)
		}
		if plugin.Dirs = loaded.PluginDirs; len(plugin.Dirs) == 0 {
			plugin.Dirs = usualPluginDirs
		}
	}
	// Without it portmap gets the usual PATH.
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", n.Runtime.PID))
	plugin.Env = strings.FieldsFunc(string(environment), func(r rune) bool { return r == 0 })
	return n.RuntimeRoot.Do(func() error { return plugin.Delete(ctx, m) })
}
