package apiclient

// This file implements fix.Writer.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
)

// maxGets is how many objects are read one by one before a list is cheaper.
const maxGets = 25

// Manifests implements fix.Writer.
func (c Cluster) Manifests(ctx context.Context, t *owners.Type, namespace string, names []string, visit func(json.RawMessage)) error {
	if len(names) > maxGets {
		_, err := c.source(t.GroupVersionResource, namespace, "", false).Each(ctx, func(o runtime.Object) { visit(o.(*runtime.Unknown).Raw) })
		return err
	}
	for _, name := range names {
		var manifest json.RawMessage
		if err := c.GetFull(ctx, t.GroupVersionResource, namespace, name, &manifest); err == nil {
			visit(manifest)
		} else if !errors.Is(err, view.ErrAbsent) {
			return err
		}
	}
	return nil
}

const fieldManager = "swab"

// Write implements fix.Writer.
func (c Cluster) Write(ctx context.Context, change *why.Change) error {
	o := change.Object
	resource := c.clients.Metadata.Resource(o.Type.GroupVersionResource).Namespace(o.Namespace)
	patch := func(format types.PatchType, content any) error {
		body, err := json.Marshal(content)
		if err == nil {
			_, err = resource.Patch(ctx, o.Name, format, body, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	}
	options := metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	switch change.Verb {
	case why.Patch, why.Start:
		// The server takes a resourceVersion in the patched object as a precondition.
		return patch(types.JSONPatchType, slices.Concat([]why.Operation{
			{Op: "test", Path: "/metadata/uid", Value: o.UID}, {Op: "replace", Path: "/metadata/resourceVersion", Value: o.ResourceVersion},
		}, change.Patch))
	case why.Touch:
		return patch(types.MergePatchType, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			UID: o.UID, ResourceVersion: o.ResourceVersion, Annotations: map[string]string{why.TouchedKey: fmt.Sprint(time.Now().UnixNano())},
		}})
	case why.ForceDelete:
		// With no policy, a pod that is being deleted in the foreground, or without its dependents, stays so.
		options.GracePeriodSeconds, options.PropagationPolicy = new(int64(0)), nil
		return resource.Delete(ctx, o.Name, options)
	case why.Delete:
		return resource.Delete(ctx, o.Name, options)
	case why.Finalize:
		return c.finalize(ctx, o, corev1.FinalizerName(change.Consent.Name))
	}
	return fmt.Errorf("swab has no write %q", change.Verb)
}

func (c Cluster) finalize(ctx context.Context, o *owners.Object, finalizer corev1.FinalizerName) error {
	namespaces := c.clients.CoreV1().Namespaces()
	namespace, err := namespaces.Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	namespace.UID, namespace.ResourceVersion = o.UID, o.ResourceVersion
	namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == finalizer })
	_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}

// Record implements fix.Writer. A namespace that is being deleted takes no Event, so then it is about the namespace.
func (c Cluster) Record(ctx context.Context, about *owners.Object, message string) error {
	record := func(about corev1.ObjectReference) error {
		return kube.Recorder{Client: c.clients.CoreV1(), Part: "fix"}.Record(ctx, about, corev1.EventTypeNormal, "Fixed", message)
	}
	err := record(corev1.ObjectReference{APIVersion: about.Type.GroupVersion().String(), Kind: about.Type.Kind, Namespace: about.Namespace, Name: about.Name, UID: about.UID})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) && about.Namespace != "" {
		return record(corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: about.Namespace})
	}
	return err
}
