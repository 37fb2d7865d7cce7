package sweep

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
)

// status fills in from the CNI cache what the runtime does not say about a sandbox's network. The details in
// a status are not part of CRI, and their shape differs with the runtime's handler, such as gVisor or Kata.
func (v *view) status(ctx context.Context, id string) (state.SandboxStatus, error) {
	status, err := v.pass.node.Runtime.Status(ctx, id)
	if errors.Is(err, state.ErrNoSandbox) || status.NetworkPin != "" || status.HostNetwork || status.NetworkClosed {
		return status, err
	}
	paths, cacheErr := v.cachePaths(id)
	for _, path := range paths {
		content, _, _ := v.pass.kernel.ReadSmall(path, cni.MaxCacheEntrySize)
		// cri-dockerd gives a path below /proc, whose process id may be another's by now.
		if entry, err := cni.ParseCacheEntry(content); err == nil && entry.ContainerID == id && entry.NetworkPin != "" && !strings.HasPrefix(entry.NetworkPin, "/proc/") {
			status.NetworkPin = entry.NetworkPin
		}
	}
	// Tearing down a sandbox's network removes its entries. That proves something only where other sandboxes have some.
	if s, listed := v.sandboxes[id]; listed && !s.Ready && !status.Ready && len(paths) == 0 && cacheErr == nil {
		others, _ := v.cacheIndex()
		status.NetworkClosed = len(others) > 0
	}
	return status, err
}

// cachePaths finds a sandbox's cache entries.
func (v *view) cachePaths(id string) ([]string, error) {
	// The usual name needs no listing of directories that may be flooded.
	for _, dir := range v.pass.cni().CacheDirs {
		path := filepath.Join(dir, cni.CacheName(v.pass.cni().Active.Name, id, "eth0"))
		if _, err := os.Lstat(path); err == nil {
			return []string{path}, nil
		}
	}
	index, err := v.cacheIndex()
	return index[id], err
}

// readCacheIndex gives the paths of the cache entries of the sandboxes that the runtime lists.
func (v *view) readCacheIndex() (map[string][]string, error) {
	index, errs := map[string][]string{}, []error{v.pass.cni().CacheErr}
	for _, dir := range v.pass.cni().CacheDirs {
		names, err := v.pass.kernel.ReadNames(dir)
		errs = append(errs, err)
		for _, name := range names {
			for part := range strings.SplitSeq(name, "-") {
				if s, listed := v.sandboxes[part]; listed {
					index[s.ID] = append(index[s.ID], filepath.Join(dir, name))
				}
			}
		}
	}
	return index, errors.Join(errs...)
}
