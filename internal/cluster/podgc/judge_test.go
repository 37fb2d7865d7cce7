package podgc

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/swab-gc/swab/internal/report"
)

// These are defaults: -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "5"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

var now = time.Unix(1_000_000, 0)

func TestReasons(t *testing.T) {
	rules := Rules{SucceededAfter: time.Minute, FailedAfter: time.Hour}
	ago := func(d time.Duration) int64 { return now.Add(-d).Unix() }
	for name, test := range map[string]struct {
		podState
		want report.Reason
	}{
		"running":                       {podState{pod: &pod{node: "n"}}, ""},
		"terminating":                   {podState{pod: &pod{node: "n", terminating: true}}, ""},
		"succeeded, perhaps 59.1 s ago": {podState{pod: &pod{succeeded: true, ended: ago(time.Minute)}}, ""},
		"succeeded long ago":            {podState{pod: &pod{succeeded: true, ended: ago(61 * time.Second)}}, SucceededLongAgo},
		"failed lately":                 {podState{pod: &pod{failed: true, ended: ago(time.Minute * 59)}}, ""},
		"failed long ago":               {podState{pod: &pod{failed: true}}, FailedLongAgo},
		"of an active Job":              {podState{pod: &pod{failed: true}, jobActive: true}, ""},
		"of an active Job, node gone":   {podState{pod: &pod{node: "n"}, jobActive: true, onNode: node{gone: true}}, NodeGone},
		"finished mirror":               {podState{pod: &pod{node: "n", succeeded: true, mirror: true}}, ""},
		"mirror, node gone":             {podState{pod: &pod{node: "n", mirror: true}, onNode: node{gone: true}}, NodeGone},
		"finished on a kept node":       {podState{pod: &pod{node: "n", failed: true}, onNode: node{keep: true}}, ""},
		"terminating, out of service":   {podState{pod: &pod{node: "n", terminating: true}, onNode: node{outOfService: true}}, NodeOutOfService},
		"running, out of service":       {podState{pod: &pod{node: "n"}, onNode: node{outOfService: true}}, ""},
		"kept, node gone":               {podState{pod: &pod{node: "n", keep: true}, onNode: node{gone: true}}, ""},
		"pending":                       {podState{pod: &pod{}}, ""},
		"held and finished":             {podState{pod: &pod{failed: true, terminating: true, held: true}}, ""},
		"held and never scheduled":      {podState{pod: &pod{terminating: true, held: true}}, NeverScheduled},
	} {
		if got := rules.reason(test.podState, now); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAPodEndsAtTheLastTimeItRecords(t *testing.T) {
	at := func(seconds int64) metav1.Time { return metav1.Unix(seconds, 0) }
	ended := func(seconds int64) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: at(seconds)}}}}
	}
	for want, status := range map[int64]corev1.PodStatus{
		100: {ContainerStatuses: ended(0)},
		110: {StartTime: new(at(110))},
		120: {ContainerStatuses: ended(115), InitContainerStatuses: ended(120)},
		130: {InitContainerStatuses: ended(105), Conditions: []corev1.PodCondition{{LastTransitionTime: at(130)}}},
	} {
		if got := endOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: at(100)}, Status: status}).Unix(); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestAJobIsActiveUntilCompleteOrFailed(t *testing.T) {
	for kind, ended := range map[batchv1.JobConditionType]bool{
		batchv1.JobComplete: true, batchv1.JobFailed: true, batchv1.JobSuspended: false, batchv1.JobFailureTarget: false,
	} {
		j := &batchv1.Job{Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: kind, Status: corev1.ConditionTrue}}}}
		if got := summarizeJob(j).ended; got != ended {
			t.Errorf("%s: ended is %v", kind, got)
		}
	}
}

func TestSeeingFewerPodsNeverDeletesMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all, some []podState
		for i := range rapid.IntRange(0, 30).Draw(t, "pods") {
			flip := func(what string) bool { return rapid.Bool().Draw(t, what) }
			p := &pod{name: fmt.Sprint(i), node: "n", created: rapid.Int64Range(0, 5).Draw(t, "created"), failed: flip("failed"), keep: rapid.IntRange(0, 3).Draw(t, "keep") == 0}
			p.evicted = p.failed && flip("evicted")
			if all = append(all, podState{pod: p}); flip("seen") {
				some = append(some, podState{pod: p})
			}
		}
		rules := Rules{Threshold: rapid.IntRange(1, 5).Draw(t, "threshold")}
		whole := rules.judge(all, now)
		for _, g := range rules.judge(some, now) {
			if !slices.Contains(whole, g) || g.keep || !g.finished() {
				t.Fatalf("%+v would go", *g.pod)
			}
		}
		counted := len(slices.DeleteFunc(all, func(s podState) bool { return s.keep || !s.failed }))
		if stay := counted - len(whole); stay != min(counted, rules.Threshold) {
			t.Fatalf("%d of %d stay", stay, counted)
		}
	})
}

