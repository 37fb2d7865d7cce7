package scene

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Deploy makes a ReplicaSet whose pods have the label app=name.
func (n *Node) Deploy(name string, replicas int32, changes ...func(*corev1.Pod)) {
	n.t.Helper()
	selector, template := templateOf(n.Pod("", changes...), "app", name)
	_, err := n.Lab.Client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create(n.t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	n.Must(err)
}

func templateOf(pod *corev1.Pod, key, value string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
}

// AwaitPods waits until a selector has exactly this many pods, and all of them are as wanted.
func (n *Node) AwaitPods(selector string, count int, wanted func(corev1.Pod) bool) (pods []corev1.Pod) {
	n.t.Helper()
	n.Await(fmt.Sprintf("%d pods of %q", count, selector), func() error {
		list, err := n.Pods().List(n.t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		var others []string
		for _, pod := range list.Items {
			if !wanted(pod) || pod.DeletionTimestamp != nil {
				others = append(others, fmt.Sprint(pod.Name, " ", pod.Status.Phase, " ", pod.Status.PodIP))
			}
		}
		if pods = list.Items; len(pods) != count || len(others) > 0 {
			return fmt.Errorf("there are %d, and these are not as wanted: %q", len(pods), others)
		}
		return nil
	})
	return pods
}

// RunningOn accepts a pod that is ready, with an address that starts so.
func RunningOn(prefix string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		return strings.HasPrefix(pod.Status.PodIP, prefix) && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	}
}
