package check

import (
	"fmt"
	"go/build"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func expectViolations(t *testing.T, r *Record, want int) {
	t.Helper()
	if got := r.Violations(); len(got) != want {
		t.Fatalf("got %q, want %d violations", got, want)
	}
}

func TestSharesNoCodeWithSwab(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil || len(pkg.Imports) == 0 {
		t.Fatal("no imports were read:", err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, "swab") {
			t.Errorf("it imports %s", path)
		}
	}
}

func TestNoticesAnExceededBudget(t *testing.T) {
	p := &Pods{Record: NewRecord(), Guarded: "web", MinAvailable: 2}
	pods := make([]corev1.Pod, 3)
	for i := range pods {
		pods[i].UID, pods[i].Labels = types.UID(fmt.Sprint(i)), map[string]string{"app": "web"}
		pods[i].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	p.replace(pods)
	pods[0].DeletionTimestamp = new(metav1.Now())
	p.change(&pods[0], false)
	expectViolations(t, p.Record, 0)
	p.change(&pods[1], true)
	expectViolations(t, p.Record, 1)
}

func TestNoticesTheRemovalOfWhatWasInUseLater(t *testing.T) {
	r, id, noon := NewRecord(), strings.Repeat("a", 64), time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	log := fmt.Appendf(nil, `{"time": "2026-01-01T12:00:00Z", "msg": "removed", "kind": "cni-cache", "name": "lab-%s-eth0"}
{"time": "2026-01-01T12:00:00Z", "msg": "removed", "kind": "ipam", "name": "lab/10.0.0.2", "evidence": "reserved for sandbox %.12[1]s"}`, id)
	r.Live(noon.Add(-time.Second), id, id[:shortID])
	r.Removals(log)
	expectViolations(t, r, 0)
	r.Live(noon.Add(time.Second), id, id[:shortID])
	r.Removals(log)
	expectViolations(t, r, 2)
}

func TestNoticesAContainerThatOnlySwabCouldHaveEnded(t *testing.T) {
	process := map[need]bool{{pod: pod{name: "orphan"}, what: itsProcess}: true}
	n := &Node{Record: NewRecord(), unconfirmed: map[need]bool{}}
	n.compare(sample{kubelet: 1, met: process})
	n.compare(sample{kubelet: 1, power: 2})
	expectViolations(t, n.Record, 0)
	n.compare(sample{kubelet: 1, power: 2, met: process})
	n.compare(sample{kubelet: 1, power: 2})
	expectViolations(t, n.Record, 1)
}
