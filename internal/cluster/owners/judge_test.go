package owners_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

var widgets = &owners.Type{
	GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"},
	Kind:                 "Widget", Namespaced: true, Versions: []string{"v1"},
}

func newJudge() owners.Judge {
	return owners.Judge{Graph: owners.NewGraph(), Catalog: owners.NewCatalog([]*owners.Type{widgets}, nil), Reads: map[owners.Address]owners.Read{}}
}

// widget's owners are named by UID. One that begins with "old" is referred to at a version that is not served.
func widget(name string, ownerNames ...string) *owners.Object {
	o := &owners.Object{Type: widgets, UID: types.UID(name), Namespace: "shop", Name: name}
	for _, owner := range ownerNames {
		ref := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Widget", Name: owner, UID: types.UID(owner), BlockOwnerDeletion: new(true)}
		if strings.HasPrefix(owner, "old") {
			ref.APIVersion += "beta1"
		}
		o.Owners = append(o.Owners, ref)
	}
	return o
}

func terminating(o *owners.Object, finalizer string) *owners.Object {
	o.DeletedAt, o.Finalizers = new(metav1.Now()), []string{finalizer}
	return o
}

// oneOfEach has an owner in each state, named after it.
func oneOfEach() owners.Judge {
	j := newJudge()
	for _, prefix := range []string{"", "old-"} {
		j.Graph.Put(widget(prefix + "solid"))
		j.Graph.Put(terminating(widget(prefix+"waiting"), metav1.FinalizerDeleteDependents))
		j.Graph.Deleted(widget(prefix + "gone"))
	}
	j.Graph.Put(terminating(widget("orphaning"), metav1.FinalizerOrphanDependents))
	j.Graph.Put(terminating(widget("pinned"), "example.com/pin"))
	j.Graph.Put(widget("forgotten"))
	j.Graph.Forget("forgotten")
	for name, read := range map[string]owners.Read{"unknown": {Err: errors.New("503")}, "old-gone": {}, "old-replaced": {Namesake: widget("other")}} {
		probe := widget("probe", name)
		j.Reads[j.Link(probe, probe.Owners[0]).Address] = read
	}
	return j
}

func summary(v owners.Verdict) string {
	words := []string{string(v.Step), string(v.Reason), string(v.Policy)}
	for _, ref := range v.Remaining {
		words = append(words, ref.Name)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestVerdictOfADependent(t *testing.T) {
	for _, c := range []struct{ owners, want, onRequest string }{
		{"", "keep", ""},
		{"solid", "keep", ""},
		{"pinned", "keep", ""},
		{"forgotten", "look", ""},
		{"gone forgotten", "look", ""},
		{"gone", "delete OwnersGone Background", ""},
		{"gone waiting", "delete OwnerWaiting Background", ""},
		{"gone solid waiting unknown", "detach StaleReferences solid unknown", ""},
		{"gone unknown", "hold OwnerUnknown", ""},
		{"orphaning gone waiting", "detach Orphaned", ""},
		{"orphaning unknown", "hold OwnerUnknown", ""},
		{"orphaning unknown solid", "detach Orphaned unknown solid", ""},
		{"old-solid gone", "detach StaleReferences old-solid", ""},
		{"old-gone", "hold OwnerUnserved", "delete OwnersGone Background"},
		{"old-waiting", "hold OwnerUnserved", "delete OwnerWaiting Background"},
		{"old-gone solid", "keep", "detach StaleReferences solid"},
		{"old-replaced gone", "hold OwnerReplaced", ""},
		{"old-replaced waiting", "detach StaleReferences old-replaced", ""},
	} {
		j := oneOfEach()
		for _, j.CollectUnserved = range []bool{false, true} {
			if j.CollectUnserved && c.onRequest != "" {
				c.want = c.onRequest
			}
			if got := summary(j.Verdict(widget("x", strings.Fields(c.owners)...))); got != c.want {
				t.Errorf("owners %q, CollectUnserved %t: got %q, want %q", c.owners, j.CollectUnserved, got, c.want)
			}
		}
	}
}

func TestPolicyOfADelete(t *testing.T) {
	for _, c := range []struct {
		owner, finalizer string
		hasDependents    bool
		want             metav1.DeletionPropagation
	}{
		{"gone", "example.com/pin", true, metav1.DeletePropagationBackground},
		{"gone", metav1.FinalizerOrphanDependents, true, metav1.DeletePropagationOrphan},
		{"gone", metav1.FinalizerDeleteDependents, false, metav1.DeletePropagationForeground},
		{"waiting", "example.com/pin", true, metav1.DeletePropagationForeground},
		{"waiting", metav1.FinalizerOrphanDependents, false, metav1.DeletePropagationOrphan},
	} {
		j, o := oneOfEach(), widget("x", c.owner)
		if o.Finalizers = []string{c.finalizer}; c.hasDependents {
			j.Graph.Put(widget("child", "x"))
		}
		if got := j.Verdict(o).Policy; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestPruneKeepsAProofWhileItIsReferredTo(t *testing.T) {
	j := newJudge()
	j.Graph.Put(widget("child", "needed"))
	j.Graph.Deleted(widget("needed"))
	j.Graph.Deleted(widget("unneeded"))
	for _, want := range []string{"delete delete", "delete look"} {
		j.Graph.Prune()
		if got := fmt.Sprintf("%s %s", j.Verdict(widget("x", "needed")).Step, j.Verdict(widget("x", "unneeded")).Step); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
