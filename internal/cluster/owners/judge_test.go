package owners_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

func TestStateOfAReference(t *testing.T) {
	in := func(namespace string, o *owners.Object) *owners.Object {
		o.Namespace = namespace
		return o
	}
	misnamed, unread := widget("x", "solid"), widget("x", "absent")
	misnamed.Owners[0].Name = "other"
	for name, c := range map[string]struct {
		dependent *owners.Object
		// read is whether a live read has found no owner.
		read    bool
		want    owners.State
		problem string
	}{
		"an owner that exists":                                {widget("x", "solid"), false, owners.Solid, ""},
		"an owner that was seen to go":                        {widget("x", "gone"), false, owners.Dangling, ""},
		"does not take an unknown owner for gone":             {unread, false, owners.Unread, ""},
		"an owner that a live read did not find":              {unread, true, owners.Dangling, ""},
		"does not trust a UID with another name":              {misnamed, false, owners.Unread, ""},
		"does not take a failed read for absence":             {widget("x", "unknown"), false, owners.Unknown, "may exist, as 503"},
		"does not use a deletion in another namespace":        {in("other", widget("x", "gone")), false, owners.Unread, ""},
		"an owner in another namespace is absent":             {in("other", widget("x", "solid")), true, owners.Dangling, `is not in namespace "other"`},
		"an orphaning owner counts from any namespace":        {in("other", widget("x", "orphaning")), false, owners.Orphaning, `is not in namespace "other"`},
		"a cluster-scoped dependent of a namespaced kind":     {in("", widget("x", "gone")), false, owners.Invalid, "cannot own a cluster-scoped object"},
		"the same, at a version that is not served":           {in("", widget("x", "old-absent")), false, owners.Invalid, "cannot own a cluster-scoped object"},
		"a version that is not served, and an owner that is":  {widget("x", "old-solid"), false, owners.Solid, ""},
		"a version that is not served, and no owner":          {widget("x", "old-gone"), false, owners.Dangling, "was found in no other"},
		"a version that is not served, and a waiting owner":   {widget("x", "old-waiting"), false, owners.Waiting, "is in foreground deletion"},
		"a version that is not served, and an owner restored": {widget("x", "old-replaced"), false, owners.Replaced, "widgets.example.com shop/other has that name"},
	} {
		j, ref := oneOfEach(), c.dependent.Owners[0]
		if c.read {
			j.Graph.Absent(j.Link(c.dependent, ref).Address)
		}
		link := j.Link(c.dependent, ref)
		if problem := link.Problem(); link.State != c.want || !strings.Contains(problem, c.problem) || c.problem == "" && problem != "" {
			t.Errorf("%s: got %s and %q, want %s and %q", name, link.State, problem, c.want, c.problem)
		}
	}
}

func TestADependentThatCannotHaveItsOwnerIsHeld(t *testing.T) {
	o := widget("x", "gone")
	o.Namespace = ""
	if got := summary(oneOfEach().Verdict(o)); got != "hold OwnerRefInvalidNamespace" {
		t.Errorf("got %q", got)
	}
}

func TestVerdictOfATerminatingObject(t *testing.T) {
	const orphan, foreground = metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents
	blocking, loose, foreign := widget("child", "x"), widget("child", "x"), widget("child", "x")
	loose.Owners[0].BlockOwnerDeletion, foreign.Namespace = nil, "other"
	for name, c := range map[string]struct {
		object, dependent *owners.Object
		want              string
	}{
		"does not delete it again":                           {terminating(widget("x", "gone"), "example.com/pin"), nil, "keep"},
		"detaches it from an orphaning owner":                {terminating(widget("x", "orphaning", "solid"), "example.com/pin"), nil, "detach Orphaned solid"},
		"ends an orphan deletion with no dependent":          {terminating(widget("x"), orphan), nil, "release DependentsDetached"},
		"does not end an orphan deletion with any dependent": {terminating(widget("x"), orphan), loose, "wait"},
		"ends a foreground deletion with no dependent":       {terminating(widget("x"), foreground), nil, "release DependentsGone"},
		"does not end a foreground deletion that is blocked": {terminating(widget("x"), foreground), blocking, "wait"},
		"does not wait for a dependent that does not block":  {terminating(widget("x"), foreground), loose, "release DependentsGone"},
		"does not wait for a dependent in another namespace": {terminating(widget("x"), foreground), foreign, "release DependentsGone"},
	} {
		j := oneOfEach()
		if j.Graph.Put(c.object); c.dependent != nil {
			j.Graph.Put(c.dependent)
		}
		v := j.Verdict(c.object)
		if got := summary(v); got != c.want || v.Step == owners.Release && v.Finalizer != c.object.Finalizers[0] || v.Step == owners.Wait && v.Blocker != c.dependent {
			t.Errorf("%s: got %q, the finalizer %q and the blocker %v; want %q", name, got, v.Finalizer, v.Blocker, c.want)
		}
	}
}

func TestOrphanCheck(t *testing.T) {
	broken := &owners.Unseen{Resource: widgets.GroupResource(), Err: errors.New("503")}
	removed := &owners.Unseen{Resource: widgets.GroupResource(), Err: apierrors.NewNotFound(widgets.GroupResource(), "")}
	discovery, child := errors.New("discovery is down"), widget("child", "x")
	if !(owners.OrphanCheck{Retries: 10}).Passed() {
		t.Error("a check that found nothing did not pass")
	}
	for name, c := range map[string]struct {
		check           owners.OrphanCheck
		resource, cause string
	}{
		"reports a broken type at once":          {owners.OrphanCheck{Err: broken}, "widgets.example.com", "cannot be read: 503"},
		"does not report a 404 at first":         {owners.OrphanCheck{Err: removed, Retries: 2}, "", "<nil>"},
		"reports a 404 that lasts":               {owners.OrphanCheck{Err: removed, Retries: 3}, "widgets.example.com", "not found"},
		"does not report a watch that is behind": {owners.OrphanCheck{Dependent: child, Retries: 5}, "", "<nil>"},
		"reports a watch that stays behind":      {owners.OrphanCheck{Dependent: child, Retries: 6}, "widgets.example.com", "shop/child is a dependent"},
		"does not report discovery at first":     {owners.OrphanCheck{Err: discovery, Retries: 2}, "", "<nil>"},
		"reports discovery that stays down":      {owners.OrphanCheck{Err: discovery, Retries: 3}, "", "discovery is down"},
	} {
		if resource, cause := c.check.Cause(); c.check.Passed() || resource != c.resource || !strings.Contains(fmt.Sprint(cause), c.cause) {
			t.Errorf("%s: passed is %t, with %q and %v", name, c.check.Passed(), resource, cause)
		}
	}
}

func TestARingThatClosesAfterAVerdictIsSeen(t *testing.T) {
	j := newJudge()
	put := func(name string, ownerNames ...string) {
		j.Graph.Put(terminating(widget(name, ownerNames...), metav1.FinalizerDeleteDependents))
	}
	put("a")
	put("b", "a")
	put("c", "b")
	before := summary(j.Verdict(j.Graph.Get("b")))
	put("a", "c")
	if after := summary(j.Verdict(j.Graph.Get("b"))); before != "wait" || after != "release CycleBroken" {
		t.Errorf("got %q and then %q", before, after)
	}
}
