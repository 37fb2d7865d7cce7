package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
)

// perform makes one request of a step. Those of a forecast are sent as dry runs.
func (d Drainer) perform(ctx context.Context, request plan.Request) plan.Reply {
	reply := plan.Reply{Request: request}
	evictor := kube.NewEvictor(d.Client.CoreV1().RESTClient())
	options := kube.EvictOptions{GracePeriodSeconds: d.GracePeriodSeconds, SkipLookup: request.SkipLookup, DryRun: d.Mode == plan.Forecast}
	switch request.Verb {
	case plan.EvictPod:
		reply.Eviction = evictor.Evict(ctx, request.Pod, options)
	case plan.DeletePod:
		reply.Eviction = evictor.Delete(ctx, request.Pod, options)
	case plan.CordonNode:
		reply.Err = d.changeNode(ctx, request.Node, plan.Cordon)
	case plan.TaintNode:
		reply.Err = d.taint(ctx, request.Node, request.Stopped)
	case plan.UntaintNode:
		_, reply.Err = d.RemoveTaint(ctx, request.Node, nil)
	case plan.ReadNode:
		reply.Live.Node, reply.Err = d.readNode(ctx, request.Node)
	case plan.ReadNodeAndPods:
		reply.Live, reply.Err = d.readNodeAndPods(ctx, request.Node)
	case plan.ReadPVC:
		reply.Volume, reply.Err = d.readVolume(ctx, request.PVC)
	case plan.ListAttachments:
		items, err := d.attachments().All(ctx)
		if reply.Attachments = (&plan.Attachments{Items: items, InNodeStatus: apierrors.IsForbidden(err)}); err != nil && !apierrors.IsForbidden(err) {
			reply.Attachments.Err = fmt.Errorf("listing volume attachments: %w", err)
		}
	case plan.RecordEvent:
		d.record(ctx, request.Event)
	}
	return reply
}

func (d Drainer) performAll(ctx context.Context, requests []plan.Request) []plan.Reply {
	replies := make([]plan.Reply, len(requests))
	// Every request gets its reply, even if that only says that ctx has ended.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), plan.MaxRemovals, len(requests), func(i int) { replies[i] = d.perform(ctx, requests[i]) })
	return replies
}

// record writes an Event even after Ctrl-C. A failure is let pass, because no drain should depend on it.
func (d Drainer) record(ctx context.Context, e plan.Event) {
	_ = kube.Recorder{Client: d.Client.CoreV1(), Part: "drain"}.Record(context.WithoutCancel(ctx), kube.NodeReference(e.Node), e.Type, e.Reason, e.Message)
}

func sourceOf[T, L runtime.Object](d Drainer, client kube.ListWatcher[L], selector fields.Selector) kube.Source[T] {
	source := kube.SourceOf[T](client)
	source.FieldSelector, source.Limit = selector.String(), d.ChunkSize
	return source
}

func (d Drainer) podsOn(node string) kube.Source[*corev1.Pod] {
	return sourceOf[*corev1.Pod](d, d.Client.CoreV1().Pods(metav1.NamespaceAll), fields.OneTermEqualSelector("spec.nodeName", node))
}

func (d Drainer) nodes(selector fields.Selector) kube.Source[*corev1.Node] {
	return sourceOf[*corev1.Node](d, d.Client.CoreV1().Nodes(), selector)
}

func (d Drainer) budgets() kube.Source[*policyv1.PodDisruptionBudget] {
	return sourceOf[*policyv1.PodDisruptionBudget](d, d.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll), fields.Everything())
}

func (d Drainer) attachments() kube.Source[*storagev1.VolumeAttachment] {
	return sourceOf[*storagev1.VolumeAttachment](d, d.Client.StorageV1().VolumeAttachments(), fields.Everything())
}

func (d Drainer) readNode(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return d.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

// readNodeAndPods reads the node first, so that a cordon that it sees is older than the list.
func (d Drainer) readNodeAndPods(ctx context.Context, name string) (seen plan.NodeSnapshot, err error) {
	if seen.Node, err = d.readNode(ctx, name); err != nil {
		return seen, err
	}
	if seen.Pods, err = d.podsOn(name).All(ctx); err != nil {
		return seen, fmt.Errorf("listing its pods: %w", err)
	}
	return seen, nil
}

func (d Drainer) readVolume(ctx context.Context, pvc plan.PVC) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	claim, err := d.Client.CoreV1().PersistentVolumeClaims(pvc.Namespace).Get(ctx, pvc.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if claim.Spec.VolumeName == "" || !pvc.InNodeStatus {
		return claim.Spec.VolumeName, nil
	}
	volume, err := d.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return plan.NameInNodeStatus(volume)
}

// Select gives the names of the nodes that a label selector matches. That none does is an error.
func (d Drainer) Select(ctx context.Context, selector string) (names []string, err error) {
	matching := d.nodes(fields.Everything())
	matching.LabelSelector = selector
	if _, err := matching.Each(ctx, func(node *corev1.Node) { names = append(names, node.Name) }); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no node matches %q", selector)
	}
	slices.Sort(names)
	return names, nil
}
