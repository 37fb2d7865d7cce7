//go:build linux

package explain

import (
	"fmt"
	"maps"
	"math/rand/v2"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab/labtest"
)

var graphKinds = []string{"rbac.authorization.k8s.io/v1 ClusterRole", "v1 ConfigMap", "v1 Secret"}

// awaitCollector returns once the built-in collector has collected new garbage of each kind, and so has seen all that came before.
func (c cluster) awaitCollector() {
	for _, kind := range append([]string{"v1 Pod"}, graphKinds...) {
		body := "metadata: {generateName: canary-, ownerReferences: [{apiVersion: v1, kind: Namespace, name: ghost, uid: ghost}]}"
		if kind == "v1 Pod" {
			body += ", " + podSpec(`""`, "schedulerName: none")
		}
		c.awaitGone(c.create(kind, "", body))
	}
}

// randomGraphs compares each preview with what kube-controller-manager then does.
func randomGraphs(c cluster) {
	const graphs, size = 18, 10
	random, all := rand.New(rand.NewPCG(7, 0)), make([][]object, graphs)
	for g := range all {
		for i := range size {
			// The first two are cluster-scoped, so that every reference is valid.
			kind, body := graphKinds[min(i/2, 1+random.IntN(2))], ""
			var owners []object
			for _, j := range random.Perm(i)[:min(i, random.IntN(3), 2)] {
				owners = append(owners, all[g][j])
			}
			// What a finalizer holds up in the foreground depends on the order of the collector's workers.
			if g%3 != 1 && random.IntN(6) == 0 {
				body = withFinalizer
			}
			all[g] = append(all[g], c.create(kind, fmt.Sprintf("g%d-%d", g, i), body, owners...))
		}
	}
	c.awaitCollector()
	first, last, outcomes := map[string]string{}, map[string]string{}, map[string]int{}
	for g, graph := range all {
		root, policy := graph[random.IntN(3)], []string{"background", "foreground", "orphan"}[g%3]
		var preview struct {
			Objects []struct {
				Name    string
				Outcome string `json:"fate"`
			}
		}
		c.document(fmt.Sprintf("tree %s/%s -n %s --cascade=%s", root.GetKind(), root.GetName(), c.ns, policy), &preview)
		for _, o := range graph {
			first[o.GetName()] = "alive"
		}
		for _, o := range preview.Objects {
			outcomes[o.Outcome]++
			if state, changes := map[string]string{"goes": "gone", "blocks": "terminating", "waits": "held"}[o.Outcome]; changes {
				first[o.Name], last[o.Name] = state, "gone"
			}
		}
		c.delete(root, []metav1.DeletionPropagation{background, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan}[g%3])
	}
	if c.t.Log(outcomes); outcomes["goes"] <= graphs || outcomes["survives"] < graphs/2 || outcomes["blocks"] == 0 {
		c.t.Fatalf("these outcomes test too little: %v", outcomes)
	}
	c.awaitStates(all, first)
	for _, graph := range all {
		for _, o := range graph {
			if live := c.get(o); live != nil && len(o.GetFinalizers()) > 0 {
				c.kubectl("patch", o.GetKind(), o.GetName(), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
			}
		}
	}
	maps.Copy(first, last)
	c.awaitStates(all, first)
}

// awaitStates checks twice, so that a survivor has had its chance to be collected.
func (c cluster) awaitStates(all [][]object, want map[string]string) {
	for range 2 {
		c.awaitCollector()
		// The built-in collector stalls for 30 s at a time on a type that another test has removed.
		labtest.EventuallyWithin(c.t, labtest.LongTimeout, "the collector to do as previewed", func() error {
			got := map[string]string{}
			for _, graph := range all {
				for _, o := range graph {
					switch name, live := o.GetName(), c.get(o); {
					case live == nil:
						got[name] = "gone"
					case want[name] == "held":
						got[name] = "held"
					case live.GetDeletionTimestamp() != nil:
						got[name] = "terminating"
					default:
						got[name] = "alive"
					}
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				return fmt.Errorf("(-preview +real):\n%s", diff)
			}
			return nil
		})
	}
}