func TestTheCapGoesToUrgentPodsThatHaveNotFailed(t *testing.T) {
	onMissingNode := func(uid types.UID) podState {
		return podState{pod: &pod{uid: uid, node: "n", created: 9}, onNode: node{gone: true}}
	}
	found := Rules{FailedAfter: time.Second}.judge([]podState{
		{pod: &pod{uid: "old", failed: true}}, onMissingNode("refused"), onMissingNode("done"), onMissingNode("urgent"),
	}, now)
	due, left, after := schedule(found, attempts{"refused": {failures: 1}, "done": {settled: true}, "vanished": {settled: true}}, 2)
	var picked []types.UID
	for _, g := range due {
		picked = append(picked, g.uid)
	}
	if !cmp.Equal(picked, []types.UID{"urgent", "old"}) || left != 1 || len(after) != 2 {
		t.Errorf("picked %v, left %d, and remembers %v", picked, left, after)
	}
}

func TestTheGracePeriodStartsOverWhenANodeComesBack(t *testing.T) {
	q := missingNodes{grace: time.Minute}
	both := map[string]bool{"gone": true, "flaps": true}
	q.update(both, now)
	q.forget(func(name string) bool { return name == "flaps" })
	q.update(both, now.Add(30*time.Second))
	later := now.Add(time.Minute)
	if q.expired("gone", later.Add(-time.Second)) || !q.expired("gone", later) || q.expired("flaps", later) || q.expired("never missed", later) {
		t.Errorf("the clocks are %v", q.since)
	}
}

func TestRulesAtZeroDoNotDeleteFinishedPods(t *testing.T) {
	if found := (Rules{}).judge([]podState{{pod: &pod{failed: true}}, {pod: &pod{succeeded: true}}}, now); len(found) > 0 {
		t.Errorf("%d pods would go", len(found))
	}
}

func TestTheThresholdTakesEvictedPodsAndThenTheOldest(t *testing.T) {
	var got []string
	for _, g := range (Rules{Threshold: 1}).judge([]podState{
		{pod: &pod{name: "new", succeeded: true, created: 2}}, {pod: &pod{name: "old", succeeded: true, created: 1}},
		{pod: &pod{name: "evicted", failed: true, evicted: true, created: 3}}, {pod: &pod{name: "running"}}, {pod: &pod{name: "mirror", failed: true, mirror: true}},
	}, now) {
		got = append(got, g.name+" "+string(g.reason))
	}
	if diff := cmp.Diff([]string{"evicted OverThreshold", "old OverThreshold"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatIsKeptOfAPod(t *testing.T) {
	deleted := func(grace int64, finalizers ...string) metav1.ObjectMeta {
		return metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now()), DeletionGracePeriodSeconds: &grace, Finalizers: finalizers}
	}
	ownedBy := func(refs ...metav1.OwnerReference) metav1.ObjectMeta { return metav1.ObjectMeta{OwnerReferences: refs} }
	ref := func(api, name string, controller bool) metav1.OwnerReference {
		return metav1.OwnerReference{APIVersion: api, Kind: "Job", Name: name, UID: types.UID(name), Controller: &controller}
	}
	for name, test := range map[string]struct {
		meta   metav1.ObjectMeta
		status corev1.PodStatus
		want   pod
	}{
		"evicted":                          {status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}, want: pod{failed: true, evicted: true}},
		"not evicted while it runs":        {status: corev1.PodStatus{Phase: corev1.PodRunning, Reason: "Evicted"}},
		"held by a finalizer":              {meta: deleted(0, "example.com/pin"), want: pod{terminating: true, held: true}},
		"not held during its grace period": {meta: deleted(30, "example.com/pin"), want: pod{terminating: true}},
		"not held without a finalizer":     {meta: deleted(0), want: pod{terminating: true}},
		"opted out":                        {meta: metav1.ObjectMeta{Labels: map[string]string{"swab.dev/keep": "true"}}, want: pod{keep: true}},
		"a mirror pod":                     {meta: metav1.ObjectMeta{Annotations: map[string]string{corev1.MirrorPodAnnotationKey: ""}}, want: pod{mirror: true}},
		"of the Job that controls it":      {meta: ownedBy(ref("batch/v1", "a", false), ref("batch/v1", "b", true), ref("batch/v1", "c", false)), want: pod{jobName: "b", jobUID: "b"}},
		"not of another group's Job":       {meta: ownedBy(ref("example.com/v1", "a", true))},
	} {
		test.meta.CreationTimestamp = metav1.Unix(0, 0)
		if got := summarizePod(&corev1.Pod{ObjectMeta: test.meta, Status: test.status}); got != test.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestANodeIsOutOfServiceOnlyIfTaintedAndNotReady(t *testing.T) {
	for _, test := range []struct {
		taint string
		ready corev1.ConditionStatus
		want  bool
	}{
		{corev1.TaintNodeOutOfService, corev1.ConditionUnknown, true},
		{corev1.TaintNodeOutOfService, corev1.ConditionTrue, false},
		{corev1.TaintNodeUnreachable, corev1.ConditionUnknown, false},
	} {
		n := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: test.taint}}}}
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: test.ready}}
		if got := summarizeNode(n).outOfService; got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
