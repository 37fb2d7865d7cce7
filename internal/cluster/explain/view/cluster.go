package view

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Cluster is all that why, tree and scan, and the plan of fix, may ask of an API server. An empty namespace means all of them.
// Lists are consistent, and hold only a page at a time. The methods are called concurrently.
type Cluster interface {
	// Get gives an object's metadata, and nil only if the server says that there is no such object.
	Get(ctx context.Context, t *owners.Type, namespace, name string) (*metav1.ObjectMeta, error)
	List(ctx context.Context, t *owners.Type, namespace string, visit func(*metav1.ObjectMeta)) error
	// GetFull decodes an object's JSON. The error is ErrAbsent only if the server says that there is no such object.
	GetFull(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, into any) error
	// ListFull visits the objects that match a label selector, each as its API type or as a *runtime.Unknown with its JSON.
	ListFull(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string, visit func(runtime.Object)) error
	PodsOn(ctx context.Context, node string) ([]*corev1.Pod, error)
}

// ErrAbsent says that an object does not exist.
var ErrAbsent = errors.New("there is no such object")

// The resources that have rules of their own.
var (
	Pods        = corev1.Resource("pods")
	Nodes       = corev1.Resource("nodes")
	Namespaces  = corev1.Resource("namespaces")
	Claims      = corev1.Resource("persistentvolumeclaims")
	Volumes     = corev1.Resource("persistentvolumes")
	Definitions = owners.Definitions.GroupResource()
	Attachments = storagev1.Resource("volumeattachments")
	nodeReports = v1alpha1.GroupVersion.WithResource("nodereports")
)

// Read gives the full object, in version v1, where its metadata is not enough. It gives nil if that is absent or unseen.
func Read[T any](ctx context.Context, v *View, resource schema.GroupResource, namespace, name string) (object *T, absent bool) {
	object = new(T)
	if err := v.Cluster.GetFull(ctx, resource.WithVersion("v1"), namespace, name, object); !v.CheckRead(resource.String(), err) {
		return nil, errors.Is(err, ErrAbsent)
	}
	return object, false
}

// Each visits the full objects that match a label selector. If it fails, the resource is unseen.
func Each[T any](ctx context.Context, v *View, resource schema.GroupVersionResource, namespace, selector string, visit func(*T)) error {
	err := Try(ctx, v, resource, namespace, selector, visit)
	v.CheckRead(resource.GroupResource().String(), err)
	return err
}

// Try is Each for what the answer does not depend on. If it fails, nothing is unseen.
func Try[T any](ctx context.Context, v *View, resource schema.GroupVersionResource, namespace, selector string, visit func(*T)) error {
	var decodeErr error
	err := v.Cluster.ListFull(ctx, resource, namespace, selector, func(item runtime.Object) {
		object, typed := any(item).(*T)
		if raw, ok := item.(*runtime.Unknown); ok {
			object = new(T)
			decodeErr = cmp.Or(decodeErr, json.Unmarshal(raw.Raw, object))
		} else if !typed {
			decodeErr = fmt.Errorf("the list has a %T in place of a %T", item, object)
		}
		if decodeErr == nil {
			visit(object)
		}
	})
	return cmp.Or(err, decodeErr)
}

func (v *View) eachPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	return Each(ctx, v, Pods.WithVersion("v1"), namespace, "", func(pod *corev1.Pod) {
		delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
		visit(pod)
	})
}

// maxPodGets is how many pods of a namespace are read one by one before a list is cheaper.
const maxPodGets = 25

// Pod gives at least a pod's node, phase and grace periods. It gives nil if the pod is absent or unseen.
func (v *View) Pod(ctx context.Context, o *owners.Object) (pod *corev1.Pod, absent bool) {
	if v.podReads[o.Namespace]++; v.podReads[o.Namespace] == maxPodGets {
		_ = v.eachPod(ctx, o.Namespace, func(pod *corev1.Pod) {
			v.listedPods[pod.UID] = &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{DeletionGracePeriodSeconds: pod.DeletionGracePeriodSeconds},
				Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds},
				Status:     corev1.PodStatus{Phase: pod.Status.Phase},
			}
		})
	}
	if pod := v.listedPods[o.UID]; pod != nil {
		return pod, false
	}
	if pod, absent = Read[corev1.Pod](ctx, v, Pods, o.Namespace, o.Name); pod != nil && pod.UID != o.UID {
		return nil, true
	}
	return pod, absent
}

// UsersOf gives the pods that keep a claim from going, as a finished one still does. It is nil if pods cannot be read.
func (v *View) UsersOf(ctx context.Context, claim *owners.Object) []*owners.Object {
	if _, done := v.claimUsers[claim.Namespace]; !done {
		v.claimUsers[claim.Namespace] = v.readClaimUsers(ctx, claim.Namespace)
	}
	if users := v.claimUsers[claim.Namespace]; users != nil {
		return append([]*owners.Object{}, users[claim.Name]...)
	}
	return nil
}

func (v *View) readClaimUsers(ctx context.Context, namespace string) map[string][]*owners.Object {
	users, pods := map[string][]*owners.Object{}, v.Type(Pods)
	err := v.eachPod(ctx, namespace, func(pod *corev1.Pod) {
		for _, volume := range pod.Spec.Volumes {
			claim, shutDown := "", pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
			if volume.PersistentVolumeClaim != nil {
				claim = volume.PersistentVolumeClaim.ClaimName
			} else if volume.Ephemeral != nil && !shutDown {
				claim = pod.Name + "-" + volume.Name
			}
			if claim != "" && pod.Spec.NodeName != "" {
				users[claim] = append(users[claim], v.put(pods, &pod.ObjectMeta))
			}
		}
	})
	if err != nil {
		return nil
	}
	return users
}

// NodeReports gives the agents' reports, and none if their CRD is not installed. After an error it may still give some.
func (v *View) NodeReports(ctx context.Context) (all []v1alpha1.NodeReport, err error) {
	if v.Type(nodeReports.GroupResource()) != nil {
		err = Each(ctx, v, nodeReports, "", "", func(r *v1alpha1.NodeReport) { all = append(all, *r) })
	}
	return all, err
}

// NodeReport gives one node's report, which is empty if it has none.
func (v *View) NodeReport(ctx context.Context, node string) (r v1alpha1.NodeReport) {
	if v.Type(nodeReports.GroupResource()) != nil {
		v.CheckRead(nodeReports.GroupResource().String(), v.Cluster.GetFull(ctx, nodeReports, "", node, &r))
	}
	return r
}
