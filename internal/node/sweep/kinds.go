// Package sweep finds what has leaked on a node, and removes it. It imports no client.
//
// A pass lists the candidates of every kind, then asks the API server and the runtime for their owners, then observes
// and judges each candidate. Garbage is observed and judged once more, against a new answer, just before it is removed.
package sweep

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

// kinds is every kind of leak, in the order of the report.
var kinds = []kind{
	sandboxKind,
	cgroupKind,
	hostPortKind,
	ipamKind,
	cniCacheKind,
	netnsKind,
	podDirKind,
	podLogKind,
	shimKind,
	mountKind,
}

// kind is one kind of leak.
type kind struct {
	name string
	// frees names what each removal gives back one of, if that is not just the thing itself.
	frees string
	// optIn is set for a kind that a release added. An upgrade must not start to remove it, so --remove or --only has to name it.
	optIn bool
	// reportOnly is set for a kind that is never removed.
	reportOnly bool
	// risky removals are capped.
	risky bool
	// needsAllSandboxes is set if the kind reads "the runtime does not list it" as "it is gone".
	needsAllSandboxes bool
	// releasesOthers is set if a removal can turn other things into garbage.
	releasesOthers bool
	// list runs before the owners are read, so that whatever is born later is not judged.
	// It may return both the candidates that it could see and an error.
	list func(context.Context, *pass) ([]candidate, error)
}

// candidate is one thing that may have leaked.
type candidate interface {
	name() string
	// observe reads the thing's current state. It reads nothing for one whose owner is alive.
	observe(context.Context, *view) (evidence, error)
}

// evidence is a candidate's state, as plain values. What judge reads is exported, and so goes into the bundle of a bug report.
type evidence interface {
	// judge is a pure function. The pass fills in the finding's kind and name.
	judge(*owners) report.Finding
	// remove is called only right after judge has found garbage. fs.ErrNotExist says that the thing went by itself.
	remove(context.Context, *view) error
}

// Kinds names the kinds of leak.
func Kinds() []string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.name
	}
	return names
}

// foreign is a candidate whose finding needs no look at it, such as one whose name shows that it is someone else's.
type foreign struct {
	Base    string
	Finding report.Finding
}

func (f foreign) name() string { return f.Base }

func (f foreign) observe(context.Context, *view) (evidence, error) { return f, nil }

func (f foreign) judge(*owners) report.Finding { return f.Finding }

func (foreign) remove(context.Context, *view) error { return errors.ErrUnsupported }

// listEntries makes candidates of the entries of directories. A nil candidate is left out.
func (p *pass) listEntries(dirs []string, dirsErr error, candidateFor func(dir *string, name string) candidate) ([]candidate, error) {
	var candidates []candidate
	errs := []error{dirsErr}
	for _, dir := range dirs {
		names, err := p.kernel.ReadNames(dir)
		errs = append(errs, err)
		candidates = slices.Grow(candidates, len(names))
		for _, name := range names {
			if c := candidateFor(&dir, name); c != nil {
				candidates = append(candidates, c)
			}
		}
	}
	return candidates, errors.Join(errs...)
}

// entryName is an entry of a directory. The directory is shared, because there can be very many.
type entryName struct {
	Dir  *string
	Base string
}

func (e entryName) name() string { return e.Base }

func (e entryName) path() string { return *e.Dir + "/" + e.Base }

// removeUnchanged removes a file or link, unless another has taken its place since it was observed.
func (e entryName) removeUnchanged(ctx context.Context, v *view, observed host.Entry) error {
	err := v.pass.kernel.removeTree(ctx, host.Tree{Dir: *e.Dir, Name: e.Base, Expected: func(_ []string, now host.Entry) bool { return now == observed }})
	if errors.Is(err, host.ErrUnexpected) {
		return fs.ErrNotExist
	}
	return err
}
