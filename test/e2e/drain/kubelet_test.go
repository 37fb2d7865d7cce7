//go:build linux

package drain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
)

// What a pod can ask of the stand-in kubelet.
var (
	// slow stays terminating until the test removes it.
	slow      = fixture.Annotated("test/slow", "true")
	unready   = fixture.Annotated("test/unready", "true")
	completed = fixture.Annotated("test/completed", "true")
)

// envKey is the label and taint that keep each test's scheduled pods to its own nodes.
const envKey = "test/env"

// here lets the scheduler place a pod on the test's own nodes.
func (w *env) here(pod *corev1.PodTemplateSpec) {
	pod.Spec.NodeSelector = map[string]string{envKey: w.Namespace}
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: envKey, Operator: corev1.TolerationOpExists})
}

// addNode makes a Node whose pods start and stop when the test wants them to. One that is not ready has no kubelet at all.
func (w *env) addNode(suffix string, ready corev1.ConditionStatus) string {
	w.Helper()
	name := w.Namespace + "-" + suffix
	w.ok(w.client.CoreV1().Nodes().Create(w.ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{envKey: w.Namespace}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: envKey, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{corev1.ResourcePods: resource.MustParse("200")},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: metav1.Now()}},
		},
	}, metav1.CreateOptions{}))
	if ready == corev1.ConditionTrue {
		done := make(chan struct{})
		w.Cleanup(func() { <-done })
		go func() {
			defer close(done)
			for ; w.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				w.playKubelet(context.WithoutCancel(w.ctx), name)
			}
		}()
	}
	return name
}

// playKubelet lets errors pass, since its next round mends them.
func (w *env) playKubelet(ctx context.Context, node string) {
	list, err := w.pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node, ResourceVersion: "0"})
	if err != nil {
		return
	}
	for _, pod := range list.Items {
		switch {
		case pod.DeletionTimestamp != nil && pod.Annotations["test/slow"] == "" && *pod.DeletionGracePeriodSeconds > 0:
			_ = w.pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		case pod.Status.Phase == corev1.PodPending || wronglyUnready(&pod):
			phase, ready := corev1.PodRunning, corev1.ConditionTrue
			if pod.Annotations["test/completed"] != "" {
				phase, ready = corev1.PodSucceeded, corev1.ConditionFalse
			} else if pod.Annotations["test/unready"] != "" {
				ready = corev1.ConditionFalse
			}
			// The list may be stale, and must not undo a later write.
			patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "status": {"phase": %q, "conditions": [{"type": "Ready", "status": %q}]}}`,
				pod.ResourceVersion, phase, ready)
			_, _ = w.pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		}
	}
}

// wronglyUnready finds the work of the node controller, which marks new pods for some seconds after their node is Ready again.
func wronglyUnready(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && pod.Annotations["test/unready"] == "" && !fixture.Serving(pod)
}
