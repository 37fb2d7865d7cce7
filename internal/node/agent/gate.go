//go:build linux

package agent

import (
	"hash/maphash"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/report"
)

// gate lets a pass remove only what the pass before it also found to be garbage. A step of the clock can make
// a young thing look old, but cannot make it last from one pass to the next.
type gate struct {
	flag Mode
	seed maphash.Seed
	// suspects is the sorted hashes of the last pass's garbage, which can number hundreds of thousands.
	suspects []uint64
	// node is the one that the pass saw last.
	node atomic.Pointer[corev1.Node]
}

func (g *gate) Open(node *corev1.Node) bool {
	g.node.Store(node)
	mode, _ := modeOn(node, g.flag)
	return mode == Remove
}

func (g *gate) Confirmed(f report.Finding) bool {
	_, found := slices.BinarySearch(g.suspects, g.identity(f))
	return found
}

// remember replaces the suspects, so a pass that could not see leaves none.
func (g *gate) remember(r report.Report) {
	g.suspects = nil
	for f := range r.All() {
		if f.Verdict == report.Garbage && f.Remains() {
			g.suspects = append(g.suspects, g.identity(f))
		}
	}
	slices.Sort(g.suspects)
}

// identity includes the message, which tells one owner of an address from the next.
func (g *gate) identity(f report.Finding) uint64 {
	return maphash.Comparable(g.seed, [3]string{f.Kind, f.Name, f.Message})
}
