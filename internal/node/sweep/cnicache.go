package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

var cniCacheKind = kind{name: "cni-cache", needsAllSandboxes: true, list: listCacheFiles}

func listCacheFiles(_ context.Context, p *pass) ([]candidate, error) {
	p.lookedIn("cni-cache", slices.Concat(p.cni().CacheDirs, p.cni().FlannelDirs)...)
	entries, err := p.listEntries(p.cni().CacheDirs, p.cni().CacheErr, func(dir *string, name string) candidate {
		// Multus and cri-dockerd keep other things beside their entries.
		if filepath.Base(*dir) != "results" && len(runtimeIDsIn(name)) == 0 {
			return nil
		}
		return cacheFile{entryName{dir, name}}
	})
	flannel, flannelErr := listFlannelFiles(p)
	return append(entries, flannel...), errors.Join(err, flannelErr)
}

// cachedADD finds the entry that belongs to a reservation.
func (p *pass) cachedADD(network string, r cni.Reservation) *cni.CacheEntry {
	for _, dir := range p.cni().CacheDirs {
		content, _, _ := p.kernel.ReadSmall(filepath.Join(dir, cni.CacheName(network, r.ContainerID, cmp.Or(r.Interface, "eth0"))), cni.MaxCacheEntrySize)
		if entry, err := cni.ParseCacheEntry(content); err == nil {
			return new(entry.Identity())
		}
	}
	return nil
}

// runtimeIDsIn gives all that may be the id in "<network>-<id>-<interface>", whose other parts can have dashes too.
func runtimeIDsIn(name string) []string {
	return slices.DeleteFunc(strings.Split(name, "-"), func(part string) bool { return !isRuntimeID(part) })
}

type cacheFile struct{ entryName }

type cacheEvidence struct {
	entryName
	Gone  bool
	File  host.Entry
	Entry cni.CacheEntry
	// ParseErr says why there is no entry.
	ParseErr failure
	// Processes are in the network namespace that the entry names.
	Processes []int
	// HasHostPorts is set while portmap has rules for the entry's container.
	HasHostPorts bool
}

var errOversized = fmt.Errorf("it is larger than %d bytes", cni.MaxCacheEntrySize)

func (c cacheFile) observe(_ context.Context, v *view) (evidence, error) {
	e := cacheEvidence{entryName: c.entryName}
	if slices.ContainsFunc(runtimeIDsIn(c.Base), v.runtimeHas) {
		return e, nil
	}
	content, file, err := v.pass.kernel.ReadSmall(c.path(), cni.MaxCacheEntrySize)
	e.File, e.Gone, e.ParseErr = file, errors.Is(err, fs.ErrNotExist), failureOf(errOversized)
	if content != nil {
		entry, parseErr := cni.ParseCacheEntry(content)
		e.Entry, e.ParseErr = entry.Identity(), failureOf(parseErr)
	}
	if e.Entry.NetworkPin != "" {
		e.Processes, err = v.networkProcesses(state.SandboxStatus{NetworkPin: e.Entry.NetworkPin})
	}
	rules, rulesErr := v.hostPorts()
	e.HasHostPorts = rules.byOwner[e.Entry.ContainerID] != nil || rules.ownerOfCacheFile(c.Base) != ""
	return e, errors.Join(ignore(err, fs.ErrNotExist), rulesErr)
}

// judge leaves the id and the pod out of its findings, which lets a flood of them share their text.
func (e cacheEvidence) judge(o *owners) report.Finding {
	named := runtimeIDsIn(e.Base)
	var f report.Finding
	switch {
	case e.Gone:
		return uncounted
	case slices.ContainsFunc(named, o.runtimeHas) || o.runtimeHas(e.Entry.ContainerID):
		return healthy
	case e.File.Type != 0, e.ParseErr == "" && !e.Entry.ByKubernetes(), e.ParseErr != "" && len(named) == 0 && e.ParseErr != failureOf(cni.ErrCutShort):
		return finding(report.Keep, reasonNotKubernetes, "it is in %s, but is no entry for a sandbox", *e.Dir)
	case len(e.Processes) > 0:
		return finding(report.Keep, reasonInUse, "the runtime does not know its sandbox, but processes are in its network namespace: %s", report.Some(e.Processes))
	case e.ParseErr == "" || e.ParseErr == failureOf(cni.ErrAnonymous):
		f = finding(report.Garbage, reasonSandboxGone, "cached in %s for a sandbox that the runtime does not know", *e.Dir)
	default:
		f = finding(report.Garbage, reasonDamaged, "cached in %s for no known sandbox, and %s", *e.Dir, e.ParseErr)
	}
	f.Bytes = e.File.Bytes
	if f = o.exempt(f, e.Entry.PodUID(), e.File.Changed); f.Verdict == report.Garbage && e.HasHostPorts {
		return o.heldByHostPort(f, "that sandbox still has a host port rule")
	}
	return f
}

func (e cacheEvidence) remove(ctx context.Context, v *view) error {
	return e.removeUnchanged(ctx, v, e.File)
}
