//go:build linux

package collect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const seed, graphs, graphSize, deletions = 5, 20, 10, 3

// TestSameSurvivors plays the same random deletions under kube-controller-manager, under swab and under both.
func TestSameSurvivors(t *testing.T) {
	c := startCluster(t, lab.Options{})
	widgets, _ := c.define("Widget")
	kinds := []kind{configMaps, secrets, widgets, clusterRoles}
	builtIn := func(controllers string) {
		c.must(c.RestartManager(t.Context(), "--kube-api-qps=1000", "--kube-api-burst=1000", "--controllers="+controllers))
	}

	builtIn("garbage-collector-controller")
	want := c.inNewNamespace().play(kinds)
	if left := len(want[deletions]); left < graphs || left > len(want[0])-graphs*deletions {
		t.Fatalf("%d of %d objects survive, which tests too little", left, len(want[0]))
	}
	c.startCollector(gc.Options{})
	together := c.inNewNamespace().play(kinds)
	builtIn("ttl-controller")
	alone := c.inNewNamespace().play(kinds)

	for name, got := range map[string][]survivors{"beside the built-in collector": together, "alone": alone} {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("swab %s leaves other objects or references, round by round (-built-in +swab):\n%s", name, diff)
		}
	}
}

// survivors has the names of each object's owners.
type survivors map[string][]string

// play builds the graphs, and then deletes one object of each in every round. A round begins
// only when the last has ended, since racing deletions have no single right outcome.
func (c cluster) play(kinds []kind) []survivors {
	random := rand.New(rand.NewPCG(seed, 0))
	var all [][]object
	for g := range graphs {
		all = append(all, c.randomGraph(random, fmt.Sprintf("%s-g%d", c.namespace, g), kinds))
	}
	rounds := []survivors{c.awaitRest(kinds)}
	for range deletions {
		for _, graph := range all {
			// The same numbers are drawn whatever has survived, so that one difference does not hide the next.
			order, policy := random.Perm(graphSize), []metav1.DeletionPropagation{background, foreground, orphan}[random.IntN(3)]
			alive := func(i int) bool { return rounds[len(rounds)-1][c.shortName(graph[i].name)] != nil }
			if i := slices.IndexFunc(order, alive); i >= 0 {
				c.delete(graph[order[i]], policy)
			}
		}
		rounds = append(rounds, c.awaitRest(kinds))
	}
	return rounds
}

func (c cluster) shortName(name string) string { return strings.TrimPrefix(name, c.namespace+"-") }

// randomGraph has several owners for an object, references that do not block or that dangle, rings and both scopes.
func (c cluster) randomGraph(random *rand.Rand, name string, kinds []kind) []object {
	graph := make([]object, graphSize)
	for i := range graph {
		graph[i] = c.create(kinds[random.IntN(len(kinds))], fmt.Sprintf("%s-o%d", name, i))
	}
	for i, o := range graph {
		var refs []metav1.OwnerReference
		for _, j := range random.Perm(graphSize)[:random.IntN(5)] {
			// Left out are the intended differences: an object that owns itself, and a namespaced owner of a cluster-scoped object.
			if backwards := random.IntN(6) == 0; j != i && (j < i || backwards) && (graph[j].kind.clustered || !o.kind.clustered) {
				ref := graph[j].ref()
				ref.BlockOwnerDeletion = new(random.IntN(3) > 0)
				refs = append(refs, ref)
			}
		}
		if random.IntN(15) == 0 {
			refs = append(refs, absentOwner(clusterRoles).ref())
		}
		if len(refs) > 0 {
			c.setOwners(o, refs...)
		}
	}
	return graph
}

// awaitRest waits for a state that leaves a collector nothing to do: no object is terminating, and every owner exists.
func (c cluster) awaitRest(kinds []kind) (state survivors) {
	var previous survivors
	// The built-in collector looks for new types every 30 s.
	labtest.EventuallyWithin(c.t, labtest.LongTimeout, "the collector to finish", func() (err error) {
		// The lists are not made at one instant, so two sets of them must agree.
		previous = state
		if state, err = c.restingState(kinds); err == nil && !cmp.Equal(previous, state) {
			return fmt.Errorf("objects still change: %s", cmp.Diff(previous, state))
		}
		return err
	})
	// The built-in collector orphans only the dependents that it has seen.
	c.catchUp(kinds...)
	return state
}

func (c cluster) restingState(kinds []kind) (survivors, error) {
	objects := map[types.UID]unstructured.Unstructured{}
	for _, k := range kinds {
		for _, o := range c.list(k) {
			if strings.HasPrefix(o.GetName(), c.namespace) {
				objects[o.GetUID()] = o
			}
		}
	}
	state := survivors{}
	for _, o := range objects {
		if o.GetDeletionTimestamp() != nil {
			return nil, fmt.Errorf("%s is terminating, with %v", o.GetName(), o.GetFinalizers())
		}
		owners := []string{}
		for _, ref := range o.GetOwnerReferences() {
			if _, exists := objects[ref.UID]; !exists {
				return nil, fmt.Errorf("%s refers to %s, which is gone", o.GetName(), ref.Name)
			}
			owners = append(owners, c.shortName(ref.Name))
		}
		state[c.shortName(o.GetName())] = owners
	}
	return state, nil
}
