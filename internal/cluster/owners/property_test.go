package owners_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// With everything in foreground deletion, an object may go exactly when all that it waits for also waits for it.
func TestOnlyRealCyclesAreBroken(t *testing.T) {
	const size = 6
	broken := 0
	for seed := range uint64(2000) {
		random, j := rand.New(rand.NewPCG(seed, 0)), newJudge()
		var waitsFor [size][size]bool
		var objects []*owners.Object
		for dependent := range size {
			o := widget(fmt.Sprint(dependent))
			for _, owner := range random.Perm(size)[:random.IntN(3)] {
				ref := widget("", fmt.Sprint(owner)).Owners[0]
				waitsFor[owner][dependent] = random.IntN(5) > 0
				ref.BlockOwnerDeletion = new(waitsFor[owner][dependent])
				o.Owners = append(o.Owners, ref)
			}
			objects = append(objects, terminating(o, metav1.FinalizerDeleteDependents))
			j.Graph.Put(o)
		}
		for via := range size {
			for from := range size {
				for to := range size {
					waitsFor[from][to] = waitsFor[from][to] || waitsFor[from][via] && waitsFor[via][to]
				}
			}
		}
		for i, o := range objects {
			want := owners.DependentsGone
			if slices.Contains(waitsFor[i][:], true) {
				want = owners.CycleBroken
			}
			for other := range size {
				if waitsFor[i][other] && !waitsFor[other][i] {
					want = ""
				}
			}
			if v := j.Verdict(o); v.Reason != want || (v.Step == owners.Wait) != (want == "") {
				t.Fatalf("seed %d, object %d: got %s, want the reason %q", seed, i, summary(v), want)
			}
			if want == owners.CycleBroken {
				broken++
			}
		}
	}
	if broken == 0 {
		t.Error("no graph had a cycle")
	}
}
