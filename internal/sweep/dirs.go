//go:build linux

package sweep

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/swab-gc/swab/internal/cni"
)

// Dirs says where leaks are looked for. Whatever is empty is detected.
type Dirs struct {
	CNIConfig, IPAM, CNICache, NetworkPins []string
	PodLogs, ContainerLogs, StaticPods     []string
}

// cniDirs is the directories that the CNI configuration names, together with the usual ones.
type cniDirs struct {
	ipam, cache []string
	// unread is about the configuration directories that may name more.
	unread error
}

func (p *pass) detectCNIDirs(ctx context.Context) cniDirs {
	dirs := cniDirs{
		ipam:  []string{"/var/lib/cni/networks", "/run/cni-ipam-state"},
		cache: []string{"/var/lib/cni/results", "/var/lib/cni/cache", "/var/lib/cni/cache/results"},
	}
	multus := []string{"/var/lib/cni/multus"}
	configDirs, err := chooseDirs(p.options.Dirs.CNIConfig, p.node.CNIConfigDirs(ctx)...)
	for _, dir := range configDirs {
		// A runtime cannot use a file that cannot be parsed either, so that one names nothing.
		configs, _ := cni.ReadConfigs(dir)
		for _, part := range (cni.Config{Plugins: configs}).Parts() {
			if part.IPAM.Type == "host-local" || part.IPAM.Type == "" {
				dirs.ipam = append(dirs.ipam, part.IPAM.DataDir)
			}
			multus = append(multus, part.CNIDir)
		}
	}
	for _, dir := range multus {
		dirs.cache = append(dirs.cache, dir, filepath.Join(dir, "results"))
	}
	dirs.unread = err
	return dirs
}

// chooseDirs gives the given directories, or else those of the detected ones that exist, each once and with
// its links resolved. A given one must exist: a typing error must not look like a clean node.
func chooseDirs(given []string, detected ...string) ([]string, error) {
	var dirs []string
	var errs []error
	if len(given) > 0 {
		detected = given
	}
	for _, dir := range detected {
		if !filepath.IsAbs(dir) {
			continue
		}
		resolved, err := filepath.EvalSymlinks(dir)
		switch {
		case err == nil && !slices.Contains(dirs, resolved):
			dirs = append(dirs, resolved)
		case err != nil && (len(given) > 0 || !errors.Is(err, fs.ErrNotExist)):
			errs = append(errs, err)
		}
	}
	return dirs, errors.Join(errs...)
}
