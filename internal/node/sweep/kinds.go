//go:build linux

// Package sweep finds what has leaked on a node, and removes it.
//
// A pass lists the candidates of every kind, then asks the witnesses, then observes and judges each
// candidate. Garbage is observed and judged once more, against fresh witnesses, just before it is removed.
package sweep

import (
	"context"
	"errors"

	"github.com/swab-gc/swab/internal/report"
)

// kinds is every kind of leak, in the order of the report.
var kinds = []kind{
	sandboxKind,
	cgroupKind,
	ipamKind,
	cniCacheKind,
	netnsKind,
	podDirKind,
	podLogKind,
}

// kind is one kind of leak.
type kind struct {
	name string
	// frees names what each removal gives back one of, if that is not just the thing itself.
	frees string
	// risky removals are capped.
	risky bool
	// needsAllSandboxes is set if the kind reads "the runtime does not list it" as "it is gone".
	needsAllSandboxes bool
	// releasesOthers is set if a removal can turn other things into garbage.
	releasesOthers bool
	// list runs before the witnesses are asked, so that whatever is born later is not judged.
	// It may return both the candidates that it could see and an error.
	list func(context.Context, *pass) ([]candidate, error)
}

// candidate is one thing that may have leaked.
type candidate interface {
	name() string
	// observe reads the thing's current state. It reads nothing for one that the witnesses vouch for.
	observe(context.Context, *view) (evidence, error)
}

// evidence is a candidate's state, as plain values.
type evidence interface {
	// judge is a pure function. The pass fills in the finding's kind and name.
	judge(*witnesses) report.Finding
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

// foreign is a candidate whose name alone shows that it is someone else's.
type foreign struct {
	called  string
	verdict report.Finding
}

func (f foreign) name() string { return f.called }

func (f foreign) observe(context.Context, *view) (evidence, error) { return f, nil }

func (f foreign) judge(*witnesses) report.Finding { return f.verdict }

func (foreign) remove(context.Context, *view) error { return errors.ErrUnsupported }
