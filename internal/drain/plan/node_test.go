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
		"forgets who began it":               {[]nodeChange{uncordoned, begun("ann", "patch", 0)}, []string{"node1 garbage DrainCordon removed: uncordoned"}, false},
		"removes our label":                  {[]nodeChange{Exclude}, []string{"node1 garbage DrainLabel removed: removed the label " + corev1.LabelNodeExcludeBalancers, foreign}, true},
		"keeps a label that was there":       {[]nodeChange{foreignExclusion, Exclude}, []string{foreign}, true},
		"keeps a label that replaced ours":   {[]nodeChange{Exclude, managedBy("kubectl", corev1.LabelNodeExcludeBalancers, start)}, []string{foreign}, true},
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

func foreignExclusion(node *corev1.Node) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "")
}

func begun(user, reason string, after time.Duration) nodeChange {
	return func(node *corev1.Node) { Begin(node, user, reason, start.Add(after)) }
}

func TestTheRecordOfADrain(t *testing.T) {
	const ann, bob = `ann already began a drain of node1 at 2026-01-01T00:00:00Z, for the reason "kernel"`, "bob already began a drain of node1 at 2026-01-01T01:00:00Z"
	first, second := begun("ann", "kernel", 0), begun("bob", "", time.Hour)
	byKubectl := func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		managedBy("kubectl", "unschedulable", start)(node)
	}
	for name, c := range map[string]struct {
		changes []nodeChange
		want    string
	}{
		"there is none":                        {nil, ""},
		"the first stands":                     {[]nodeChange{uncordoned, first, second}, ann},
		"also under someone else's cordon":     {[]nodeChange{first, second}, ann},
		"it says that the drain runs":          {[]nodeChange{first, held}, ann + "; it was still running less than a minute ago"},
		"an uncordon ends it":                  {[]nodeChange{uncordoned, first, uncordoned}, ""},
		"the next drain replaces it then":      {[]nodeChange{uncordoned, first, uncordoned, second}, bob},
		"even after someone else has cordoned": {[]nodeChange{uncordoned, first, uncordoned, byKubectl, second}, bob},
		"an old server names nobody":           {[]nodeChange{begun("", "", 0)}, "someone already began a drain of node1 at 2026-01-01T00:00:00Z"},
	} {
		if got := earlierDrain(testNode("node1", c.changes...), start); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAQueuedNodeIsHeldWhileItsRunHoldsAnother(t *testing.T) {
	queued := func(id string, more ...nodeChange) *corev1.Node {
		return testNode("queued", append([]nodeChange{func(node *corev1.Node) { Queue(node, id) }}, more...)...)
	}
	runs := Runs{"killed": start.Add(-time.Second)}
	runs.Note(testNode("node1", held), start)
	runs.Note(queued("run"), start)
	if got := runs.HeldUntil(queued("run")); !got.Equal(start.Add(time.Minute)) || len(runs) != 1 {
		t.Errorf("it is held until %v, and the runs are %v", got, runs)
	}
	for _, free := range []*corev1.Node{queued("killed"), queued("run", uncordoned), testNode("other")} {
		if got := runs.HeldUntil(free); !got.IsZero() {
			t.Errorf("%v is held until %v", free.Annotations, got)
		}
	}
}
