package owners

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/report"
)

// These are the rules for emptying a deleted namespace on an API server that has no controllers.

// Why something in a deleted namespace is changed.
const (
	NamespaceDeleted report.Reason = "NamespaceDeleted"
	NoKubelet        report.Reason = "NoKubelet"
	ClaimUnused      report.Reason = "ClaimUnused"
	NamespaceEmpty   report.Reason = "NamespaceEmpty"
)

// ClaimProtection is the finalizer that keeps a PersistentVolumeClaim while a pod may use it.
const ClaimProtection = "kubernetes.io/pvc-protection"

// kubeletSilence is how long a node's lease must have lapsed for the node to count as having no kubelet.
const kubeletSilence = 5 * time.Minute

var pods, claims = corev1.Resource("pods"), corev1.Resource("persistentvolumeclaims")

// IsPod reports whether the object is a pod.
func (o *Object) IsPod() bool { return o.Type.GroupResource() == pods }

// Empties reports whether objects of a type are deleted with their namespace. events.k8s.io only shows the core Events again.
func (i Ignored) Empties(t *Type) bool {
	return t.Namespaced && t.Can("list", "delete") && !i.Has(t.GroupResource()) && t.Group != "events.k8s.io"
}

// NoPods reports whether a namespace is proven to hold no pod. complete says that every type was listed.
func NoPods(contents []*Object, complete bool, ignored Ignored) bool {
	return complete && !ignored.Has(pods) && !slices.ContainsFunc(contents, (*Object).IsPod)
}

// ContentReason says what is next for an object in a deleted namespace, and is empty if nothing is: finalizers
// of other controllers are left to them. NoKubelet still needs AwaitsKubelet and then Kubelet.Gone to be true.
func ContentReason(o *Object, noPods bool) report.Reason {
	switch {
	case !o.Terminating():
		return NamespaceDeleted
	case o.IsPod():
		return NoKubelet
	case o.Type.GroupResource() == claims && noPods && slices.Contains(o.Finalizers, ClaimProtection):
		return ClaimUnused
	}
	return ""
}

// AwaitsKubelet reports whether a deleted pod stays until its kubelet says that it has stopped.
func AwaitsKubelet(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds != 0 && pod.Spec.NodeName != ""
}

// Kubelet is what the API server says of a node's kubelet.
type Kubelet struct {
	// Imaginary is set if there is neither a Lease nor a Node, and no kubelet has started the pod, as when a test has made up the name.
	Imaginary bool
	// Renewed is nil if the node has no Lease that was ever renewed. SilentSince is when that was first seen.
	Renewed     *metav1.MicroTime
	SilentSince time.Time
}

// Gone reports whether the node has no kubelet. A Lease may be missing only for a moment, or because its Node was deleted.
func (k Kubelet) Gone(now time.Time) bool {
	if k.Renewed != nil {
		return now.Sub(k.Renewed.Time) >= kubeletSilence
	}
	return k.Imaginary || now.Sub(k.SilentSince) >= kubeletSilence
}

// AwaitsEmptying reports whether a live namespace is still the deleted one, and has not been released.
func AwaitsEmptying(live *corev1.Namespace, deleted *Object) bool {
	return live.UID == deleted.UID && slices.Contains(live.Spec.Finalizers, corev1.FinalizerKubernetes)
}
