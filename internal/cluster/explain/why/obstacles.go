package why

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// Obstacles gives what why would call stuck if the object were deleted now, apart from its finalizers and what it waits for.
// With updated, the deletion includes an update, as when a finalizer is removed.
func (t *Tracer) Obstacles(ctx context.Context, o *owners.Object, updated bool) (causes []*Cause) {
	var traces []*Trace
	if !o.Terminating() {
		traces = t.blockingWebhooks(ctx, o, remove, false)
	}
	if updated {
		traces = append(traces, t.blockingWebhooks(ctx, o, update, false)...)
	}
	switch causes = t.brokenTypes(ctx, o); o.Type.GroupResource() {
	case view.Namespaces:
		causes = append(causes, t.failedAPIs(ctx)...)
		if namespace, _ := view.Read[corev1.Namespace](ctx, t.View, view.Namespaces, "", o.Name); namespace != nil {
			traces = append(traces, t.specFinalizers(ctx, o, namespace)...)
		}
	case view.Pods:
		if pod, _ := t.Pod(ctx, o); pod != nil && waitsForKubelet(pod) {
			causes = append(causes, t.nodeCause(ctx, pod.Spec.NodeName))
		}
	}
	for _, trace := range traces {
		causes = append(causes, trace.Cause)
	}
	return slices.DeleteFunc(causes, func(c *Cause) bool { return c == nil || c.Verdict != report.Stuck })
}

// waitsForKubelet reports whether the API server keeps the pod, once it is deleted, until its kubelet has confirmed that it has stopped.
func waitsForKubelet(pod *corev1.Pod) bool {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		return pod.Spec.NodeName != "" && *grace > 0
	}
	grace := pod.Spec.TerminationGracePeriodSeconds
	return pod.Spec.NodeName != "" && !object.Finished(pod) && (grace == nil || *grace > 0)
}
