//go:build linux

package controller

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/test/lab"
)

const keepKey = "swab.dev/keep"

type podChange func(*corev1.Pod)

func (c cluster) makeNamespace(name string) {
	c.t.Helper()
	core := c.Client.CoreV1()
	_, err := core.Namespaces().Create(c.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	c.must(err)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	if _, err = core.ServiceAccounts(name).Create(c.t.Context(), account, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		c.must(err)
	}
}

func (c cluster) pods() corev1client.PodInterface { return c.Client.CoreV1().Pods(c.ns) }

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: lab.Image}}}
}

// makePod creates a pod. If the changes give it a phase, it writes the status that a kubelet would.
func (c cluster) makePod(name string, changes ...podChange) {
	c.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: podSpec()}
	for _, change := range changes {
		change(pod)
	}
	created, err := c.pods().Create(c.t.Context(), pod, metav1.CreateOptions{})
	c.must(err)
	if pod.Status.Phase != "" {
		created.Status.Phase, created.Status.Reason, created.Status.ContainerStatuses = pod.Status.Phase, pod.Status.Reason, pod.Status.ContainerStatuses
		_, err = c.pods().UpdateStatus(c.t.Context(), created, metav1.UpdateOptions{})
		c.must(err)
	}
}

func running(p *corev1.Pod)   { p.Status.Phase = corev1.PodRunning }
func succeeded(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }
func failed(p *corev1.Pod)    { p.Status.Phase = corev1.PodFailed }
func evicted(p *corev1.Pod)   { p.Status.Phase, p.Status.Reason = corev1.PodFailed, "Evicted" }
func finalized(p *corev1.Pod) { p.Finalizers = []string{"example.com/hold"} }

func on(node string) podChange { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func labelled(key, value string) podChange {
	return func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, key, value) }
}

func annotated(key, value string) podChange {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

func (c cluster) pod(name string) *corev1.Pod {
	c.t.Helper()
	pod, err := c.pods().Get(c.t.Context(), name, metav1.GetOptions{})
	c.must(err)
	return pod
}

func (c cluster) deletePods(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.must(c.pods().Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	}
}

// havePods passes when the namespace has exactly these pods.
func (c cluster) havePods(want ...string) error {
	list, err := c.pods().List(c.t.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	var names []string
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return expect(slices.Equal(names, slices.Sorted(slices.Values(want))), "%s has the pods %q, not %q", c.ns, names, want)
}

func (c cluster) awaitPods(want ...string) {
	c.t.Helper()
	c.eventually("the right pods", func() error { return c.havePods(want...) })
}

// makeNode creates a Node that has no kubelet, under a name that begins with the namespace.
func (c cluster) makeNode(name string, ready corev1.ConditionStatus, taints ...corev1.Taint) string {
	c.t.Helper()
	node, err := c.Client.CoreV1().Nodes().Create(c.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: c.ns + "-" + name}, Spec: corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}, metav1.CreateOptions{})
	c.must(err)
	return node.Name
}

func (c cluster) patchNode(name, patch string) {
	c.t.Helper()
	_, err := c.Client.CoreV1().Nodes().Patch(c.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	c.must(err)
}

func (c cluster) keepNode(name string) {
	c.t.Helper()
	c.patchNode(name, `{"metadata": {"annotations": {"`+keepKey+`": "true"}}}`)
}

// writes gives the requests by which swab has changed, or tried to change, something whose path contains part.
func (c cluster) writes(part string) (found []string) {
	c.t.Helper()
	requests, err := c.Requests("swab")
	c.must(err)
	for _, r := range requests {
		if path, _, _ := strings.Cut(r.URI, "?"); strings.Contains(path, part) && !slices.Contains([]string{"get", "list", "watch"}, r.Verb) {
			found = append(found, r.Verb+" "+path)
		}
	}
	return found
}
