//go:build linux && soak

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
}

func (t *tally) copy() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

func (t *tally) kinds() int { return len(t.copy()) }

func (t *tally) sum() (sum int) {
	for _, count := range t.copy() {
		sum += count
	}
	return sum
}

func (t *tally) String() string {
	var parts []string
	for name, count := range t.copy() {
		parts = append(parts, fmt.Sprintf("%s %d", name, count))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}
