package kube

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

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
