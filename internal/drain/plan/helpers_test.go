package plan

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
)

// These are defaults: -rapid.seed explores further.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "4"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type podChange = func(*corev1.Pod)

// testPod is a ready pod on node1. With no owner kind it is a bare one.
func testPod(name, ownerKind string, changes ...podChange) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: "node1"},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	if ownerKind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: ownerKind, UID: types.UID(ownerKind), Controller: new(true)}}
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func replica(name string, changes ...podChange) *corev1.Pod {
	return testPod(name, "ReplicaSet", changes...)
}

func daemon(name string, changes ...podChange) *corev1.Pod {
	return testPod(name, "DaemonSet", changes...)
}

func annotated(key, value string) podChange {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func priority(value any) podChange { return annotated(PriorityKey, fmt.Sprint(value)) }

func app(name string) podChange {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": name} }
}

func on(node string) podChange { return func(pod *corev1.Pod) { pod.Spec.NodeName = node } }

func phase(p corev1.PodPhase) podChange { return func(pod *corev1.Pod) { pod.Status.Phase = p } }

func unready(pod *corev1.Pod) { pod.Status.Conditions = nil }

func finalized(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/backup"} }

func toleratesAll(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// deleted makes a pod whose grace period ends this long after the start.
func deleted(after time.Duration, grace int64) podChange {
	return func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: start.Add(after)}, &grace
	}
}

func withVolume(source corev1.VolumeSource) podChange {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func withClaim(name string) podChange {
	return withVolume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

type nodeChange = func(*corev1.Node)

// testNode is ready and cordoned.
func testNode(name string, changes ...nodeChange) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       corev1.NodeSpec{Unschedulable: true},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	for _, change := range changes {
		change(node)
	}
	return node
}

func uncordoned(node *corev1.Node) { node.Spec.Unschedulable = false }

func notReady(node *corev1.Node) { node.Status.Conditions = nil }

func held(node *corev1.Node) { Hold(node, "run", start) }

func kept(node *corev1.Node) { node.Labels = map[string]string{object.KeepKey: "true"} }

func tainted(stopped ...*corev1.Pod) nodeChange {
	return func(node *corev1.Node) { Taint(node, stopped...) }
}

// testBudget selects the pods of an app.
func testBudget(app string, expected, healthy, desired int32) *policyv1.PodDisruptionBudget {
	b := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app, UID: types.UID(app), ResourceVersion: fmt.Sprint(expected, healthy, desired)},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: expected, CurrentHealthy: healthy, DesiredHealthy: desired},
	}
	if expected > 0 {
		b.Status.DisruptionsAllowed = max(healthy-desired, 0)
	}
	return b
}

// snapshotOf has node1 and the pods on it.
func snapshotOf(node *corev1.Node, pods ...*corev1.Pod) Snapshot {
	return Snapshot{Nodes: map[string]NodeSnapshot{"node1": {Node: node, Pods: pods}}, Attachments: &Attachments{}}
}

// line writes an item as "NAME VERDICT REASON RESULT: MESSAGE: ERROR", without the parts that are empty.
func line(item Item) string {
	head := strings.TrimSpace(fmt.Sprint(strings.TrimPrefix(item.Name, "default/"), " ", item.Verdict, " ", item.Reason, " ", item.Result))
	return strings.Join(slices.DeleteFunc([]string{head, item.Message, item.Error}, func(part string) bool { return part == "" }), ": ")
}

func linesOf(items []Item) (lines []string) {
	for _, item := range items {
		lines = append(lines, line(item))
	}
	return lines
}
