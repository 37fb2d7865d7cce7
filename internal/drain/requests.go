package drain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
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
		reply.Err = d.ChangeNode(ctx, request.Node, plan.Cordon)
	case plan.TaintNode:
		reply.Err = d.changeIfAllowed(ctx, request.Node, func(node *corev1.Node) { plan.Taint(node, request.Stopped...) })
	case plan.ExcludeNode:
		reply.Err = d.changeIfAllowed(ctx, request.Node, plan.Exclude)
	case plan.UntaintNode:
		_, reply.Err = d.RemoveTaint(ctx, request.Node, nil)
	case plan.ReadNode:
		reply.Live.Node, reply.Err = d.readNode(ctx, request.Node)
	case plan.ReadNodeAndPods:
		reply.Live, reply.Err = d.readNodeAndPods(ctx, request.Node)
	case plan.ReadPVC:
		reply.Volume, reply.Err = d.readVolume(ctx, request.PVC)
	case plan.ListAttachments:
		reply.Attachments = d.listAttachments(ctx)
	case plan.ReadController:
		reply.Controller, reply.Err = d.readController(ctx, request.Owner, request.WithPods)
	case plan.ListPendingPods:
		reply.Live.Pods, reply.Err = d.podsIn(request.Namespace, request.Selector, fields.OneTermEqualSelector("status.phase", string(corev1.PodPending))).All(ctx)
	case plan.ReadScaling:
		reply.Scaling, reply.Err = d.readScaling(ctx, request.Owner)
	case plan.RaiseCount:
		// A raise that Ctrl-C cut short could land after the count has been put back.
		ctx, cancel := d.Probe.outlast(ctx)
		defer cancel()
		reply.Err = d.changeScalable(ctx, request.Target, func(o *plan.Scalable) { o.Raise(request.Node, request.Replicas, time.Now()) })
	case plan.RestoreCount:
		_, reply.Err = d.restore(ctx, request.Target, func(node string) bool { return node == request.Node })
	case plan.ListNodes:
		reply.AllNodes, reply.Err = d.readAllNodes(ctx)
	case plan.ReadPV:
		reply.PV, reply.Err = d.readPV(ctx, request.PVC)
	case plan.RecordEvent:
		d.record(ctx, request.Event)
	}
	return reply
}

func (d Drainer) listAttachments(ctx context.Context) *plan.Attachments {
	items, err := d.attachments().All(ctx)
	all := &plan.Attachments{Items: items, InNodeStatus: apierrors.IsForbidden(err)}
	if err != nil && !all.InNodeStatus {
		all.Err = fmt.Errorf("listing volume attachments: %w", err)
	}
	return all
}

func (d Drainer) performAll(ctx context.Context, requests []plan.Request) []plan.Reply {
	replies := make([]plan.Reply, len(requests))
	inParallel(len(requests), func(i int) { replies[i] = d.perform(ctx, requests[i]) })
	return replies
}

// inParallel takes no context, so that every piece gets its result, even if that only says that a context has ended.
func inParallel(pieces int, do func(i int)) {
	workqueue.ParallelizeUntil(context.Background(), plan.MaxRemovals, pieces, do)
}

// record writes an Event even after Ctrl-C. A failure is let pass, because no drain should depend on it.
func (d Drainer) record(ctx context.Context, e plan.Event) {
	ctx, cancel := d.Probe.outlast(ctx)
	defer cancel()
	_ = kube.Recorder{Client: d.Client.CoreV1(), Part: "drain"}.Record(ctx, kube.NodeReference(e.Node), e.Type, e.Reason, e.Message)
}
