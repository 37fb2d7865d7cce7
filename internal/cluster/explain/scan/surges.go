package scan

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

// surges finds the replica counts that a drain has raised, and not put back.
func (s *scanner) surges(ctx context.Context) {
	eachSurged(ctx, s, plan.Deployments, func(d *appsv1.Deployment) (metav1.ObjectMeta, plan.Counts) {
		return d.ObjectMeta, plan.Counts{Replicas: d.Spec.Replicas}
	})
	eachSurged(ctx, s, plan.Autoscalers, func(a *autoscalingv2.HorizontalPodAutoscaler) (metav1.ObjectMeta, plan.Counts) {
		return a.ObjectMeta, plan.Counts{MinReplicas: a.Spec.MinReplicas, MaxReplicas: &a.Spec.MaxReplicas}
	})
	eachSurged(ctx, s, plan.ScaledObjects, func(o *plan.Scalable) (metav1.ObjectMeta, plan.Counts) { return o.ObjectMeta, o.Spec.Counts })
}

func eachSurged[T any](ctx context.Context, s *scanner, resource schema.GroupVersionResource, parts func(*T) (metav1.ObjectMeta, plan.Counts)) {
	if s.Type(resource.GroupResource()) == nil {
		return
	}
	var surged []*plan.Scalable
	_ = view.Each(ctx, s.View, resource, s.Namespace, plan.SurgedLabel, func(object *T) {
		o := &plan.Scalable{Resource: resource}
		o.ObjectMeta, o.Spec.Counts = parts(object)
		if s.selects(o.Labels) {
			surged = append(surged, o)
		}
	})
	for _, o := range surged {
		nodes, since := o.RaisedFor()
		for _, name := range nodes {
			node, absent := view.Read[corev1.Node](ctx, s.View, view.Nodes, "", name)
			killed := node != nil && !plan.HeldUntil(node).IsZero() && s.Now.After(plan.HeldUntil(node))
			verdict, message := report.Stuck, fmt.Sprintf("it has had an extra replica for %s, since a drain of %s", s.Since(since), name)
			if !absent && !killed && s.Now.Sub(since) < s.StuckAfter {
				verdict, message = report.Keep, message+" that may still be running"
			}
			s.add(why.NewCause(o.Target().Kind()+"."+resource.Group, o.Namespace+"/"+o.Name, verdict, SurgeLeft, message, why.Step{
				Do: "If that drain has ended, put the count back and the node in service", Command: s.Command("swab", "", "undrain", name, "--ignore-not-found"), Risk: "pods are scheduled there again",
			}))
		}
	}
}
