package plan

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

// These are defaults: -rapid.seed explores further.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "4"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

func testPod(name, ownerKind string, annotations ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}}
	if ownerKind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: ownerKind, UID: "owner", Controller: new(true)}}
	}
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pair[0], pair[1])
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	return pod
}

func classify(options Options, pods ...*corev1.Pod) []podPlan {
	return classifier{Options: &options, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node1"}}, now: time.Now()}.all(pods)
}

func summary(plans []podPlan) (lines []string) {
	for _, item := range itemsOf(plans) {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(item.UID, " ", item.Action, " ", item.Wave)))
	}
	return lines
}

func TestWaves(t *testing.T) {
	dns, pinned := testPod("dns", "ReplicaSet"), testPod("pinned", "ReplicaSet", PriorityKey, "0")
	dns.Spec.PriorityClassName, pinned.Spec.PriorityClassName = "system-cluster-critical", "system-node-critical"
	pods := []*corev1.Pod{
		testPod("static", "Node", corev1.MirrorPodAnnotationKey, "hash", PriorityKey, "nonsense"),
		testPod("network", "DaemonSet", DisableEvictionKey, "true"),
		testPod("logs", "DaemonSet", PriorityKey, "-1"),
		dns, pinned,
		testPod("web", "ReplicaSet"),
		testPod("nine", "Job", aliases[PriorityKey], "9", DisableEvictionKey, "true"),
		testPod("ten", "Job", PriorityKey, "10", aliases[PriorityKey], "1"),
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
		if got := summary(classify(Options{}, testPod("p", "DaemonSet", PriorityKey, value))); got[0] != "p "+want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func TestAManifestDoesNotExcuseAControllersPod(t *testing.T) {
	options := Options{StaticPods: []types.NamespacedName{{Namespace: "default", Name: "etcd"}}}
	if got := classify(options, testPod("etcd-node1", "StatefulSet"))[0]; got.action != Evict {
		t.Errorf("%+v", got)
	}
}

func TestHigherPrioritiesAlwaysGoFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		priorities := rapid.SliceOf(rapid.Int64()).Draw(t, "priorities")
		var pods []*corev1.Pod
		for i, priority := range priorities {
			pods = append(pods, testPod(strconv.Itoa(i), "Job", PriorityKey, strconv.FormatInt(priority, 10)))
		}
		slices.Sort(priorities)
		for i, s := range classify(Options{OnlyAnnotated: rapid.Bool().Draw(t, "only")}, pods...) {
			if want := priorities[len(priorities)-1-i]; s.wave.priority != want || s.action != Evict {
				t.Fatalf("podPlan %d is %+v, want priority %d", i, s, want)
			}
		}
	})
}
