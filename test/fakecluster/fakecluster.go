// Package fakecluster is an in-memory view.Cluster, for the table tests of why, tree and scan.
package fakecluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Now is the time in every view.
var Now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// ErrForbidden is the error for a user who lacks a right.
var ErrForbidden error = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no access"))

var served = slices.Concat(
	typesOf("v1", true, "ConfigMap", "PersistentVolumeClaim", "Pod", "Secret", "Service"),
	typesOf("v1", false, "Namespace", "Node", "PersistentVolume"),
	typesOf("admissionregistration.k8s.io/v1", false, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
	typesOf("apiextensions.k8s.io/v1", false, "CustomResourceDefinition"),
	typesOf("apiregistration.k8s.io/v1", false, "APIService"),
	typesOf("apps/v1", true, "DaemonSet", "Deployment", "StatefulSet"),
	typesOf("coordination.k8s.io/v1", true, "Lease"),
	typesOf("discovery.k8s.io/v1", true, "EndpointSlice"),
	typesOf("example.com/v1", true, "Widget"),
	typesOf("policy/v1", true, "PodDisruptionBudget"),
	typesOf("project.openshift.io/v1", false, "Project"),
	typesOf("storage.k8s.io/v1", false, "VolumeAttachment"),
	unwatchable(typesOf("example.com/v1", true, "Snapshot")),
	typesOf("swab.dev/v1alpha1", false, "NodeReport"),
)

func typesOf(apiVersion string, namespaced bool, kinds ...string) (all []*owners.Type) {
	for _, kind := range kinds {
		api := schema.FromAPIVersionAndKind(apiVersion, kind).GroupVersion()
		resource, _ := meta.UnsafeGuessKindToResource(api.WithKind(kind))
		all = append(all, &owners.Type{
			GroupVersionResource: resource, Kind: kind, Namespaced: namespaced,
			Versions: []string{api.Version}, Verbs: []string{"delete", "get", "list", "watch"},
		})
	}
	return all
}

func unwatchable(types []*owners.Type) []*owners.Type {
	types[0].Verbs = []string{"delete", "get", "list"}
	return types
}

// Object is an API object. Its methods give changed copies.
type Object struct {
	Type *owners.Type
	Meta metav1.ObjectMeta
	body string
}

// New makes a day-old object from a name or namespace/name. Its UID is its name after "uid-".
func New(kind, key string) Object {
	o := Object{Type: served[slices.IndexFunc(served, func(t *owners.Type) bool { return t.Kind == kind })]}
	if o.Meta.Name = key; o.Type.Namespaced {
		o.Meta.Namespace, o.Meta.Name, _ = strings.Cut(key, "/")
	}
	return o.UID(types.UID("uid-" + o.Meta.Name)).Created(24 * time.Hour)
}

// Many makes objects whose names end in a number.
func Many(count int, like Object) (all []Object) {
	for i := range count {
		o := like
		o.Meta.Name = fmt.Sprintf("%s-%02d", like.Meta.Name, i)
		all = append(all, o.UID(types.UID("uid-"+o.Meta.Name)))
	}
	return all
}

// UID replaces the UID.
func (o Object) UID(uid types.UID) Object {
	o.Meta.UID = uid
	return o
}

// With sets all but the metadata, from YAML such as "spec: {nodeName: n1}".
func (o Object) With(body string) Object {
	o.body = body
	return o
}

// Label adds a label.
func (o Object) Label(key, value string) Object {
	o.Meta.Labels = labels.Merge(o.Meta.Labels, labels.Set{key: value})
	return o
}

// Annotation adds an annotation.
func (o Object) Annotation(key, value string) Object {
	o.Meta.Annotations = labels.Merge(o.Meta.Annotations, labels.Set{key: value})
	return o
}

// Created sets the age.
func (o Object) Created(ago time.Duration) Object {
	o.Meta.CreationTimestamp = metav1.NewTime(Now.Add(-ago))
	return o
}

// Finalizers replaces the finalizers.
func (o Object) Finalizers(finalizers ...string) Object {
	o.Meta.Finalizers = finalizers
	return o
}

// Deleted makes the object terminating since an hour ago.
func (o Object) Deleted(finalizers ...string) Object {
	return o.DeletedAt(Now.Add(-time.Hour), 30).Finalizers(finalizers...)
}

// DeletedAt sets the deletion timestamp and the grace period.
func (o Object) DeletedAt(at time.Time, graceSeconds int64) Object {
	o.Meta.DeletionTimestamp, o.Meta.DeletionGracePeriodSeconds = &metav1.Time{Time: at}, &graceSeconds
	return o
}

// OwnedBy adds references that block the owners' deletion.
func (o Object) OwnedBy(all ...Object) Object {
	for _, owner := range all {
		o = o.Reference(metav1.OwnerReference{
			APIVersion: owner.Type.GroupVersion().String(), Kind: owner.Type.Kind, Name: owner.Meta.Name, UID: owner.Meta.UID, BlockOwnerDeletion: new(true),
		})
	}
	return o
}

// Reference adds an owner reference.
func (o Object) Reference(ref metav1.OwnerReference) Object {
	o.Meta.OwnerReferences = append(slices.Clone(o.Meta.OwnerReferences), ref)
	return o
}

// ManagedBy names the field manager of the finalizers and owner references that the object has so far.
func (o Object) ManagedBy(manager string) Object {
	fields := map[string]map[string]struct{}{"f:finalizers": {}, "f:ownerReferences": {}}
	for _, finalizer := range o.Meta.Finalizers {
		fields["f:finalizers"][fmt.Sprintf("v:%q", finalizer)] = struct{}{}
	}
	for _, ref := range o.Meta.OwnerReferences {
		fields["f:ownerReferences"][fmt.Sprintf(`k:{"uid":%q}`, ref.UID)] = struct{}{}
	}
	entry := metav1.ManagedFieldsEntry{Manager: manager}
	must(json.Unmarshal(fmt.Appendf(nil, `{"fieldsV1": {"f:metadata": %s}}`, encode(fields)), &entry))
	o.Meta.ManagedFields = []metav1.ManagedFieldsEntry{entry}
	return o
}

// InGraph gives the object as the graph would hold it.
func (o Object) InGraph() *owners.Object { return owners.ObjectOf(o.Type, &o.Meta) }

// JSON gives the object without its kind, as a list of a built-in type does.
func (o Object) JSON() []byte {
	encoded, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: %s, %s}", encode(o.Meta), o.body))
	must(err)
	return encoded
}

