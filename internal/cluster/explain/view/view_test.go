package view_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fakecluster"
)

type (
	objects = []fakecluster.Object
	failing = map[string]error
)

var (
	object = fakecluster.New

	owner = object("ConfigMap", "shop/owner")
	key   = object("Secret", "shop/key")
)

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func names(all []*owners.Object) string {
	var words []string
	for _, o := range all {
		words = append(words, view.NameFrom("shop", o))
	}
	return strings.Join(words, ", ")
}

func TestLoadGoesOnPastWhatItCannotRead(t *testing.T) {
	v := fakecluster.Cluster{
		Objects:    objects{owner, key, object("ConfigMap", "ops/elsewhere"), object("Node", "n1")},
		Errors:     failing{"secrets": fakecluster.ErrForbidden, "pods": errors.New("timeout")},
		FailedAPIs: map[schema.GroupVersion]error{{Group: "down.example.com", Version: "v1"}: errors.New("no answer")},
	}.View()
	v.Load(t.Context(), "shop")
	equal(t, "the graph", "configmap/owner", names(slices.Collect(v.Graph.Objects())))
	equal(t, "unseen", []report.Unseen{
		{Source: "down.example.com/v1", Error: "discovery failed: no answer", Remedy: "swab scan names the APIService and its backend"},
		{Source: "pods", Error: "timeout"},
		{Source: "secrets", Error: "forbidden: no access", Remedy: "ask for get and list on it"},
	}, v.Unseen())
}

func TestIncomplete(t *testing.T) {
	for name, c := range map[string]struct {
		cluster fakecluster.Cluster
		want    bool
	}{
		"all is readable":                       {},
		"a cluster-scoped type does not matter": {cluster: fakecluster.Cluster{Errors: failing{"nodes": fakecluster.ErrForbidden}}},
		"a type cannot be listed":               {fakecluster.Cluster{Errors: failing{"secrets": fakecluster.ErrForbidden}}, true},
		"an API is down":                        {fakecluster.Cluster{FailedAPIs: map[schema.GroupVersion]error{{Group: "down"}: errors.New("timeout")}}, true},
	} {
		equal(t, name, c.want, c.cluster.View().Incomplete(t.Context(), "shop"))
	}
}

func TestATypeIsListedOnce(t *testing.T) {
	cluster := fakecluster.Cluster{Objects: objects{key, object("Secret", "ops/other"), object("Pod", "shop/web")}, Errors: failing{}}
	v, visited := cluster.View(), 0
	for range 2 {
		v.LoadWithPods(t.Context(), "", func(*corev1.Pod) { visited++ })
	}
	cluster.Errors["secrets"] = errors.New("listed again")
	got, err := v.LoadType(t.Context(), corev1.Resource("secrets"), "shop")
	if names(got) != "secret/key" || err != nil || visited != 1 || v.Graph.Len() != 3 {
		t.Errorf("got %s, %v, with %d visits and %d objects", names(got), err, visited, v.Graph.Len())
	}
}

func TestContents(t *testing.T) {
	cluster := fakecluster.Cluster{Objects: objects{key, owner, object("Widget", "shop/a"), object("Widget", "ops/b"), object("Node", "n1")}}
	for want, of := range map[string]fakecluster.Object{
		"configmap/owner, secret/key, widget.example.com/a": object("Namespace", "shop"),
		"widget.example.com/b in ops, widget.example.com/a": object("CustomResourceDefinition", "widgets.example.com"),
		"": owner,
	} {
		equal(t, of.Meta.Name, want, names(cluster.View().Contents(t.Context(), of.InGraph())))
	}
}

func TestRefreshForgetsOnlyWhatIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		live objects
		err  error
		kept bool
	}{
		"keeps what exists":         {live: objects{key}, kept: true},
		"keeps what cannot be read": {err: fakecluster.ErrForbidden, kept: true},
		"forgets what is gone":      {},
		"forgets what was replaced": {live: objects{key.UID("uid-new")}},
	} {
		v := fakecluster.Cluster{Objects: c.live, Errors: failing{"secrets": c.err}}.View()
		v.Graph.Put(key.InGraph())
		detail := v.Detail(t.Context(), key.InGraph())
		if kept := v.Graph.Get(key.Meta.UID) != nil; kept != c.kept || !errors.Is(detail.Err, c.err) || (len(v.Unseen()) > 0) != (c.err != nil) {
			t.Errorf("%s: kept is %t, with %v and %v", name, kept, detail.Err, v.Unseen())
		}
	}
}

