package why_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/test/fakecluster"
)

// mentions checks parts of what a person is told, up to the command swab fix. A part that begins with "!" must not be there.
func mentions(t *testing.T, c testCase, parts ...string) {
	t.Helper()
	v, first := c.view(), c.objects[0]
	o, err := v.Get(t.Context(), first.Type, first.Meta.Namespace, first.Meta.Name)
	if err != nil {
		t.Fatal(err)
	}
	causes := why.Explain(t.Context(), v, o)
	text := strings.Join(append(why.Lines(causes), why.Ending(v, o, causes)...), "\n") + "\n"
	for _, part := range parts {
		if part, absent := strings.CutPrefix(part, "!"); strings.Contains(text, part) == absent {
			t.Errorf("%q is there: %v, in\n%s", part, absent, text)
		}
	}
}

func TestKeepingAnObjectRemovesEveryDeadReference(t *testing.T) {
	key := object("Secret", "shop/key").OwnedBy(object("ConfigMap", "shop/a"), object("ConfigMap", "shop/b"))
	mentions(t, testCase{objects: objects{key}}, "remove all 2 references", `{"op":"remove","path":"/metadata/ownerReferences/1"},`, `{"op":"remove","path":"/metadata/ownerReferences/0"}]`)
}

func TestTheLastLineIsTheFixCommand(t *testing.T) {
	crd, widget := object("CustomResourceDefinition", "widgets.example.com").Deleted(why.InstanceCleanup), object("Widget", "shop/a").Deleted(cleanup).ManagedBy("shop-operator")
	const fix = "    swab fix customresourcedefinition.apiextensions.k8s.io/widgets.example.com"
	mentions(t, testCase{objects: append(objects{crd}, fakecluster.Many(40, widget)...)},
		"Remove the finalizer, for all 40 objects.\n"+fix+" --apply --remove-finalizer=example.com/cleanup\n",
		"Stuck since 2030-01-01T11:00:00Z (60m ago).", "--apply:\n"+fix+" --remove-finalizer=example.com/cleanup\n")
	operator := object("Deployment", "ops/shop-operator")
	mentions(t, testCase{objects: objects{crd, widget, operator.With("spec: {replicas: 0}")}}, fix+"\n", "!--remove-finalizer")
	mentions(t, testCase{objects: objects{crd, widget, operator.With("status: {readyReplicas: 1}")}}, "!swab fix")
}

func TestKnownFinalizers(t *testing.T) {
	for finalizer, want := range map[string][]string{
		"service.kubernetes.io/load-balancer-cleanup": {"handled by the cloud controller manager", "load balancer, its address"},
		"resources-finalizer.argocd.argoproj.io":      {"Argo CD's application controller", "argocd-application-controller in ops", "the Application deployed keeps running"},
		"finalizers.fluxcd.io":                        {"handled by Flux", "what Flux applied"},
		"finalizer.managedresource.crossplane.io":     {"its Crossplane provider", "the resource in the cloud stays"},
		"controller.cattle.io/namespace-auth":         {"handled by Rancher", "that Rancher made"},
	} {
		mentions(t, testCase{objects: objects{object("Widget", "shop/a").Deleted(finalizer), object("StatefulSet", "ops/argocd-application-controller")}}, want...)
	}
}

func TestAClaimsDataIsProtectedFirst(t *testing.T) {
	claim := object("PersistentVolumeClaim", "shop/data").Deleted(why.ClaimProtection).With("spec: {volumeName: disk}")
	pod := object("Pod", "shop/db").With("spec: {nodeName: n1, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}")
	with := func(policy string) objects {
		return objects{claim, pod, object("PersistentVolume", "disk").With("spec: {persistentVolumeReclaimPolicy: " + policy + "}")}
	}
	mentions(t, testCase{objects: with("Delete")}, "Next: Set the volume disk to Retain", "Then: Delete the pod", "--delete-pod=shop/db")
	mentions(t, testCase{objects: with("Retain")}, "Next: Delete the pod", "!Retain")
	mentions(t, testCase{objects: with("Delete"), errors: failing{"persistentvolumes": fakecluster.ErrForbidden}}, "data goes too if", "!swab fix")
}

