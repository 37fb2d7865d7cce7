package sweep

import (
	"context"
	"errors"
	"io/fs"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

func listFlannelFiles(p *pass) ([]candidate, error) {
	return p.listEntries(p.cni().FlannelDirs, nil, func(dir *string, name string) candidate {
		if !isRuntimeID(name) {
			return nil
		}
		return flannelFile{entryName{dir, name}}
	})
}

// flannelFile is named for a sandbox, and holds the configuration with which Flannel's DEL calls its delegate.
type flannelFile struct{ entryName }

func (flannelFile) optIn() {}

type flannelEvidence struct {
	entryName
	Gone bool
	File host.Entry
	// Cached is what libcni remembers of the same ADD, if anything.
	Cached *cni.CacheEntry
	// Reserved is set while host-local has an address for the sandbox.
	Reserved bool
}

func (f flannelFile) observe(_ context.Context, v *view) (evidence, error) {
	e := flannelEvidence{entryName: f.entryName}
	if v.runtimeHas(f.Base) {
		return e, nil
	}
	content, file, err := v.pass.kernel.ReadSmall(f.path(), cni.MaxCacheEntrySize)
	if e.File, e.Gone = file, errors.Is(err, fs.ErrNotExist); err != nil {
		return e, ignore(err, fs.ErrNotExist)
	}
	if delegate, err := cni.ParseConfig(content); err == nil {
		e.Cached = v.pass.cachedADD(delegate.Name, cni.Reservation{ContainerID: f.Base})
	}
	holders, err := v.addressHolders()
	e.Reserved = holders[f.Base]
	return e, err
}

// readAddressHolders gives the containers for which host-local has an address.
func (p *pass) readAddressHolders() (map[string]bool, error) {
	reservations, err := p.readReservations()
	holders := map[string]bool{}
	for _, r := range reservations {
		holders[r.(reservation).File.ContainerID] = true
	}
	return holders, err
}

func (e flannelEvidence) judge(o *owners) report.Finding {
	f := finding(report.Garbage, reasonSandboxGone, "Flannel keeps it in %s for a sandbox that the runtime does not know", *e.Dir)
	podUID := ""
	switch {
	case e.Gone:
		return uncounted
	case o.runtimeHas(e.Base):
		return healthy
	case e.File.Type != 0 || e.Cached != nil && !e.Cached.ByKubernetes():
		return finding(report.Keep, reasonNotKubernetes, "it is in %s, but is not Flannel's file for a sandbox", *e.Dir)
	case e.Reserved:
		return finding(report.Keep, reasonInUse, "%s, but an address is still reserved for that, and Flannel's DEL needs the file to free it", f.Message)
	case e.Cached != nil:
		podUID = e.Cached.PodUID()
	}
	f.Bytes, f.Owner = e.File.Bytes, *e.Dir
	return o.exempt(f, podUID, e.File.Changed)
}

func (e flannelEvidence) remove(ctx context.Context, v *view) error {
	return e.removeUnchanged(ctx, v, e.File)
}
