package why

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/podgc"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// pod explains the wait for the kubelet, and gives nothing once only finalizers are left.
func (t *Tracer) pod(ctx context.Context, o *owners.Object) []*Trail {
	pod, err := t.Client.CoreV1().Pods(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	switch {
	case kube.Absent(err, o.Name) || err == nil && pod.UID != o.UID:
		return ends(causeAt(o, report.Keep, GracePeriod, "it has just gone"))
	case !t.Saw(o.Type.String(), err):
		return via(o, "is being deleted", ends(unreadable(o, "the pod")))
	case pod.Spec.NodeName == "" || pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0:
		return nil
	}
	node := pod.Spec.NodeName
	says := "is being deleted, and waits for the kubelet of " + node + " to confirm that it has stopped"
	force := Step{
		Do: "Delete the pod without that confirmation", Command: t.Kubectl("delete", o, "--force", "--grace-period=0", "--wait=false"),
		Risk: "it may still be running, and write to its volumes beside its replacement", LastResort: true,
	}
	if shared := t.nodes.get(node, func() *Cause { return t.nodeTrouble(ctx, node) }); shared != nil {
		return via(o, says, ends(&Cause{shared.Finding, append(slices.Clone(shared.Steps), force)}))
	}
	// A pod's deletion timestamp is the end of its grace period.
	if t.Now.Before(o.DeletedAt.Time) {
		return via(o, says, ends(causeAt(o, report.Keep, GracePeriod, "its grace period has not ended")))
	}
	return via(o, says, append(t.refusals(ctx, o, remove, false), ends(NewCause("node", node, report.Stuck, PodNotStopping,
		"the grace period is over and the node looks alive, so a container, a sandbox or a volume probably will not stop",
		Step{Do: "Read the pod's events", Command: t.Kubectl("describe", o), Risk: OnlyReads}, force))...))
}

func restartKubelet(do string) Step {
	return Step{Do: do, Command: "systemctl restart kubelet", Risk: "none, the containers of live pods are kept"}
}

// NodeGone is the cause for pods on a node that does not exist.
func NodeGone(node string) *Cause {
	return NewCause("node", node, report.Stuck, podgc.NodeGone, "node/"+node+" does not exist, and a pod collector should remove its pods within a minute or so",
		Step{Do: "If they stay, check that kube-controller-manager runs", Risk: OnlyReads})
}

// nodeTrouble gives nil for a node whose kubelet reports.
func (t *Tracer) nodeTrouble(ctx context.Context, name string) *Cause {
	node, err := t.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if kube.Absent(err, name) {
		return NodeGone(name)
	}
	if !t.Saw(survey.Nodes.String(), err) {
		return NewCause("node", name, report.Unknown, Unreadable, "node/"+name+" could not be read, so the cause is not known")
	}
	silent := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	if !silent {
		return nil
	}
	message := "the kubelet of " + name + " has stopped reporting"
	if lease, err := t.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{}); err == nil && lease.Spec.RenewTime != nil {
		message += ", and was last heard " + t.Since(lease.Spec.RenewTime.Time) + " ago"
	}
	return NewCause("node", name, report.Stuck, KubeletSilent, message,
		restartKubelet("Bring the node back, or on it restart the kubelet"),
		Step{
			Do: "If the machine is off for certain, say so", Risk: "all its pods and volumes are released, which corrupts data if it is still running",
			Command: t.Command("kubectl", "", "taint", "node", name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute"),
		})
}
