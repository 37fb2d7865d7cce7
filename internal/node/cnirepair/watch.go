//go:build linux

package cnirepair

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node"
)

// podWatch follows this node's pods only.
type podWatch struct {
	store   cache.Store
	changed chan struct{}
}

func watchPods(ctx context.Context, api *node.Node) podWatch {
	w := podWatch{changed: make(chan struct{}, 1)}
	signal := func(any) {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
	var informer cache.Controller
	w.store, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(api.Core().RESTClient(), "pods", metav1.NamespaceAll, fields.OneTermEqualSelector("spec.nodeName", api.Name)),
		ObjectType:    &corev1.Pod{},
		Transform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				return essentials(pod), nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(before, after any) {
			was := *before.(*corev1.Pod)
			if was.ResourceVersion = after.(*corev1.Pod).ResourceVersion; !equality.Semantic.DeepEqual(&was, after) {
				signal(after)
			}
		}},
	})
	go informer.RunWithContext(ctx)
	return w
}

func (w podWatch) list() []corev1.Pod {
	var pods []corev1.Pod
	for _, object := range w.store.List() {
		pods = append(pods, *object.(*corev1.Pod))
	}
	return pods
}

// essentials keeps what the judge reads, and the addresses, whose change is the sign of a new sandbox.
func essentials(pod *corev1.Pod) *corev1.Pod {
	kept := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: pod.Labels, Annotations: maps.Clone(pod.Annotations), OwnerReferences: pod.OwnerReferences,
		},
		Spec:   corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
	maps.DeleteFunc(kept.Annotations, func(key, _ string) bool {
		return !slices.Contains([]string{calicoAddress, calicoSandbox, corev1.MirrorPodAnnotationKey, object.KeepKey}, key)
	})
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			kept.Status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
		}
	}
	return kept
}
