//go:build linux

package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// env is one test's namespace, and the node that it drains.
type env struct {
	*testing.T
	fixture.Workloads
	ctx    context.Context
	client kubernetes.Interface
	pods   corev1client.PodInterface
	node   string
	// owner is the controller of pods that the test makes itself, and so replaces none.
	owner metav1.OwnerReference
}

var envs atomic.Int32

func newNamespace(t *testing.T) *env {
	t.Helper()
	return namespaceIn(t, cluster(t), fmt.Sprintf("w%d", envs.Add(1)))
}

func namespaceIn(t *testing.T, l *lab.Lab, name string) *env {
	t.Helper()
	w := &env{T: t, Workloads: fixture.Workloads{T: t, Lab: l, Namespace: name}, ctx: t.Context(), client: l.Client, pods: l.Client.CoreV1().Pods(name)}
	core := w.client.CoreV1()
	w.ok(core.Namespaces().Create(w.ctx, &corev1.Namespace{ObjectMeta: named(name)}, metav1.CreateOptions{}))
	if _, err := core.ServiceAccounts(name).Create(w.ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		w.must(err)
	}
	owner, err := core.ConfigMaps(name).Create(w.ctx, &corev1.ConfigMap{ObjectMeta: named("owner")}, metav1.CreateOptions{})
	w.must(err)
	w.owner = metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}
	return w
}

// newEnv gives a test a node of its own, with a stand-in for the kubelet.
func newEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	w := newNamespace(t)
	w.node = w.addNode("a", corev1.ConditionTrue)
	return w
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (w *env) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *env) ok(_ any, err error) {
	w.Helper()
	w.must(err)
}

func (w *env) eventually(what string, check func() bool) {
	w.Helper()
	labtest.Eventually(w.T, what, func() error {
		if !check() {
			return errNotYet
		}
		return nil
	})
}

var errNotYet = errors.New("it did not happen")

func on(node string) fixture.PodChange {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = node }
}

func app(name string) fixture.PodChange {
	return func(pod *corev1.PodTemplateSpec) { pod.Labels["app"] = name }
}

func bare(pod *corev1.PodTemplateSpec) { pod.OwnerReferences = nil }

func tolerant(pod *corev1.PodTemplateSpec) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// pod makes a pod on the node, and waits until it has started.
func (w *env) pod(name string, changes ...fixture.PodChange) *corev1.Pod {
	w.Helper()
	pod := w.create(name, changes...)
	w.eventually("pod "+name+" to start", func() bool { return w.get(name).Status.Phase != corev1.PodPending })
	return pod
}

func (w *env) create(name string, changes ...fixture.PodChange) *corev1.Pod {
	w.Helper()
	owned := func(pod *corev1.PodTemplateSpec) {
		pod.Name, pod.OwnerReferences = name, []metav1.OwnerReference{w.owner}
	}
	template := fixture.Template(name, append([]fixture.PodChange{owned, on(w.node)}, changes...)...)
	// A controller's pod that names its node would be expected to come back, so this one is bound as a scheduler would.
	node := template.Spec.NodeName
	template.Spec.NodeName, template.Spec.SchedulerName = "", "the-test"
	pod, err := w.pods.Create(w.ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	if w.must(err); node != "" {
		w.must(w.bind(name, node))
	}
	return pod
}

func (w *env) bind(pod, node string) error {
	return w.pods.Bind(w.ctx, &corev1.Binding{ObjectMeta: named(pod), Target: corev1.ObjectReference{Name: node}}, metav1.CreateOptions{})
}

// get gives an empty pod for one that does not exist.
func (w *env) get(name string) *corev1.Pod {
	w.Helper()
	pod, err := w.pods.Get(w.ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Pod{}
	}
	w.must(err)
	return pod
}

// remove ends a pod at once.
func (w *env) remove(name string) {
	w.Helper()
	w.must(w.pods.Delete(w.ctx, name, *metav1.NewDeleteOptions(0)))
}

func (w *env) awaitTerminating(name string) {
	w.Helper()
	w.eventually("pod "+name+" to be terminating", func() bool { return w.get(name).DeletionTimestamp != nil })
}

func (w *env) awaitGone(name string) {
	w.Helper()
	w.eventually("pod "+name+" to go", func() bool { return w.get(name).UID == "" })
}

func (w *env) wantUntouched(names ...string) {
	w.Helper()
	for _, name := range names {
		if pod := w.get(name); pod.UID == "" || pod.DeletionTimestamp != nil {
			w.Fatalf("pod %s was removed", name)
		}
	}
}

func (w *env) nodeNamed(name string) *corev1.Node {
	w.Helper()
	node, err := w.client.CoreV1().Nodes().Get(w.ctx, name, metav1.GetOptions{})
	w.must(err)
	return node
}

func (w *env) wantNode(name string, cordoned, tainted bool) {
	w.Helper()
	if node := w.nodeNamed(name); node.Spec.Unschedulable != cordoned || object.HasDrainTaint(node) != tainted {
		w.Fatalf("node %s should have cordon %t and taint %t: %+v", name, cordoned, tainted, node.Spec)
	}
}

// cordon does what kubectl cordon and uncordon do.
func (w *env) cordon(name string, cordoned bool) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, cordoned)
	w.ok(w.client.CoreV1().Nodes().Patch(w.ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl"}))
}

func (w *env) wantEvents(reasons ...string) {
	w.Helper()
	events, err := w.client.CoreV1().Events("").List(w.ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,involvedObject.name=" + w.node})
	w.must(err)
	for _, reason := range reasons {
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == reason }) {
			w.Errorf("the node has no Event %s", reason)
		}
	}
}

// requests counts what swab has asked of a path in the namespace.
func (w *env) requests(verb, path string) (count int) {
	w.Helper()
	requests, err := w.Lab.Requests("swab")
	w.must(err)
	for _, r := range requests {
		if r.Verb == verb && r.URI == "/api/v1/namespaces/"+w.Namespace+"/"+path {
			count++
		}
	}
	return count
}