func TestPolicies(t *testing.T) {
	const deletes = `resourceRules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [secrets]%s}]`
	with := func(rule, binding string) testCase {
		return testCase{objects: objects{
			object("Namespace", "shop").Deleted(), object("Secret", "shop/key"),
			object("ValidatingAdmissionPolicy", "keep").With("spec: {validations: [{message: keys stay}], matchConstraints: {" + fmt.Sprintf(deletes, rule) + "}}"),
			object("ValidatingAdmissionPolicyBinding", "all").With("spec: {policyName: keep, " + binding + "}"),
		}}
	}
	const denies = "validationActions: [Deny]"
	mentions(t, with("", denies), `the policy keep must allow each delete of secrets, and may be refusing this one with "keys stay" [PolicySuspected]`, "!swab fix")
	for _, c := range []testCase{
		with("", "validationActions: [Warn]"), with(", resourceNames: [other]", denies),
		with("", denies+", matchResources: {objectSelector: {matchLabels: {a: b}}}"), with("", denies+", matchResources: {excludeR"+fmt.Sprintf(deletes, "")[1:]+"}"),
	} {
		mentions(t, c, "!PolicySuspected", "CleanupPending")
	}
}

func TestANamespaceWaitsForATypeThatCannotBeWatched(t *testing.T) {
	mentions(t, testCase{objects: objects{object("Namespace", "shop").Deleted(), object("Snapshot", "shop/a").Deleted(cleanup)}}, "snapshot.example.com/a in shop is being deleted")
}

func TestAProjectIsItsNamespace(t *testing.T) {
	all := objects{object("Project", "shop").Deleted(), object("Namespace", "shop").Deleted(), object("Widget", "shop/a").Deleted(cleanup)}
	mentions(t, testCase{objects: all}, "namespace/shop is being deleted, and waits for 1 object", "!project")
	v := testCase{objects: all}.view()
	if v.Load(t.Context(), ""); v.Graph.Len() != 2 || v.Graph.Get("uid-shop").Type.Kind != "Namespace" {
		t.Errorf("the graph has %d objects, and %v", v.Graph.Len(), v.Graph.Get("uid-shop"))
	}
}

func TestAnObjectThatHasOutlivedItsNamespace(t *testing.T) {
	mentions(t, testCase{objects: objects{object("Widget", fakecluster.GoneNamespace+"/a").Deleted(cleanup)}}, "[NamespaceGone]", "kubectl create namespace gone", "!swab fix")
}

func TestNodes(t *testing.T) {
	node, cordoned := object("Node", "n1"), object("Node", "n1").With("spec: {unschedulable: true}")
	bare := object("Pod", "shop/web").With("spec: {nodeName: n1}")
	for _, c := range []testCase{
		{name: "empty", objects: objects{node, nodeReport("13", "")}, want: "keep NotDeleted, keep NotDeleted, "},
		{name: "in service", objects: append(objects{node}, fakecluster.Many(2, bare)...), want: "keep NoController, "},
		{name: "cordoned", objects: objects{cordoned, bare}, want: "stuck NoController, "},
		{name: "a pod that does not stop", objects: objects{cordoned, bare.Deleted()}, want: "stuck PodNotStopping, "},
		{name: "a stale report", objects: objects{node, nodeReport("11", "")}, want: "keep NotDeleted, unknown ReportStale, "},
		{name: "pods unseen", objects: objects{node}, errors: failing{"pods": fakecluster.ErrForbidden}, want: "unknown Unreadable, "},
	} {
		v, got := c.view(), ""
		causes := why.Explain(t.Context(), v, node.InGraph())
		for _, cause := range causes {
			got += fmt.Sprintf("%s %s, ", cause.Verdict, cause.Reason)
		}
		if diff := cmp.Diff(c.want, got+why.FixCommand(v.Shell, node.InGraph(), causes)); diff != "" {
			t.Errorf("%s: %s", c.name, diff)
		}
	}
}
