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
		situation
		want report.Reason
	}{
		"running":                       {situation{pod: &pod{node: "n"}}, ""},
		"terminating":                   {situation{pod: &pod{node: "n", terminating: true}}, ""},
		"succeeded, perhaps 59.1 s ago": {situation{pod: &pod{succeeded: true, ended: ago(time.Minute)}}, ""},
		"succeeded long ago":            {situation{pod: &pod{succeeded: true, ended: ago(61 * time.Second)}}, SucceededLongAgo},
		"failed lately":                 {situation{pod: &pod{failed: true, ended: ago(time.Minute * 59)}}, ""},
		"failed long ago":               {situation{pod: &pod{failed: true}}, FailedLongAgo},
		"of an active Job":              {situation{pod: &pod{failed: true}, jobActive: true}, ""},
		"of an active Job, node gone":   {situation{pod: &pod{node: "n"}, jobActive: true, onNode: node{gone: true}}, NodeGone},
		"finished mirror":               {situation{pod: &pod{node: "n", succeeded: true, mirror: true}}, ""},
		"mirror, node gone":             {situation{pod: &pod{node: "n", mirror: true}, onNode: node{gone: true}}, NodeGone},
		"finished on a kept node":       {situation{pod: &pod{node: "n", failed: true}, onNode: node{keep: true}}, ""},
		"held and finished":             {situation{pod: &pod{failed: true, terminating: true, held: true}}, ""},
		"held and never scheduled":      {situation{pod: &pod{terminating: true, held: true}}, NeverScheduled},
	} {
		if got := rules.reason(test.situation, now); got != test.want {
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
		if got := jobFacts(j).ended; got != ended {
			t.Errorf("%s: ended is %v", kind, got)
		}
	}
}

func TestSeeingFewerPodsNeverCondemnsMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all, some []situation
		for i := range rapid.IntRange(0, 30).Draw(t, "pods") {
			flip := func(what string) bool { return rapid.Bool().Draw(t, what) }
			p := &pod{name: fmt.Sprint(i), node: "n", created: rapid.Int64Range(0, 5).Draw(t, "created"), failed: flip("failed"), keep: rapid.IntRange(0, 3).Draw(t, "keep") == 0}
			p.evicted = p.failed && flip("evicted")
			if all = append(all, situation{pod: p}); flip("seen") {
				some = append(some, situation{pod: p})
			}
		}
		rules := Rules{Threshold: rapid.IntRange(1, 5).Draw(t, "threshold")}
		whole := rules.judge(all, now)
		for _, g := range rules.judge(some, now) {
			if !slices.Contains(whole, g) || g.keep || !g.finished() {
				t.Fatalf("%+v would go", *g.pod)
			}
		}
		counted := len(slices.DeleteFunc(all, func(s situation) bool { return s.keep || !s.failed }))
		if stay := counted - len(whole); stay != min(counted, rules.Threshold) {
			t.Fatalf("%d of %d stay", stay, counted)
		}
	})
}

func TestTheCapGoesToUrgentPodsThatHaveNotFailed(t *testing.T) {
	homeless := func(uid types.UID) situation {
		return situation{pod: &pod{uid: uid, node: "n", created: 9}, onNode: node{gone: true}}
	}
	found := Rules{FailedAfter: time.Second}.judge([]situation{
		{pod: &pod{uid: "old", failed: true}}, homeless("refused"), homeless("done"), homeless("urgent"),
	}, now)
	due, left, after := schedule(found, attempts{"refused": {setbacks: 1}, "done": {settled: true}, "vanished": {settled: true}}, 2)
	var picked []types.UID
	for _, g := range due {
		picked = append(picked, g.uid)
	}
	if !cmp.Equal(picked, []types.UID{"urgent", "old"}) || left != 1 || len(after) != 2 {
		t.Errorf("picked %v, left %d, and remembers %v", picked, left, after)
	}
}

func TestQuarantineStartsOverWhenANodeComesBack(t *testing.T) {
	q := quarantine{length: time.Minute}
	both := map[string]bool{"gone": true, "flaps": true}
	q.update(both, now)
	q.release(func(name string) bool { return name == "flaps" })
	q.update(both, now.Add(30*time.Second))
	later := now.Add(time.Minute)
	if q.over("gone", later.Add(-time.Second)) || !q.over("gone", later) || q.over("flaps", later) || q.over("never missed", later) {
		t.Errorf("the clocks are %v", q.since)
	}
}
