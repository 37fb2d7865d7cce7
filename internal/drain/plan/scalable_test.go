package plan

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func scalable(resource schema.GroupVersionResource, counts Counts) *Scalable {
	o := &Scalable{Resource: resource}
	o.Namespace, o.Name, o.ResourceVersion, o.Spec.Counts = "default", "web", "7", counts
	return o
}

func TestRaisingACountAndPuttingItBack(t *testing.T) {
	count := func(n int32) *int32 { return &n }
	deployment := func() *Scalable { return scalable(Deployments, Counts{Replicas: count(1)}) }
	for name, c := range map[string]struct {
		o *Scalable
		// steps are +NODE, -NODE, = for someone who sets the count to 5, and ^ for one who sets the maximum to 20. The Deployment has 3 replicas under an autoscaler.
		steps, want string
		recorded    bool
	}{
		"once for each node":                  {deployment(), "+a +a", `{"replicas":2}`, true},
		"two nodes":                           {deployment(), "+a +b", `{"replicas":3}`, true},
		"one of them is done":                 {deployment(), "+a +b -a -a", `{"replicas":2}`, true},
		"both are":                            {deployment(), "+a +b -a -b", `{"replicas":1}`, false},
		"another node's is not ours to undo":  {deployment(), "+a -b", `{"replicas":2}`, true},
		"someone else's count stands":         {deployment(), "+a +b = -a", `{"replicas":5}`, false},
		"and is what a later surge restores":  {deployment(), "+a = +b -a -b", `{"replicas":5}`, false},
		"an autoscaler's minimum":             {scalable(Autoscalers, Counts{MinReplicas: count(1), MaxReplicas: count(9)}), "+a", `{"minReplicas":4,"maxReplicas":9}`, true},
		"and its maximum, if need be":         {scalable(Autoscalers, Counts{MinReplicas: count(1), MaxReplicas: count(3)}), "+a", `{"minReplicas":4,"maxReplicas":4}`, true},
		"both come back":                      {scalable(Autoscalers, Counts{MinReplicas: count(1), MaxReplicas: count(3)}), "+a -a", `{"minReplicas":1,"maxReplicas":3}`, false},
		"someone else's maximum stands alone": {scalable(Autoscalers, Counts{MinReplicas: count(1), MaxReplicas: count(3)}), "+a ^ +b -a -b", `{"minReplicas":1,"maxReplicas":20}`, false},
		"KEDA's minimum":                      {scalable(ScaledObjects, Counts{}), "+a", `{"minReplicaCount":4}`, true},
		"is absent again":                     {scalable(ScaledObjects, Counts{MaxReplicaCount: count(3)}), "+a -a", `{"maxReplicaCount":3}`, false},
	} {
		for _, step := range strings.Fields(c.steps) {
			switch step[0] {
			case '+':
				c.o.Raise(step[1:], 3, start)
			case '-':
				c.o.Restore(func(node string) bool { return node == step[1:] })
			case '^':
				c.o.Spec.MaxReplicas = count(20)
			default:
				c.o.Spec.Replicas = count(5)
			}
		}
		if got, _ := json.Marshal(c.o.Spec.Counts); string(got) != c.want || (len(c.o.Labels) > 0) != c.recorded || (len(c.o.Annotations) > 0) != c.recorded {
			t.Errorf("%s: got %s with %v, want %s", name, got, c.o.Annotations, c.want)
		}
	}
}

func TestARecordThatARollbackBroughtBackDoesNotCount(t *testing.T) {
	o := scalable(Deployments, Counts{Replicas: new(int32(1))})
	o.Raise("a", 1, start)
	if nodes, _ := o.RaisedFor(); !slices.Equal(nodes, []string{"a"}) {
		t.Fatalf("it is raised for %q", nodes)
	}
	o.Labels = nil
	if items := o.Restore(func(string) bool { return true }); len(items) > 0 || *o.Spec.Replicas != 2 {
		t.Errorf("%+v, and the count is %d", items, *o.Spec.Replicas)
	}
}

func TestAPatchNamesOnlyWhatASurgeChanges(t *testing.T) {
	o := scalable(ScaledObjects, Counts{MaxReplicaCount: new(int32(9))})
	o.Raise("a", 1, start)
	before := *o
	if o.Raise("a", 1, start); o.PatchFrom(&before) != nil {
		t.Error("a second raise for the same node is a write")
	}
	o.Restore(func(string) bool { return true })
	const want = `{"metadata":{"resourceVersion":"7","labels":{"swab.dev/surged":null},"annotations":{"swab.dev/surge-record":null}},"spec":{"minReplicaCount":null}}`
	if got := o.PatchFrom(&before); string(got) != want {
		t.Errorf("got %s", got)
	}
}
