package plan

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func managedBy(manager, field string, at time.Time) nodeChange {
	return func(node *corev1.Node) {
		node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, Time: &metav1.Time{Time: at}, FieldsV1: metav1.NewFieldsV1(`{"f:` + field + `":{}}`)}}
	}
}

func TestUndrain(t *testing.T) {
	const foreign = "node1 keep ForeignCordon: stays cordoned, because swab did not cordon it; kubectl uncordon lifts that"
	const untainted = "node1 garbage DrainTaint removed: removed the taint swab.dev/draining"
	other := corev1.Taint{Key: "example.com/other"}
	for name, c := range map[string]struct {
		before   []nodeChange
		want     []string
		cordoned bool
	}{
		"undoes a drain":                     {[]nodeChange{uncordoned, Cordon, held, tainted(daemon("logs"))}, []string{untainted, "node1 garbage DrainCordon removed: uncordoned"}, false},
		"keeps a cordon that was there":      {[]nodeChange{Cordon, tainted()}, []string{untainted, foreign}, true},
		"keeps a cordon that replaced ours":  {[]nodeChange{uncordoned, Cordon, managedBy("kubectl", "unschedulable", start)}, []string{foreign}, true},
		"says when there is nothing to undo": {[]nodeChange{uncordoned}, []string{"node1 keep NotDrained: there is nothing to undo"}, false},
	} {
		node := testNode("node1", c.before...)
		node.Spec.Taints = append(node.Spec.Taints, other)
		if got := linesOf(Undrain(node)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if node.Spec.Unschedulable != c.cordoned || len(node.Annotations) > 0 || !slices.Equal(node.Spec.Taints, []corev1.Taint{other}) {
			t.Errorf("%s: the node is left with %+v and %v", name, node.Spec, node.Annotations)
		}
	}
}

func TestHolds(t *testing.T) {
	release := func(id string) nodeChange { return func(node *corev1.Node) { Release(node, id) } }
	for name, c := range map[string]struct {
		changes []nodeChange
		until   time.Time
		manager string
	}{
		"a hold lasts a minute":          {[]nodeChange{held}, start.Add(time.Minute), fieldManager},
		"by the server's clock":          {[]nodeChange{held, managedBy(fieldManager, holderKey, start.Add(time.Hour))}, start.Add(time.Hour + time.Minute), fieldManager},
		"an uncordoned node is not held": {[]nodeChange{uncordoned, held}, time.Time{}, fieldManager},
		"its run releases it":            {[]nodeChange{held, release("run")}, time.Time{}, taintManager},
		"another run does not":           {[]nodeChange{held, release("ru")}, start.Add(time.Minute), fieldManager},
		"a taint does not renew it":      {[]nodeChange{tainted()}, time.Time{}, taintManager},
	} {
		node := testNode("node1", c.changes...)
		if until, manager := HeldUntil(node), FieldManager(testNode("node1"), node); !until.Equal(c.until) || manager != c.manager {
			t.Errorf("%s: held until %v, and written by %s", name, until, manager)
		}
	}
}