func TestDetailsOfADependent(t *testing.T) {
	dependent := key.Label("app", "web").Finalizers("example.com/cleanup").OwnedBy(owner).ManagedBy("operator").Created(time.Hour)
	v := fakecluster.Cluster{Objects: objects{dependent}}.View()
	equal(t, "detail", view.Detail{
		Labels: map[string]string{"app": "web"}, FinalizerManagers: map[string]string{"example.com/cleanup": "operator"}, OwnerManager: "operator",
	}, v.Detail(t.Context(), dependent.InGraph()))
	equal(t, "age", "60m", v.Since(v.CreatedAt(dependent.InGraph())))
	equal(t, "dependents", "secret/key", names(v.Dependents(owner.InGraph())))
}

func TestLiveVerdict(t *testing.T) {
	for want, cluster := range map[owners.Step]fakecluster.Cluster{
		owners.Keep: {Objects: objects{owner}}, owners.Delete: {}, owners.Hold: {Errors: failing{"configmaps": fakecluster.ErrForbidden}},
	} {
		v := cluster.View()
		equal(t, "step", want, v.LiveVerdict(t.Context(), key.OwnedBy(owner).InGraph()).Step)
		equal(t, "unseen", len(cluster.Errors), len(v.Unseen()))
	}
}

func TestReadTellsAbsentFromUnseen(t *testing.T) {
	type outcome struct{ Found, Absent, Unseen bool }
	for name, c := range map[string]struct {
		cluster fakecluster.Cluster
		want    outcome
	}{
		"found":                     {fakecluster.Cluster{Objects: objects{object("Node", "n1")}}, outcome{Found: true}},
		"absent":                    {want: outcome{Absent: true}},
		"forbidden is not absent":   {fakecluster.Cluster{Errors: failing{"nodes": fakecluster.ErrForbidden}}, outcome{Unseen: true}},
		"a stray 404 is not absent": {cluster: fakecluster.Cluster{Errors: failing{"nodes": apierrors.NewNotFound(schema.GroupResource{}, "")}}},
	} {
		v := c.cluster.View()
		node, absent := view.Read[corev1.Node](t.Context(), v, view.Nodes, "", "n1")
		equal(t, name, c.want, outcome{node != nil, absent, len(v.Unseen()) > 0})
	}
}

// oneItem lists the same item for every resource.
type oneItem struct {
	view.Cluster
	item runtime.Object
}

func (c oneItem) ListFull(_ context.Context, _ schema.GroupVersionResource, _, _ string, visit func(runtime.Object)) error {
	visit(c.item)
	return nil
}

func TestEachDoesNotSkipWhatItCannotDecode(t *testing.T) {
	for name, c := range map[string]struct {
		item runtime.Object
		good bool
	}{
		"the API type": {&corev1.Node{}, true},
		"JSON":         {&runtime.Unknown{Raw: []byte("{}")}, true},
		"another type": {item: &corev1.Pod{}},
		"bad JSON":     {item: &runtime.Unknown{Raw: []byte(`{"spec": 1}`)}},
	} {
		v, visited := view.New(oneItem{item: c.item}, &owners.Catalog{}, view.Shell{}), false
		err := view.Each(t.Context(), v, view.Nodes.WithVersion("v1"), "", "", func(*corev1.Node) { visited = true })
		equal(t, name, []bool{c.good, c.good, c.good}, []bool{visited, err == nil, len(v.Unseen()) == 0})
	}
}

