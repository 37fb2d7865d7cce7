package why_test

import (
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fakecluster"
)

const updatesOfConfigMaps = `rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`

// awaitsUpdate only needs the collector to remove its finalizer.
var awaitsUpdate = object("ConfigMap", "shop/owner").Label("tier", "web").Deleted(metav1.FinalizerDeleteDependents)

func webhook(fields string) fakecluster.Object {
	return object("ValidatingWebhookConfiguration", "policy").With("webhooks: [{name: check.example.com, clientConfig: {service: {namespace: ops, name: policy}}, " + fields + "}]")
}

func TestWebhooks(t *testing.T) {
	hook, service := webhook(updatesOfConfigMaps), object("Service", "ops/policy")
	endpoints := object("EndpointSlice", "ops/policy-1").Label(discoveryv1.LabelServiceName, "policy")
	run(t, []testCase{
		{name: "names a webhook whose Service is gone", objects: objects{awaitsUpdate, hook}, want: `
stuck: validatingwebhookconfiguration policy
configmap/owner in shop is being deleted in the foreground, and has no dependent left to wait for
  → the webhook check.example.com must allow each update of configmaps, and its service/policy in ops does not exist [WebhookDown]
Next: Install or start what served it.
  Risk: none beyond running it again.
Last resort: Remove the webhook.
    kubectl patch validatingwebhookconfiguration/policy --type=json -p '[{"op":"test","path":"/webhooks/0/name","value":"check.example.com"},{"op":"remove","path":"/webhooks/0"}]'
  Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.`},
		{name: "names the stopped workload behind a webhook", objects: objects{
			awaitsUpdate, webhook(updatesOfConfigMaps + ", matchConditions: [{name: c, expression: e}]"), service.With("spec: {selector: {app: policy}}"),
			endpoints.With("endpoints: [{conditions: {ready: false}}]"), object("EndpointSlice", "ops/other").With("endpoints: [{}]"), object("Deployment", "ops/other"),
			object("StatefulSet", "ops/server").With("spec: {replicas: 0, template: {metadata: {labels: {app: policy}}}}"),
		}, want: `
stuck: validatingwebhookconfiguration policy
configmap/owner in shop is being deleted in the foreground, and has no dependent left to wait for
  → the webhook check.example.com must allow each update of configmaps that meets its conditions, as this one may, and its service/policy in ops has no ready endpoint, and statefulset.apps/server is scaled to 0 [WebhookDown]
Next: Start it again.
    kubectl scale statefulset.apps/server --replicas=1 -n ops
  Risk: it resumes all its work, and someone may have stopped it on purpose.
Last resort: Remove the webhook.
    kubectl patch validatingwebhookconfiguration/policy --type=json -p '[{"op":"test","path":"/webhooks/0/name","value":"check.example.com"},{"op":"remove","path":"/webhooks/0"}]'
  Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.`},
		{name: "does not call a webhook down that has an endpoint", objects: objects{awaitsUpdate, hook, service, endpoints.With("endpoints: [{}]")}, want: `
stuck: validatingwebhookconfiguration policy
configmap/owner in shop is being deleted in the foreground, and has no dependent left to wait for
  → the webhook check.example.com must allow each update of configmaps, and may be refusing this one [WebhookSuspected]
Next: See whether the change is refused, with a dry run.
    kubectl patch configmap/owner --dry-run=server --type=merge -p '{"metadata":{"finalizers":null}}' -n shop
  Risk: none, nothing is stored.
Last resort: Remove the webhook.
    kubectl patch validatingwebhookconfiguration/policy --type=json -p '[{"op":"test","path":"/webhooks/0/name","value":"check.example.com"},{"op":"remove","path":"/webhooks/0"}]'
  Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.`},
		{name: "does not call a webhook down whose Service cannot be read", objects: objects{awaitsUpdate, hook}, errors: failing{"get services": fakecluster.ErrForbidden}, want: `
stuck: validatingwebhookconfiguration policy
configmap/owner in shop is being deleted in the foreground, and has no dependent left to wait for
  → the webhook check.example.com must allow each update of configmaps, and may be refusing this one [WebhookSuspected]
Next: See whether the change is refused, with a dry run.
    kubectl patch configmap/owner --dry-run=server --type=merge -p '{"metadata":{"finalizers":null}}' -n shop
  Risk: none, nothing is stored.
Last resort: Remove the webhook.
    kubectl patch validatingwebhookconfiguration/policy --type=json -p '[{"op":"test","path":"/webhooks/0/name","value":"check.example.com"},{"op":"remove","path":"/webhooks/0"}]'
  Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.
unseen: services`},
		{name: "names a webhook that stops a namespace from being emptied", objects: objects{
			object("Namespace", "shop").Deleted(), object("Secret", "shop/key"), service,
			webhook(`rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]`),
		}, want: `
stuck: validatingwebhookconfiguration policy
namespace/shop is being deleted, and waits for 1 object
  → secret/key in shop has not been deleted
  → the webhook check.example.com must allow each delete of secrets, and its service/policy in ops has no ready endpoint [WebhookDown]
Next: Install or start what served it.
  Risk: none beyond running it again.
Last resort: Remove the webhook.
    kubectl patch validatingwebhookconfiguration/policy --type=json -p '[{"op":"test","path":"/webhooks/0/name","value":"check.example.com"},{"op":"remove","path":"/webhooks/0"}]'
  Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.`},
	})
}

func TestWhichWebhooksApply(t *testing.T) {
	changed := func(from, to string) string { return strings.Replace(updatesOfConfigMaps, from, to, 1) }
	for name, c := range map[string]struct {
		fields string
		want   report.Reason
	}{
		"wildcards":                     {`rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], scope: "*"}]`, why.WebhookDown},
		"matching selectors":            {updatesOfConfigMaps + ", objectSelector: {matchLabels: {tier: web}}, namespaceSelector: {matchLabels: {team: shop}}", why.WebhookDown},
		"not one that fails open":       {updatesOfConfigMaps + ", failurePolicy: Ignore", why.CollectorPending},
		"not one for another operation": {changed("UPDATE", "CREATE"), why.CollectorPending},
		"not one for another group":     {changed(`""`, "apps"), why.CollectorPending},
		"not one for another version":   {changed("v1", "v2"), why.CollectorPending},
		"not one for another resource":  {changed("configmaps", "secrets"), why.CollectorPending},
		"not one for another scope":     {changed("[UPDATE]", "[UPDATE], scope: Cluster"), why.CollectorPending},
		"not one for other labels":      {updatesOfConfigMaps + ", objectSelector: {matchLabels: {tier: db}}", why.CollectorPending},
		"not one for another namespace": {updatesOfConfigMaps + ", namespaceSelector: {matchLabels: {team: ops}}", why.CollectorPending},
	} {
		v := testCase{objects: objects{awaitsUpdate, webhook(c.fields), object("Namespace", "shop").Label("team", "shop")}}.view()
		if causes := why.Explain(t.Context(), v, awaitsUpdate.InGraph()); len(causes) != 1 || causes[0].Reason != c.want {
			t.Errorf("%s: want %s, got %s", name, c.want, strings.Join(why.Lines(causes), "\n"))
		}
	}
}
