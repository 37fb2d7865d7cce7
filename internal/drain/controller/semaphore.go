package controller

import "slices"

// semaphore bounds how many nodes have pods leaving. Permits go in the order of asking, so that nodes which keep
// retrying starve nobody. Only the controller's loop uses it, and that must not block, as x/sync's semaphore would.
type semaphore struct {
	size int
	// line has the nodes that hold a permit, and then those that wait for one.
	line []string
}

// acquire puts the node in line, and reports whether it has a permit.
func (s *semaphore) acquire(node string) bool {
	if !slices.Contains(s.line, node) {
		s.line = append(s.line, node)
	}
	return s.holds(node)
}

func (s *semaphore) holds(node string) bool {
	return slices.Contains(s.holders(), node)
}

func (s *semaphore) holders() []string { return s.line[:min(s.size, len(s.line))] }

// release gives up the node's permit, or its place in line.
func (s *semaphore) release(node string) (wasInLine bool) {
	before := len(s.line)
	s.line = slices.DeleteFunc(s.line, func(other string) bool { return other == node })
	return len(s.line) < before
}
