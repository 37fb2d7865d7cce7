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
	return listEntries(p.cni().FlannelDirs, nil, func(dir *string, name string) candidate {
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
	gone bool
	file host.Entry
	// cached is what libcni remembers of the same ADD, if anything.
	cached *cni.CacheEntry
	// reserved is set while host-local has an address for the sandbox.
	reserved bool
}

func (f flannelFile) observe(_ context.Context, v *view) (evidence, error) {
	e := flannelEvidence{entryName: f.entryName}
	if v.runtimeHas(f.base) {
		return e, nil
	}
	content, file, err := host.ReadSmall(f.path(), cni.MaxCacheEntrySize)
	if e.file, e.gone = file, errors.Is(err, fs.ErrNotExist); err != nil {
		return e, ignore(err, fs.ErrNotExist)
	}
	if delegate, err := cni.ParseConfig(content); err == nil {
		e.cached = v.pass.cachedADD(delegate.Name, cni.Reservation{ContainerID: f.base})
	}
	holders, err := v.addressHolders()
	e.reserved = holders[f.base]
	return e, err
}

// readAddressHolders gives the containers for which host-local has an address.
func (p *pass) readAddressHolders() (map[string]bool, error) {
	reservations, err := p.readReservations()
	holders := map[string]bool{}
	for _, r := range reservations {
		holders[r.(reservation).file.ContainerID] = true
	}
	return holders, err
}

func (e flannelEvidence) judge(o *owners) report.Finding {
	f := finding(report.Garbage, reasonSandboxGone, "Flannel keeps it in %s for a sandbox that the runtime does not know", *e.dir)
	podUID := ""
	switch {
	case e.gone:
		return uncounted
	case o.runtimeHas(e.base):
		return healthy
	case e.file.Type != 0 || e.cached != nil && !e.cached.ByKubernetes():
		return finding(report.Keep, reasonNotKubernetes, "it is in %s, but is not Flannel's file for a sandbox", *e.dir)
	case e.reserved:
		return finding(report.Keep, reasonInUse, "%s, but an address is still reserved for that, and Flannel's DEL needs the file to free it", f.Message)
	case e.cached != nil:
		podUID = e.cached.PodUID()
	}
	f.Bytes, f.Owner = e.file.Bytes, *e.dir
	return o.exempt(f, podUID, e.file.Changed)
}

func (e flannelEvidence) remove(ctx context.Context, v *view) error {
	return e.removeUnchanged(ctx, v, e.file)
}
