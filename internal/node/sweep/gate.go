//go:build linux

package sweep

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/report"
)

// Gate has the last word on removals.
type Gate interface {
	// Open reports whether anything may be removed from the node. It is asked again before each removal.
	Open(*corev1.Node) bool
	// Confirmed reports whether this garbage may go in this pass.
	Confirmed(report.Finding) bool
}

// OpenGate lets all garbage be removed.
type OpenGate struct{}

// Open is always true.
func (OpenGate) Open(*corev1.Node) bool { return true }

// Confirmed is always true.
func (OpenGate) Confirmed(report.Finding) bool { return true }
