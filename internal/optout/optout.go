// Package optout reads the mark that exempts a pod or a node from what swab starts by itself.
package optout

// Key is the label or annotation that, set to "true", opts out.
const Key = "swab.dev/keep"

// Object is an API object or a sandbox.
type Object interface {
	GetLabels() map[string]string
	GetAnnotations() map[string]string
}

// Marked reports whether the object has opted out.
func Marked(object Object) bool {
	return object.GetLabels()[Key] == "true" || object.GetAnnotations()[Key] == "true"
}