func TestUsersOfAClaim(t *testing.T) {
	const named, ephemeral = "volumes: [{name: v, persistentVolumeClaim: {claimName: db-v}}]", "volumes: [{name: v, ephemeral: {}}]"
	pod, claim := object("Pod", "shop/db"), object("PersistentVolumeClaim", "shop/db-v").InGraph()
	for name, c := range map[string]struct {
		pod  fakecluster.Object
		want string
	}{
		"a pod that names it":             {pod.With("spec: {nodeName: n1, " + named + "}"), "pod/db"},
		"a finished pod":                  {pod.With("status: {phase: Failed}, spec: {nodeName: n1, " + named + "}"), "pod/db"},
		"a pod with an ephemeral volume":  {pod.With("spec: {nodeName: n1, " + ephemeral + "}"), "pod/db"},
		"not that pod once it has ended":  {pod: pod.DeletedAt(fakecluster.Now, 0).With("spec: {nodeName: n1, " + ephemeral + "}")},
		"not a pod that is not scheduled": {pod: pod.With("spec: {" + named + "}")},
		"not a pod in another namespace":  {pod: object("Pod", "ops/db").With("spec: {nodeName: n1, " + named + "}")},
	} {
		if users := (fakecluster.Cluster{Objects: objects{c.pod}}).View().UsersOf(t.Context(), claim); users == nil || names(users) != c.want {
			t.Errorf("%s: got %#v", name, users)
		}
	}
	if users := (fakecluster.Cluster{Errors: failing{"pods": fakecluster.ErrForbidden}}).View().UsersOf(t.Context(), claim); users != nil {
		t.Errorf("pods that cannot be read gave %#v, and not nil", users)
	}
}

func TestNodeReports(t *testing.T) {
	cluster := fakecluster.Cluster{Objects: objects{object("NodeReport", "n1").With("status: {stuck: 2}")}}
	count := func(v *view.View) []int {
		all, _ := v.NodeReports(t.Context())
		return []int{len(all), v.NodeReport(t.Context(), "n1").Status.Stuck, v.NodeReport(t.Context(), "n2").Status.Stuck, len(v.Unseen())}
	}
	equal(t, "with the CRD", []int{1, 2, 0, 0}, count(cluster.View()))
	equal(t, "without the CRD", []int{0, 0, 0, 0}, count(view.New(cluster, &owners.Catalog{}, view.Shell{})))
}

func TestResolve(t *testing.T) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(appsv1.SchemeGroupVersion.WithKind("Deployment"), meta.RESTScopeNamespace)
	for typed, want := range map[string]string{
		"Deployment": "deployments.apps", "deployments.v1.apps": "deployments.apps", "widget.example.com": "widgets.example.com",
		"deploymnet": `the server lists no type "deploymnet"; did you mean "deployment"?`, "zebra": `the server lists no type "zebra"`,
	} {
		found, err := fakecluster.Cluster{}.View().Resolve(mapper, typed)
		got := fmt.Sprint(err)
		if err == nil {
			got = found.String()
		}
		equal(t, typed, want, got)
	}
}

func TestNotFoundSuggestsOnlyACloseName(t *testing.T) {
	node := object("Node", "worker")
	v := fakecluster.Cluster{Objects: objects{owner, node, object("ConfigMap", "ops/others")}}.View()
	equal(t, "close", `there is no configmap "onwer" in namespace shop; did you mean "owner"?`, v.NotFound(t.Context(), owner.Type, "shop", "onwer").Error())
	equal(t, "elsewhere", `there is no configmap "other" in namespace shop`, v.NotFound(t.Context(), owner.Type, "shop", "other").Error())
	equal(t, "cluster-scoped", `there is no node "workers"; did you mean "worker"?`, v.NotFound(t.Context(), node.Type, "shop", "workers").Error())
	equal(t, "keys", "shop/owner worker", view.Key(owner.InGraph())+" "+view.Key(node.InGraph()))
}

func TestCommandsAreQuotedAndKeepToTheCluster(t *testing.T) {
	shell := view.Shell{Flags: []string{"--context=prod"}}
	for word, want := range map[string]string{
		"--type=json": "--type=json", "": "''", "=a": "'=a'", "$(false)": "'$(false)'", "it's": `'it'\''s'`, "a\x1b'!": `$'a\033\047\041'`,
	} {
		equal(t, word, "kubectl get secret/key "+want+" -n shop --context=prod", shell.Kubectl("get", key.InGraph(), word))
	}
}
