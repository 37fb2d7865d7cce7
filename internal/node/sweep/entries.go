//go:build linux

package sweep

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/swab-gc/swab/internal/node/host"
)

// listEntries makes candidates of the entries of directories. A nil candidate is left out.
func listEntries(dirs []string, dirsErr error, candidateFor func(dir *string, name string) candidate) ([]candidate, error) {
	var candidates []candidate
	errs := []error{dirsErr}
	for _, dir := range dirs {
		names, err := host.ReadNames(dir)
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
	dir  *string
	base string
}

func (e entryName) name() string { return e.base }

func (e entryName) path() string { return *e.dir + "/" + e.base }

// removeUnchanged removes a file or link, unless another has taken its place since it was observed.
func (e entryName) removeUnchanged(ctx context.Context, v *view, observed host.Entry) error {
	err := v.pass.remover.Remove(ctx, host.Tree{Dir: *e.dir, Name: e.base, Expected: func(_ []string, now host.Entry) bool { return now == observed }})
	if errors.Is(err, host.ErrUnexpected) {
		return fs.ErrNotExist
	}
	return err
}
