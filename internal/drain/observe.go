package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"
)

const callTimeout = 30 * time.Second

// source is a set of objects that can be listed and watched.
type source[T metav1.Object] struct {
	page     pager.ListPageFunc
	watch    func(context.Context, metav1.ListOptions) (watch.Interface, error)
	options  metav1.ListOptions
	pageSize int64
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func sourceOf[T metav1.Object, L runtime.Object](d *Drainer, client listWatcher[L], selector fields.Selector) source[T] {
	page := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return client.List(ctx, options)
	}
	return source[T]{page, client.Watch, metav1.ListOptions{FieldSelector: selector.String()}, d.options.ChunkSize}
}

// list is a consistent read. It gives the version from which to watch.
func (s source[T]) list(ctx context.Context) (objects []T, version string, err error) {
	pages := pager.New(s.page)
	pages.PageSize = s.pageSize
	list, _, err := pages.List(ctx, s.options)
	if err != nil {
		return nil, "", err
	}
	itemsErr := meta.EachListItem(list, func(object runtime.Object) error {
		objects = append(objects, object.(T))
		return nil
	})
	version, err = meta.NewAccessor().ResourceVersion(list)
	return objects, version, errors.Join(err, itemsErr)
}

func (d *Drainer) podsOn(node string) source[*corev1.Pod] {
	return sourceOf[*corev1.Pod](d, d.client.CoreV1().Pods(metav1.NamespaceAll), fields.OneTermEqualSelector("spec.nodeName", node))
}

func (d *Drainer) nodes(selector fields.Selector) source[*corev1.Node] {
	return sourceOf[*corev1.Node](d, d.client.CoreV1().Nodes(), selector)
}

func (d *Drainer) budgets() source[*policyv1.PodDisruptionBudget] {
	return sourceOf[*policyv1.PodDisruptionBudget](d, d.client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll), fields.Everything())
}

func (d *Drainer) attachments() source[*storagev1.VolumeAttachment] {
	return sourceOf[*storagev1.VolumeAttachment](d, d.client.StorageV1().VolumeAttachments(), fields.Everything())
}

// look reads a node and then its pods, so that a cordon that it sees is older than the list.
func (d *Drainer) look(ctx context.Context, name string) (*corev1.Node, []*corev1.Pod, error) {
	getCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	node, err := d.client.CoreV1().Nodes().Get(getCtx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	pods, _, err := d.podsOn(name).list(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing its pods: %w", err)
	}
	return node, pods, nil
}

// Select gives the names of the nodes that a label selector matches. That none does is an error.
func (d *Drainer) Select(ctx context.Context, selector string) (names []string, err error) {
	matching := d.nodes(fields.Everything())
	matching.options.LabelSelector = selector
	nodes, _, err := matching.list(ctx)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no node matches %q", selector)
	}
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	slices.Sort(names)
	return names, nil
}

// permanent reports whether asking again would get the same answer.
func permanent(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}
