package why

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// pod explains the wait for the kubelet, and gives nothing once only finalizers are left.
func (t *Tracer) pod(ctx context.Context, o *owners.Object) []*Trace {
	pod, absent := t.Pod(ctx, o)
	switch {
	case absent:
		return ends(justGone(o))
	case pod == nil:
		return via(o, "is being deleted", ends(unreadable(o, "the pod")))
	case pod.DeletionGracePeriodSeconds == nil || !waitsForKubelet(pod):
		return nil
	}
	node := pod.Spec.NodeName
	says := "is being deleted, and waits for the kubelet of " + node + " to confirm that it has stopped"
	force := Step{
		Do: "Delete the pod without that confirmation", Command: t.Kubectl("delete", o, "--force", "--grace-period=0", "--wait=false"),
		Risk: "it may still be running, and write to its volumes beside its replacement", LastResort: true,
		Change: &Change{Verb: ForceDelete, Object: o, Consent: Consent{DeletePod, view.Key(o)}},
	}
	if shared := t.nodeCause(ctx, node); shared != nil {
		force.Change.Refusal = t.unlessOff(ctx, node)
		return via(o, says, ends(&Cause{Finding: shared.Finding, Steps: slices.Concat(shared.Steps, t.retainingData(ctx, force))}))
	}
	// A pod's deletion timestamp is the end of its grace period.
	if t.Now.Before(o.DeletedAt.Time) {
		return via(o, says, ends(causeAt(o, report.Keep, GracePeriod, "its grace period has not ended")))
	}
	force.Change.Refusal = "its kubelet is running, and should confirm that the pod has stopped"
	return via(o, says, append(t.blockingWebhooks(ctx, o, remove, false), ends(NewCause("node", node, report.Stuck, PodNotStopping,
		"the grace period is over and the node looks alive, so a container, a sandbox or a volume probably will not stop",
		append([]Step{{Do: "Read the pod's events", Command: t.Kubectl("describe", o), Risk: OnlyReads}}, t.retainingData(ctx, force)...)...))...))
}

// unlessOff gives a refusal for a node that may be running. Silence is not enough, since a partition looks the same.
func (t *Tracer) unlessOff(ctx context.Context, name string) (refusal string) {
	if t.nodesOff.get(name, func() bool {
		node, gone := view.Read[corev1.Node](ctx, t.View, view.Nodes, "", name)
		return gone || node != nil && !object.NodeReady(node) && object.HasOutOfServiceTaint(node)
	}) {
		return ""
	}
	return "node/" + name + " may be running, since it is neither gone nor marked out of service"
}

func restartKubelet(do string) Step {
	return Step{Do: do, Command: "systemctl restart kubelet", Risk: "none, the containers of live pods are kept"}
}

// MissingNode is the cause for pods on a node that does not exist.
func MissingNode(node string) *Cause {
	return NewCause("node", node, report.Stuck, NodeGone, "node/"+node+" does not exist, and a pod collector should remove its pods within a minute or so",
		Step{Do: "If they stay, check that kube-controller-manager runs", Risk: OnlyReads})
}

// nodeCause gives nil for a node whose kubelet reports.
func (t *Tracer) nodeCause(ctx context.Context, name string) *Cause {
	return t.nodes.get(name, func() *Cause { return t.readNodeCause(ctx, name) })
}

func (t *Tracer) readNodeCause(ctx context.Context, name string) *Cause {
	node, absent := view.Read[corev1.Node](ctx, t.View, view.Nodes, "", name)
	if absent {
		return MissingNode(name)
	}
	if node == nil {
		return NewCause("node", name, report.Unknown, Unreadable, "node/"+name+" could not be read, so the cause is not known")
	}
	silent := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	if !silent {
		return nil
	}
	message := "the kubelet of " + name + " has stopped reporting"
	var lease coordinationv1.Lease // It only adds the age, so a failed read is not reported.
	if t.Cluster.GetFull(ctx, coordinationv1.SchemeGroupVersion.WithResource("leases"), corev1.NamespaceNodeLease, name, &lease) == nil && lease.Spec.RenewTime != nil {
		message += ", and was last heard " + t.Since(lease.Spec.RenewTime.Time) + " ago"
	}
	return NewCause("node", name, report.Stuck, KubeletSilent, message,
		restartKubelet("Bring the node back, or on it restart the kubelet"),
		Step{
			Do: "If the machine is off for certain, say so", Risk: "all its pods and volumes are released, which corrupts data if it is still running",
			Command: t.Command("kubectl", "", "taint", "node", name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute"),
		})
}
