package object

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// KeepKey is the label or annotation that, set to "true", exempts a pod or a node from what swab starts by itself.
	KeepKey = "swab.dev/keep"
	// DrainTaintKey is the taint with which a drain keeps DaemonSet pods from coming back.
	DrainTaintKey = "swab.dev/draining"
)

// Labeled is an API object or a sandbox.
type Labeled interface {
	GetLabels() map[string]string
	GetAnnotations() map[string]string
}

// OptedOut reports whether KeepKey is set.
func OptedOut(o Labeled) bool {
	return o.GetLabels()[KeepKey] == "true" || o.GetAnnotations()[KeepKey] == "true"
}

// HasDrainTaint reports whether a drain has tainted the node.
func HasDrainTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == DrainTaintKey })
}
