package drain

import (
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
)

func sourceOf[T, L runtime.Object](d Drainer, client kube.ListWatcher[L], selector fields.Selector) kube.Source[T] {
	source := kube.SourceOf[T](client)
	source.FieldSelector, source.Limit = selector.String(), d.ChunkSize
	return source
}

func (d Drainer) podsOn(node string) kube.Source[*corev1.Pod] {
	return d.podsIn(metav1.NamespaceAll, "", fields.OneTermEqualSelector("spec.nodeName", node))
}

func (d Drainer) podsIn(namespace, labelSelector string, selector fields.Selector) kube.Source[*corev1.Pod] {
	source := sourceOf[*corev1.Pod](d, d.Client.CoreV1().Pods(namespace), selector)
	source.LabelSelector = labelSelector
	return source
}

func (d Drainer) namespaces() kube.Source[*corev1.Namespace] {
	return sourceOf[*corev1.Namespace](d, d.Client.CoreV1().Namespaces(), fields.Everything())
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

// Select gives the names of the nodes that a label selector matches. That none does is an error, unless IgnoreNotFound is set.
func (d Drainer) Select(ctx context.Context, selector string) (names []string, err error) {
	matching := d.nodes(fields.Everything())
	matching.LabelSelector = selector
	if _, err := matching.Each(ctx, func(node *corev1.Node) { names = append(names, node.Name) }); err != nil {
		return nil, err
	}
	if len(names) == 0 && !d.IgnoreNotFound {
		return nil, fmt.Errorf("no node matches %q", selector)
	}
	slices.Sort(names)
	return names, nil
}

// user says who the server takes the caller for, or nothing if it cannot say, as before Kubernetes 1.28.
func (d Drainer) user(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	review, err := d.Client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

// readNamespaces gives the labels of each, if the rules need them.
func (d Drainer) readNamespaces(ctx context.Context) (map[string]labels.Set, error) {
	if !d.Rules.NeedNamespaces() {
		return nil, nil
	}
	all, err := d.namespaces().All(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", namespacesSource, err)
	}
	return labelsByName(all), nil
}

func labelsByName(namespaces []*corev1.Namespace) map[string]labels.Set {
	byName := make(map[string]labels.Set, len(namespaces))
	for _, namespace := range namespaces {
		byName[namespace.Name] = namespace.Labels
	}
	return byName
}

// readAllNodes keeps only what the scheduler goes by.
func (d Drainer) readAllNodes(ctx context.Context) (nodes []*corev1.Node, err error) {
	_, err = d.nodes(fields.Everything()).Each(ctx, func(node *corev1.Node) {
		nodes = append(nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}, Spec: node.Spec, Status: corev1.NodeStatus{Conditions: node.Status.Conditions},
		})
	})
	return nodes, err
}

// readPV gives nil for a claim that is missing or not bound.
func (d Drainer) readPV(ctx context.Context, pvc plan.PVC) (*corev1.PersistentVolume, error) {
	name, err := d.readVolume(ctx, pvc)
	if object.Absent(err, pvc.Name) || err == nil && name == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return d.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
}

func (d Drainer) readController(ctx context.Context, owner plan.Owner, withPods bool) (plan.Controller, error) {
	controller, selector, err := d.getController(ctx, owner)
	if object.Absent(err, owner.Name) {
		return plan.Controller{Gone: true}, nil
	}
	if err != nil || !withPods || controller.Gone {
		return controller, err
	}
	_, err = d.podsIn(owner.Namespace, selector, fields.Everything()).Each(ctx, func(pod *corev1.Pod) {
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && ref.UID == owner.UID {
			controller.Pods = append(controller.Pods, pod)
		}
	})
	return controller, err
}

// getController also gives a label selector for the pods. Of an operator's resource it knows nothing.
func (d Drainer) getController(ctx context.Context, owner plan.Owner) (_ plan.Controller, selector string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	replicated := func(meta metav1.ObjectMeta, replicas *int32, ready int32, selector *metav1.LabelSelector, err error) (plan.Controller, string, error) {
		if err != nil {
			return plan.Controller{}, "", err
		}
		gone := meta.UID != owner.UID || meta.DeletionTimestamp != nil
		return plan.Controller{Gone: gone, Replicas: int(*replicas), ReadyReplicas: int(ready)}, metav1.FormatLabelSelector(selector), nil
	}
	switch options := (metav1.GetOptions{}); {
	case owner.IsJob():
		job, err := d.Client.BatchV1().Jobs(owner.Namespace).Get(ctx, owner.Name, options)
		return plan.Controller{Job: job}, "", err
	case !owner.Replicated():
		return plan.Controller{}, "", nil
	case owner.Kind == "ReplicaSet":
		set, err := d.Client.AppsV1().ReplicaSets(owner.Namespace).Get(ctx, owner.Name, options)
		return replicated(set.ObjectMeta, set.Spec.Replicas, set.Status.ReadyReplicas, set.Spec.Selector, err)
	case owner.Kind == "StatefulSet":
		set, err := d.Client.AppsV1().StatefulSets(owner.Namespace).Get(ctx, owner.Name, options)
		return replicated(set.ObjectMeta, set.Spec.Replicas, set.Status.ReadyReplicas, set.Spec.Selector, err)
	default:
		set, err := d.Client.CoreV1().ReplicationControllers(owner.Namespace).Get(ctx, owner.Name, options)
		return replicated(set.ObjectMeta, set.Spec.Replicas, set.Status.ReadyReplicas, &metav1.LabelSelector{MatchLabels: set.Spec.Selector}, err)
	}
}
