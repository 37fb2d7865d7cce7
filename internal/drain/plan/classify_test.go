package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/swab-gc/swab/internal/kube/object"
)

func classify(options Options, pods ...*corev1.Pod) []podPlan {
	return classifier{Options: &options, node: testNode("node1"), started: start, clock: &clock{now: start}}.all(pods)
}

func summary(plans []podPlan) (lines []string) {
	for _, item := range itemsOf(plans) {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(item.UID, " ", item.Action, " ", item.Wave)))
	}
	return lines
}

func TestWaves(t *testing.T) {
	dns, pinned := testPod("dns", "ReplicaSet"), testPod("pinned", "ReplicaSet", priority(0))
	dns.Spec.PriorityClassName, pinned.Spec.PriorityClassName = "system-cluster-critical", "system-node-critical"
	pods := []*corev1.Pod{
		testPod("static", "Node", annotated(corev1.MirrorPodAnnotationKey, "hash"), priority("nonsense")),
		testPod("network", "DaemonSet", annotated(DisableEvictionKey, "true")),
		testPod("logs", "DaemonSet", priority(-1)),
		dns, pinned,
		testPod("web", "ReplicaSet"),
		testPod("nine", "Job", annotated(aliases[PriorityKey], "9"), annotated(DisableEvictionKey, "true")),
		testPod("ten", "Job", priority(10), annotated(aliases[PriorityKey], "1")),
	}
	for name, c := range map[string]struct {
		options Options
		want    []string
	}{
		"by default": {Options{}, []string{
			"ten evict 10", "nine delete 9", "pinned evict 0", "web evict 0", "dns evict critical", "logs evict -1", "network stay", "static stay",
		}},
		"only annotated": {Options{OnlyAnnotated: true}, []string{
			"ten evict 10", "nine delete 9", "dns wait unannotated", "web wait unannotated", "pinned evict 0", "logs evict -1", "network stay", "static stay",
		}},
		"ignoring annotations": {Options{IgnoreAnnotations: true}, []string{
			"nine evict 0", "ten evict 0", "web evict 0", "dns evict critical", "pinned evict critical", "logs stay", "network stay", "static stay",
		}},
	} {
		if diff := cmp.Diff(c.want, summary(classify(c.options, pods...))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestPriorities(t *testing.T) {
	for value, want := range map[string]string{
		"+5": "evict 5", "\t 5 \n": "evict 5", "\u00a0-5": "evict -5", "010": "evict 10", "-0": "evict 0",
		"": "refuse 0", "high": "refuse 0", "1.5": "refuse 0", "1e3": "refuse 0", "0x10": "refuse 0", "1_000": "refuse 0", "9223372036854775808": "refuse 0",
	} {
		if got := summary(classify(Options{}, testPod("p", "DaemonSet", priority(value)))); got[0] != "p "+want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func TestWhatAPlanSaysOfAPod(t *testing.T) {
	etcd := Options{StaticPods: []types.NamespacedName{{Namespace: "default", Name: "etcd"}}}
	emptyDir := withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	keep := annotated(object.KeepKey, "true")
	pinned := func(pod *corev1.Pod) {
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`)}}
	}
	toleratesCordon := func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
	}
	const willReturn = "p garbage WillReturn: neither cordon nor taint keeps its replacement off the node; it is stopped only once"
	for name, c := range map[string]struct {
		options Options
		node    nodeChange
		pod     *corev1.Pod
		action  Action
		want    string
	}{
		"evicts a replica":                          {pod: replica("p"), action: Evict, want: "p garbage InOrder"},
		"evicts a pod that opted out, when asked":   {pod: replica("p", keep), action: Evict, want: "p garbage InOrder"},
		"deletes with --disable-eviction":           {options: Options{DisableEviction: true}, pod: replica("p"), action: Delete, want: "p garbage InOrder"},
		"does not delete for a loose True":          {pod: replica("p", annotated(DisableEvictionKey, "True")), action: Evict, want: "p garbage InOrder"},
		"keeps a pod that has a manifest":           {options: etcd, pod: testPod("etcd-node1", ""), action: Stay, want: "etcd-node1 keep StaticPod: the kubelet runs it from a manifest"},
		"a manifest does not excuse a replica":      {options: etcd, pod: replica("etcd-node1"), action: Evict, want: "etcd-node1 garbage InOrder"},
		"keeps its own pod":                         {options: Options{Self: types.NamespacedName{Namespace: "default", Name: "p"}}, pod: replica("p"), action: Stay, want: "p keep OwnPod: swab itself runs in it"},
		"keeps a pod that is not selected":          {options: Options{PodSelector: labels.Set{"app": "web"}.AsSelector()}, pod: replica("p"), action: Stay, want: "p keep NotSelected: --pod-selector does not match it"},
		"keeps an unannotated DaemonSet pod":        {pod: daemon("p"), action: Stay, want: "p keep DaemonSetPod: a DaemonSet runs it, and it has no deletion priority"},
		"refuses it with --ignore-daemonsets=false": {options: Options{RefuseDaemonSets: true}, pod: daemon("p"), action: Refuse, want: "p stuck DaemonSetPod: a DaemonSet runs it; annotate it, or pass --ignore-daemonsets"},
		"keeps a stopped daemon's replacement": {node: tainted(daemon("old")), pod: daemon("p", priority(1)), action: Stay,
			want: "p keep Returned: it was stopped once, and its DaemonSet has put it back in spite of the taint"},
		"evicts the daemon that was recorded": {node: tainted(daemon("p")), pod: daemon("p", priority(1)), action: Evict, want: "p garbage InOrder"},
		"does not wait for others' pods without need": {options: Options{OnlyAnnotated: true}, pod: replica("p"), action: Stay,
			want: "p keep NotAnnotated: it has no deletion priority, and is left to someone else"},
		"refuses a bare pod":              {pod: testPod("p", ""), action: Refuse, want: "p stuck NoController: no controller will replace it (--force allows that)"},
		"evicts a bare pod with --force":  {options: Options{Force: true}, pod: testPod("p", ""), action: Evict, want: "p garbage InOrder"},
		"evicts a bare pod that finished": {pod: testPod("p", "", emptyDir, phase(corev1.PodSucceeded)), action: Evict, want: "p garbage InOrder"},
		"refuses to lose an emptyDir":     {pod: replica("p", emptyDir), action: Refuse, want: "p stuck LocalData: its emptyDir data in data would be lost (--delete-emptydir-data allows that)"},
		"loses it when allowed to":        {options: Options{DeleteEmptyDirData: true}, pod: replica("p", emptyDir), action: Evict, want: "p garbage InOrder"},
		"names every flag that is needed": {pod: testPod("p", "", emptyDir), action: Refuse,
			want: "p stuck NoController: no controller will replace it (--force allows that); its emptyDir data in data would be lost (--delete-emptydir-data allows that)"},
		"refuses a bad priority": {pod: replica("p", priority("high")), action: Refuse,
			want: `p stuck BadAnnotation: swab.dev/deletion-priority is "high", and must be a 64-bit integer; correct it, or pass --ignore-annotations`},
		"a daemon that tolerates the taint will return":  {pod: daemon("p", priority(1), toleratesAll), action: Evict, want: willReturn},
		"so will a pod that goes around the scheduler":   {pod: replica("p", pinned), action: Evict, want: willReturn},
		"so will a pod that tolerates the cordon":        {pod: replica("p", toleratesCordon), action: Evict, want: willReturn},
		"unless the taint keeps it off":                  {node: tainted(), pod: replica("p", toleratesCordon), action: Evict, want: "p garbage InOrder"},
		"a pod within its grace period is stopping":      {pod: replica("p", deleted(-9*time.Second, 30)), action: Evict, want: "p garbage Terminating: is stopping"},
		"a finalizer does not count while it is":         {pod: replica("p", deleted(time.Second, 30), finalized), action: Evict, want: "p garbage Terminating: is stopping"},
		"a finalizer holds a pod that the kubelet ended": {pod: replica("p", deleted(0, 0), finalized), action: Evict, want: "p garbage Finalizer: waits for the removal of the finalizer example.com/backup"},
		"and is stuck in the end":                        {pod: replica("p", deleted(-time.Minute, 0), finalized), action: Evict, want: "p stuck Finalizer: waits for the removal of the finalizer example.com/backup"},
		"a slow kubelet is waited for": {pod: replica("p", deleted(-time.Minute, 30)), action: Evict,
			want: "p garbage Terminating: its grace period is over, and the kubelet has not confirmed that it has stopped"},
		"a dead kubelet confirms nothing": {node: notReady, pod: replica("p", deleted(-time.Minute, 30)), action: Evict,
			want: "p stuck Unconfirmed: its grace period is over and the node is not ready, so nothing confirms that it has stopped"},
		"skips a pod that is long overdue": {options: Options{SkipWaitAfter: time.Second}, pod: replica("p", deleted(-time.Minute, 30)), action: Stay,
			want: "p keep WaitSkipped: its deletion is more than 1s overdue, and it may still run"},
		"does not skip it before": {options: Options{SkipWaitAfter: time.Hour}, pod: replica("p", deleted(0, 30)), action: Evict, want: "p garbage Terminating: is stopping"},
	} {
		node := testNode("node1")
		if c.node != nil {
			c.node(node)
		}
		c.options.Mode = Forecast
		_, out := Step(NewState(c.options, "node1"), snapshotOf(node, c.pod), start)
		if got := out.Result.Items[0]; line(got) != c.want || got.Action != c.action {
			t.Errorf("%s:\n got %s %s\nwant %s %s", name, got.Action, line(got), c.action, c.want)
		}
	}
}

func TestHigherPrioritiesAlwaysGoFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		priorities := rapid.SliceOf(rapid.Int64()).Draw(t, "priorities")
		var pods []*corev1.Pod
		for i, value := range priorities {
			pods = append(pods, testPod(strconv.Itoa(i), "Job", priority(value)))
		}
		slices.Sort(priorities)
		for i, s := range classify(Options{OnlyAnnotated: rapid.Bool().Draw(t, "only")}, pods...) {
			if want := priorities[len(priorities)-1-i]; s.wave.priority != want || s.action != Evict {
				t.Fatalf("pod %d is %+v, want priority %d", i, s, want)
			}
		}
	})
}
