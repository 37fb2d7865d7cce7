package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
)

// enoughNodes is how many nodes in service a read of a workload looks for. One available pod there is all that a surge needs.
const enoughNodes = 5

// readScaling reads a Deployment or a StatefulSet, with all that decides its surge.
func (d Drainer) readScaling(ctx context.Context, workload plan.Owner) (w plan.Scaling, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	if workload.Kind == "Deployment" {
		w, err = d.readDeployment(ctx, workload)
	} else {
		var set plan.Controller
		set, err = d.readController(ctx, workload, true)
		w.Gone, w.Pods = set.Gone, set.Pods
	}
	w.InService = map[string]bool{}
	for found, pods := 0, w.Pods; err == nil && found < enoughNodes && len(pods) > 0; pods = pods[1:] {
		name := pods[0].Spec.NodeName
		if _, read := w.InService[name]; read || !object.PodReady(pods[0]) {
			continue
		}
		var node *corev1.Node
		if node, err = d.readNode(ctx, name); object.Absent(err, name) {
			err = nil
		} else if w.InService[name] = err == nil && d.InService(node); w.InService[name] {
			found++
		}
	}
	return w, err
}

func (d Drainer) readDeployment(ctx context.Context, workload plan.Owner) (w plan.Scaling, err error) {
	deployment, err := d.Client.AppsV1().Deployments(workload.Namespace).Get(ctx, workload.Name, metav1.GetOptions{})
	if object.Absent(err, workload.Name) || err == nil && deployment.DeletionTimestamp != nil {
		return plan.Scaling{Gone: true}, nil
	}
	if err != nil {
		return w, err
	}
	w.Deployment = deployment
	if w.Scalable, err = d.whatScales(ctx, workload); err != nil {
		return w, err
	}
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			claim, err := d.Client.CoreV1().PersistentVolumeClaims(workload.Namespace).Get(ctx, source.ClaimName, metav1.GetOptions{})
			if err != nil {
				return w, err
			}
			w.Claims = append(w.Claims, claim)
		}
	}
	_, err = d.podsIn(workload.Namespace, metav1.FormatLabelSelector(deployment.Spec.Selector), fields.Everything()).Each(ctx, func(pod *corev1.Pod) {
		if plan.WorkloadOf(pod) == workload {
			w.Pods = append(w.Pods, pod)
		}
	})
	return w, err
}

// whatScales gives the object that has the last word on a Deployment's count. KEDA works through an autoscaler that it owns.
func (d Drainer) whatScales(ctx context.Context, workload plan.Owner) (*plan.Scalable, error) {
	autoscalers, err := d.listScalables(ctx, plan.Autoscalers, workload.Namespace, "")
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(autoscalers, func(o *plan.Scalable) bool {
		return o.Spec.ScaleTargetRef.Kind == workload.Kind && o.Spec.ScaleTargetRef.Name == workload.Name
	})
	if i < 0 {
		return d.getScalable(ctx, plan.Target{Resource: plan.Deployments, Namespace: workload.Namespace, Name: workload.Name})
	}
	for _, owner := range autoscalers[i].OwnerReferences {
		if schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == (schema.GroupKind{Group: plan.ScaledObjects.Group, Kind: "ScaledObject"}) {
			return d.getScalable(ctx, plan.Target{Resource: plan.ScaledObjects, Namespace: workload.Namespace, Name: owner.Name})
		}
	}
	return autoscalers[i], nil
}

// send makes a request for any resource and decodes its JSON, since the three that scale share one type here.
func send[T any](ctx context.Context, request *rest.Request, resource schema.GroupVersionResource, namespace string, into *T) error {
	result := request.AbsPath("/apis", resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return result.Error() // Only this one has the server's own words.
	}
	return json.Unmarshal(body, into)
}

func (d Drainer) getScalable(ctx context.Context, target plan.Target) (*plan.Scalable, error) {
	o := &plan.Scalable{Resource: target.Resource}
	return o, send(ctx, d.Client.CoreV1().RESTClient().Get().Name(target.Name), target.Resource, target.Namespace, o)
}

func (d Drainer) listScalables(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string) ([]*plan.Scalable, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var list struct{ Items []*plan.Scalable }
	err := send(ctx, d.Client.CoreV1().RESTClient().Get().Param("labelSelector", selector), resource, namespace, &list)
	for _, o := range list.Items {
		o.Resource = resource
	}
	return list.Items, err
}

// changeScalable patches an object, provided that it is still as change saw it. So the count and its record change together or not at all.
func (d Drainer) changeScalable(ctx context.Context, target plan.Target, change func(*plan.Scalable)) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return retry.RetryOnConflict(onConflict, func() error {
		o, err := d.getScalable(ctx, target)
		if err != nil {
			return err
		}
		before := *o
		change(o)
		patch := o.PatchFrom(&before)
		if d.skipWrites || patch == nil {
			return nil
		}
		request := d.Client.CoreV1().RESTClient().Patch(types.MergePatchType).Name(target.Name).Param("fieldManager", "swab-drain").Body(patch)
		if d.Mode == plan.Forecast {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return send(ctx, request, target.Resource, target.Namespace, o)
	})
}

// restore takes back the extra replicas of the nodes that are done.
func (d Drainer) restore(ctx context.Context, target plan.Target, done func(node string) bool) (items []plan.Item, err error) {
	switch err := d.changeScalable(ctx, target, func(o *plan.Scalable) { items = o.Restore(done) }); {
	case object.Absent(err, target.Name):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("putting back the count of %s: %w", target, err)
	}
	return items, nil
}

// RestoreSurges finds the counts that any drain has raised, and puts them back for the nodes that are done.
// It passes over a type that is not served, or that the caller may not list and so has hardly raised.
func (d Drainer) RestoreSurges(ctx context.Context, done func(node string) bool) (items []plan.Item, err error) {
	resources := []schema.GroupVersionResource{plan.Deployments, plan.Autoscalers, plan.ScaledObjects}
	lists, errs := make([][]*plan.Scalable, len(resources)), make([]error, len(resources))
	inParallel(len(resources), func(i int) {
		if lists[i], errs[i] = d.listScalables(ctx, resources[i], metav1.NamespaceAll, plan.SurgedLabel); apierrors.IsForbidden(errs[i]) || apierrors.IsNotFound(errs[i]) {
			errs[i] = nil
		}
	})
	for _, o := range slices.Concat(lists...) {
		restored, err := d.restore(ctx, o.Target(), done)
		items, errs = append(items, restored...), append(errs, err)
	}
	return items, errors.Join(errs...)
}

// DrainIsOver reports whether a node has gone, is in service, or has no pod of a Deployment left. No surge is of use to it then.
func (d Drainer) DrainIsOver(ctx context.Context, name string) (bool, error) {
	seen, err := d.readNodeAndPods(ctx, name)
	if object.Absent(err, name) {
		return true, nil
	}
	return err == nil && (d.InService(seen.Node) || !slices.ContainsFunc(seen.Pods, func(pod *corev1.Pod) bool { return plan.WorkloadOf(pod).Kind == "Deployment" })), err
}
