package drain

import (
	"cmp"
	"strconv"
)

// tier orders the pods of priority 0.
type tier int

const (
	// others are the pods that OnlyAnnotated leaves to someone else.
	others tier = iota - 1
	ordinary
	critical
)

// wave is a set of pods that go together.
type wave struct {
	priority int64
	tier     tier
}

// compare is negative if w goes first.
func (w wave) compare(other wave) int {
	return cmp.Or(cmp.Compare(other.priority, w.priority), cmp.Compare(w.tier, other.tier))
}

func (w wave) String() string {
	switch w.tier {
	case others:
		return "unannotated"
	case critical:
		return "critical"
	default:
		return strconv.FormatInt(w.priority, 10)
	}
}
