package scene

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// Workloads makes controllers and budgets in one namespace. The pods of each have the label app=NAME.
type Workloads struct {
	T         T
	Lab       *lab.Lab
	Namespace string
}

// PodChange changes a pod or a controller's template.
type PodChange func(*corev1.PodTemplateSpec)

// Annotated sets an annotation.
func Annotated(key, value string) PodChange {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// Priority sets the deletion priority.
func Priority(value string) PodChange { return Annotated("swab.dev/deletion-priority", value) }

// Template describes a pod that the scheduler places, and that runs until it is stopped.
func Template(app string, changes ...PodChange) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: lab.Image}}},
	}
	for _, change := range changes {
		change(&template)
	}
	return template
}

// App selects the pods of one workload.
func App(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Replicas makes a ReplicaSet.
func (w Workloads) Replicas(app string, count int32, changes ...PodChange) {
	w.T.Helper()
	w.must(w.Lab.Client.AppsV1().ReplicaSets(w.Namespace).Create(w.T.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &count, Selector: App(app), Template: Template(app, changes...)},
	}, metav1.CreateOptions{}))
}

// Daemons makes a DaemonSet.
func (w Workloads) Daemons(app string, changes ...PodChange) {
	w.T.Helper()
	w.must(w.Lab.Client.AppsV1().DaemonSets(w.Namespace).Create(w.T.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.DaemonSetSpec{Selector: App(app), Template: Template(app, changes...)},
	}, metav1.CreateOptions{}))
}

// MinAvailable is a budget for one workload.
func MinAvailable(app string, pods int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{Selector: App(app), MinAvailable: new(intstr.FromInt32(pods))}
}

// MaxUnavailable is a budget for one workload.
func MaxUnavailable(app string, pods int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{Selector: App(app), MaxUnavailable: new(intstr.FromInt32(pods))}
}

// Budget makes a disruption budget, and waits until its status counts this many healthy pods.
func (w Workloads) Budget(name string, spec policyv1.PodDisruptionBudgetSpec, healthy int32) {
	w.T.Helper()
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	w.must(w.Lab.Client.PolicyV1().PodDisruptionBudgets(w.Namespace).Create(w.T.Context(), budget, metav1.CreateOptions{}))
	w.AwaitBudget(name, healthy)
}

// AwaitBudget waits until a budget's status counts this many healthy pods.
func (w Workloads) AwaitBudget(name string, healthy int32) {
	w.T.Helper()
	labtest.Eventually(w.T, "budget "+name, func() error {
		budget, err := w.Lab.Client.PolicyV1().PodDisruptionBudgets(w.Namespace).Get(w.T.Context(), name, metav1.GetOptions{})
		if err == nil && (len(budget.Status.Conditions) == 0 || budget.Status.CurrentHealthy != healthy) {
			err = fmt.Errorf("its status is %+v", budget.Status)
		}
		return err
	})
}

// Running waits until this many of the pods that a label selector matches run and are not terminating, and gives those.
func (w Workloads) Running(selector string, count int) (running []corev1.Pod) {
	w.T.Helper()
	labtest.Eventually(w.T, fmt.Sprintf("%d running pods of %q", count, selector), func() error {
		list, err := w.Lab.Client.CoreV1().Pods(w.Namespace).List(w.T.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=Running"})
		if running = nil; err != nil {
			return err
		}
		for _, pod := range list.Items {
			if pod.DeletionTimestamp == nil {
				running = append(running, pod)
			}
		}
		if len(running) != count {
			return fmt.Errorf("there are %d", len(running))
		}
		return nil
	})
	return running
}

// Watch gives the pods that a label selector matches, and every change from then on, even if the server drops the stream.
func (w Workloads) Watch(selector string) ([]corev1.Pod, watch.Interface) {
	w.T.Helper()
	pods := w.Lab.Client.CoreV1().Pods(w.Namespace)
	list, err := pods.List(w.T.Context(), metav1.ListOptions{LabelSelector: selector})
	w.must(list, err)
	events, err := watchtools.NewRetryWatcherWithContext(w.T.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return pods.Watch(ctx, options)
		},
	})
	w.must(events, err)
	return list.Items, events
}

func (w Workloads) must(_ any, err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatalf("%v", err)
	}
}
