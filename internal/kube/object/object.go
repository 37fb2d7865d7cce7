// Package object answers questions about API objects that have already been read. It imports no client, so rules may use it.
package object

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Finished reports whether a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// NodeReady reports whether a node's kubelet has said that it is.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// PodReady reports whether a pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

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

// Absent reports whether a live read's error proves that there is no object of this name.
// A 404 from a proxy, or for the route, proves nothing.
func Absent(err error, name string) bool {
	reply, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := reply.Status().Details
	return details != nil && details.Name == name
}

// HasOutOfServiceTaint reports whether someone has said that the node's machine is off.
func HasOutOfServiceTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}
