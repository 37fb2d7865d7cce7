package sweep

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/report"
)

const reasonHeldByHostPort report.Reason = "HeldByHostPort"

// heldByHostPort keeps what rules still need. Were an address freed, the next pod to get it would get their traffic too.
func (o *owners) heldByHostPort(f report.Finding, how string) report.Finding {
	verdict := report.Keep
	// With no finding for the rule itself, the node would look clean while its addresses run out.
	if o.skipsHostPorts {
		verdict = report.Stuck
	}
	return finding(verdict, reasonHeldByHostPort, "%s, but %s; to remove both, sweep with --remove host-port,ipam,cni-cache", f.Message, how)
}

// hostPortRules is portmap's rules at one moment. Addresses and cache entries depend on it even when host-port is left out.
type hostPortRules struct {
	byOwner  map[string][]portmap.Mapping
	byTarget map[netip.Addr]portmap.Forward
	// anonymous is set if some rules do not tell their container.
	anonymous bool
	// cacheFiles gives the paths of the cache entries by owner.
	cacheFiles func() (map[string][]string, error)
}

func (p *pass) readHostPorts(ctx context.Context) (*hostPortRules, error) {
	mappings, err := p.kernel.hostPorts(ctx)
	r := &hostPortRules{byOwner: map[string][]portmap.Mapping{}, byTarget: map[netip.Addr]portmap.Forward{}}
	for _, m := range mappings {
		r.byOwner[ownerOf(m)] = append(r.byOwner[ownerOf(m)], m)
		r.anonymous = r.anonymous || m.ContainerID == ""
		for _, f := range m.Forwards {
			r.byTarget[f.To.Addr()] = f
		}
	}
	r.cacheFiles = sync.OnceValues(func() (map[string][]string, error) { return r.findCacheFiles(p.cni()) })
	return r, err
}

// ownerOfCacheFile gives the owner of the rules that a cache entry of this name belongs to, or "" if there are none.
func (r *hostPortRules) ownerOfCacheFile(name string) string {
	if len(r.byOwner) == 0 {
		return ""
	}
	for _, id := range runtimeIDsIn(name) {
		if r.byOwner[id] != nil {
			return id
		}
		if network, _, _ := strings.Cut(name, "-"+id); r.anonymous && r.byOwner[portmap.Chain(network, id)] != nil {
			return portmap.Chain(network, id)
		}
	}
	return ""
}

// findCacheFiles lists the directories, since rules under nftables do not name their network.
func (r *hostPortRules) findCacheFiles(setup cni.Setup) (map[string][]string, error) {
	paths, errs := map[string][]string{}, []error{setup.CacheErr}
	for _, dir := range setup.CacheDirs {
		names, err := host.ReadNames(dir)
		errs = append(errs, err)
		for _, name := range names {
			if owner := r.ownerOfCacheFile(name); owner != "" {
				paths[owner] = append(paths[owner], filepath.Join(dir, name))
			}
		}
	}
	return paths, errors.Join(errs...)
}

// cachedFile is a cache entry and its age. The zero value is none.
type cachedFile struct {
	cni.CacheEntry
	Changed time.Time
}

func (c cachedFile) found() bool { return c.ContainerID != "" }

// cached gives the newest of an owner's entries. One that is damaged only tells the time.
func (r *hostPortRules) cached(owner string) (newest cachedFile, err error) {
	paths, err := r.cacheFiles()
	for _, path := range paths[owner] {
		content, file, readErr := host.ReadSmall(path, cni.MaxCacheEntrySize)
		err = errors.Join(err, ignore(readErr, fs.ErrNotExist))
		if entry, parseErr := cni.ParseCacheEntry(content); parseErr == nil && (!newest.found() || file.Changed.After(newest.Changed)) {
			newest.CacheEntry = entry.Identity()
		}
		if file.Changed.After(newest.Changed) {
			newest.Changed = file.Changed
		}
	}
	return newest, err
}
