//go:build linux && soak

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *counter) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[name]++
}

func (c *counter) copy() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

func (c *counter) kinds() int { return len(c.copy()) }

func (c *counter) sum() (sum int) {
	for _, count := range c.copy() {
		sum += count
	}
	return sum
}

func (c *counter) String() string {
	var parts []string
	for name, count := range c.copy() {
		parts = append(parts, fmt.Sprintf("%s %d", name, count))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}
