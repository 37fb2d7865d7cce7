package webhook

import (
	"cmp"
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
)

// caches hold the whole cluster, trimmed. There is no time to start a watch between a node's mark and its first eviction.
type caches struct {
	options *plan.Options
	nodes   *kube.Cache[*corev1.Node]
	pods    *kube.Cache[*corev1.Pod]
	budgets *kube.Cache[*policyv1.PodDisruptionBudget]
	// namespaces is nil unless the rules need them.
	namespaces *kube.Cache[labels.Set]
	// Without the right to list these two, the controller cannot surge either, and no eviction waits for that.
	deployments *kube.Cache[*appsv1.Deployment]
	claims      *kube.Cache[*corev1.PersistentVolumeClaim]
}

func watch(ctx context.Context, running *sync.WaitGroup, client kube.Client, options *plan.Options, nodeChanged func()) *caches {
	core := client.CoreV1()
	c := &caches{
		options: options,
		nodes:   kube.NewCache("nodes", kube.SourceOf[*corev1.Node](core.Nodes()), trimNode),
		pods:    kube.NewCache("pods", kube.SourceOf[*corev1.Pod](core.Pods(metav1.NamespaceAll)), plan.Trim),
		budgets: kube.NewCache("disruption budgets", kube.SourceOf[*policyv1.PodDisruptionBudget](client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll)),
			func(b *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
				b.ManagedFields, b.Annotations = nil, nil
				return b
			}),
		deployments: kube.NewCache("deployments", kube.SourceOf[*appsv1.Deployment](client.AppsV1().Deployments(metav1.NamespaceAll)), trimDeployment),
		claims: kube.NewCache("claims", kube.SourceOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims(metav1.NamespaceAll)),
			func(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
				return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: corev1.PersistentVolumeClaimSpec{AccessModes: claim.Spec.AccessModes}}
			}),
	}
	c.nodes.Changed = nodeChanged
	runs := []func(context.Context){c.nodes.Run, c.pods.Run, c.budgets.Run, untilForbidden(c.deployments), untilForbidden(c.claims)}
	if options.Rules.NeedNamespaces() {
		c.namespaces = kube.NewCache("namespaces", kube.SourceOf[*corev1.Namespace](core.Namespaces()), func(n *corev1.Namespace) labels.Set { return n.Labels })
		runs = append(runs, c.namespaces.Run)
	}
	for _, run := range runs {
		running.Go(func() { run(ctx) })
	}
	return c
}

// untilForbidden does not ask again and again for what the chart has not granted.
func untilForbidden[V any](cache *kube.Cache[V]) func(context.Context) {
	return func(ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		cache.Changed = func() {
			if cache.Lists() == 0 && apierrors.IsForbidden(cache.Err()) {
				stop()
			}
		}
		cache.Run(ctx)
	}
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, Labels: node.Labels, Annotations: node.Annotations}, Spec: node.Spec}
	for _, condition := range node.Status.Conditions {
		trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.NodeCondition{Type: condition.Type, Status: condition.Status})
	}
	return trimmed
}

func trimDeployment(d *appsv1.Deployment) *appsv1.Deployment {
	trimmed := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Strategy: d.Spec.Strategy, MinReadySeconds: d.Spec.MinReadySeconds}}
	for _, volume := range d.Spec.Template.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			trimmed.Spec.Template.Spec.Volumes = append(trimmed.Spec.Template.Spec.Volumes, volume)
		}
	}
	return trimmed
}

func (c *caches) err() error {
	errs := []error{c.nodes.Err(), c.pods.Err(), c.budgets.Err()}
	if c.namespaces != nil {
		errs = append(errs, c.namespaces.Err())
	}
	for _, err := range []error{c.deployments.Err(), c.claims.Err()} {
		if !apierrors.IsForbidden(err) {
			errs = append(errs, err)
		}
	}
	return cmp.Or(errs...)
}

// eviction has no Node if the pod's is not known.
func (c *caches) eviction(pod *corev1.Pod) plan.Eviction {
	e, workload := plan.Eviction{Pod: pod, Budgets: c.budgets.All(), Namespaces: map[string]labels.Set{}}, plan.WorkloadOf(pod)
	e.Node, _ = c.nodes.Get("", pod.Spec.NodeName)
	e.Scaling.InService = map[string]bool{}
	for _, other := range c.pods.All() {
		if other.Spec.NodeName == pod.Spec.NodeName {
			if e.Pods = append(e.Pods, other); c.namespaces != nil {
				e.Namespaces[other.Namespace], _ = c.namespaces.Get("", other.Namespace)
			}
		}
		if workload.Kind == "Deployment" && other.Namespace == pod.Namespace && plan.WorkloadOf(other) == workload {
			node, known := c.nodes.Get("", other.Spec.NodeName)
			e.Scaling.Pods, e.Scaling.InService[other.Spec.NodeName] = append(e.Scaling.Pods, other), known && c.options.InService(node)
		}
	}
	if deployment, known := c.deployments.Get(workload.Namespace, workload.Name); known && workload.Kind == "Deployment" {
		e.Scaling.Deployment = deployment
		for _, volume := range deployment.Spec.Template.Spec.Volumes {
			// One that is not known counts as one that a second copy could not use.
			claim, _ := c.claims.Get(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
			e.Scaling.Claims = append(e.Scaling.Claims, cmp.Or(claim, &corev1.PersistentVolumeClaim{}))
		}
	}
	return e
}
