package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/report"
)

// AllKinds stands in --remove for every kind that can be removed.
const AllKinds = "all"

// Removable says which garbage a sweep may remove. The zero value leaves out all that is opt-in.
type Removable struct {
	// named is what --remove names. If that is nothing, only is what --only names.
	named, only []string
}

// RemovableKinds names the kinds that --remove takes.
func RemovableKinds() (names []string) {
	for _, k := range kinds {
		if !k.reportOnly {
			names = append(names, k.name)
		}
	}
	return names
}

// DefaultRemovals names the kinds that are removed without --remove and --only.
func DefaultRemovals() (names []string) {
	for _, k := range kinds {
		if (Removable{}).allows(k, nil) {
			names = append(names, k.name)
		}
	}
	return names
}

// NewRemovable takes the values of --remove and --only. The second counts only without the first, so a
// person who adds --only to a command in the agent's pod does not widen the agent's SWAB_REMOVE.
func NewRemovable(remove, only []string) (Removable, error) {
	r := Removable{only: only}
	for _, name := range remove {
		switch name = strings.TrimSpace(name); {
		case name == AllKinds:
			r.named = append(r.named, RemovableKinds()...)
		case slices.Contains(RemovableKinds(), name):
			r.named = append(r.named, name)
		case slices.Contains(Kinds(), name):
			return Removable{}, fmt.Errorf("--remove cannot take %q: swab only reports that kind, and never removes it", name)
		default:
			return Removable{}, fmt.Errorf("unknown kind %q in --remove; it takes %s, or %s", name, strings.Join(RemovableKinds(), ", "), AllKinds)
		}
	}
	return r, nil
}

// optInCandidate is a sort of thing that an older release did not remove, although it removed the kind. A setting
// from before an upgrade can name that kind in --only, so it takes --remove to opt in.
type optInCandidate interface{ optIn() }

func (r Removable) allows(k kind, c candidate) bool {
	_, needsRemove := c.(optInCandidate)
	switch {
	case k.reportOnly:
		return false
	case len(r.named) > 0:
		return slices.Contains(r.named, k.name)
	default:
		return !needsRemove && (!k.optIn || slices.Contains(r.only, k.name))
	}
}

// excluded counts the garbage that it would take --remove to remove.
func (r *results) excluded(removable Removable) (count int) {
	for i := range r.where(func(f report.Finding) bool { return f.Verdict == report.Garbage }) {
		if !r.kind.reportOnly && !removable.allows(r.kind, r.candidates[i]) {
			count++
		}
	}
	return count
}