func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	must(err)
	return encoded
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Cluster serves objects and errors.
type Cluster struct {
	Objects []Object
	// JustGone are in lists, and have gone by the time that they are read again.
	JustGone []Object
	// Errors is by resource, such as "pods" or "deployments.apps". "get pods" fails only the reads of one
	// pod, "list pods" only the lists, and "full pods" only what asks for more than metadata.
	Errors map[string]error
	// FailedAPIs are those whose discovery failed.
	FailedAPIs map[schema.GroupVersion]error
}

// View gives a view that has read nothing yet.
func (c Cluster) View() *view.View {
	v := view.New(c, owners.NewCatalog(served, c.FailedAPIs), view.Shell{})
	v.Now = Now
	return v
}

// find gives no objects with an error. The name is empty for a list.
func (c Cluster) find(resource schema.GroupVersionResource, namespace, name string, full bool) (found []Object, err error) {
	verb, objects, key := "get ", c.Objects, resource.GroupResource().String()
	if name == "" {
		verb, objects = "list ", slices.Concat(c.Objects, c.JustGone)
	}
	if err = cmp.Or(c.Errors[key], c.Errors[verb+key]); err == nil && full {
		err = c.Errors["full "+key]
	}
	for _, o := range objects {
		inScope := namespace == "" || !o.Type.Namespaced || o.Meta.Namespace == namespace
		if err == nil && o.Type.GroupVersionResource == resource && inScope && (name == "" || o.Meta.Name == name) {
			found = append(found, o)
		}
	}
	return found, err
}

// Get implements view.Cluster.
func (c Cluster) Get(_ context.Context, t *owners.Type, namespace, name string) (*metav1.ObjectMeta, error) {
	found, err := c.find(t.GroupVersionResource, namespace, name, false)
	if len(found) == 0 && err == nil && t.GroupResource() == view.Namespaces && name != GoneNamespace && c.uses(name) {
		found = []Object{New("Namespace", name)}
	}
	if len(found) == 0 {
		return nil, err
	}
	return &found[0].Meta, nil
}

// GoneNamespace does not exist. Any other that has an object can be read by name, whether or not a test has made it.
const GoneNamespace = "gone"

func (c Cluster) uses(namespace string) bool {
	return slices.ContainsFunc(slices.Concat(c.Objects, c.JustGone), func(o Object) bool { return o.Meta.Namespace == namespace })
}

// List implements view.Cluster.
func (c Cluster) List(_ context.Context, t *owners.Type, namespace string, visit func(*metav1.ObjectMeta)) error {
	found, err := c.find(t.GroupVersionResource, namespace, "", false)
	for _, o := range found {
		visit(&o.Meta)
	}
	return err
}

// GetFull implements view.Cluster.
func (c Cluster) GetFull(_ context.Context, resource schema.GroupVersionResource, namespace, name string, into any) error {
	found, err := c.find(resource, namespace, name, true)
	if len(found) == 0 {
		return cmp.Or(err, view.ErrAbsent)
	}
	return json.Unmarshal(found[0].JSON(), into)
}

// ListFull implements view.Cluster.
func (c Cluster) ListFull(_ context.Context, resource schema.GroupVersionResource, namespace, selector string, visit func(runtime.Object)) error {
	parsed, err := labels.Parse(selector)
	must(err)
	found, err := c.find(resource, namespace, "", true)
	for _, o := range found {
		if parsed.Matches(labels.Set(o.Meta.Labels)) {
			visit(&runtime.Unknown{Raw: o.JSON()})
		}
	}
	return err
}

// PodsOn implements view.Cluster.
func (c Cluster) PodsOn(_ context.Context, node string) (pods []*corev1.Pod, err error) {
	found, err := c.find(view.Pods.WithVersion("v1"), "", "", true)
	for _, o := range found {
		pod := &corev1.Pod{}
		if must(json.Unmarshal(o.JSON(), pod)); pod.Spec.NodeName == node {
			pods = append(pods, pod)
		}
	}
	return pods, err
}
