//go:build linux

package explain

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// addDownWebhook puts a webhook with no backend before one operation in the namespace, and waits until a dry run of it is refused.
func (c cluster) addDownWebhook(operation, resource string, attempt ...string) {
	c.create("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration", c.ns, fmt.Sprintf(`webhooks: [{name: check.example.com, sideEffects: None,
		admissionReviewVersions: [v1], clientConfig: {service: {namespace: %s, name: policy}}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [{operations: [%s], apiGroups: [""], apiVersions: [v1], resources: [%s]}]}]`, c.ns, operation, resource))
	c.awaitRefusal(attempt...)
}

func (c cluster) awaitRefusal(attempt ...string) {
	c.Await("the request to be refused", func() error {
		if c.exec("kubectl", append(attempt, "-n="+c.ns, "--dry-run=server")...).Code == 0 {
			return errors.New("it is allowed")
		}
		return nil
	})
}

const reinstall = `

Next: Install or start what served it.
  Risk: none beyond running it again.`

func webhookSteps(configuration string) string {
	return reinstall + `

Last resort: Remove the webhook.
    kubectl patch validatingwebhookconfiguration/` + configuration + ` --type=json -p '[{"op":"test","path":"/webhooks/0/name","value":"check.example.com"},{"op":"remove","path":"/webhooks/0"}]'
  Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.`
}

func webhookDown(c cluster) {
	owner := c.create("v1 ConfigMap", "owner", "")
	c.addDownWebhook("UPDATE", "configmaps", "label", "cm/owner", "a=b")
	c.delete(owner, metav1.DeletePropagationForeground)
	c.mend(c.expect("why cm/owner -n webhook", 3, `
configmap/owner in webhook is being deleted in the foreground, and has no dependent left to wait for
  → the webhook check.example.com must allow each update of configmaps, and its service/policy in webhook does not exist [WebhookDown]`+webhookSteps("webhook")), 0)
	c.awaitGone(owner)
}

func outlivedOwner(c cluster) {
	owner := c.create("v1 ConfigMap", "owner", "")
	dependent := c.create("v1 Secret", "key", "", owner)
	c.addDownWebhook("DELETE", "secrets", "delete", "secret/key")
	c.delete(owner, background)
	c.mend(c.expect("why secret/key -n outlived", 3, `
Cause 1 of 2:
secret/key in outlived has a bad owner reference
  → owner v1 ConfigMap "owner" is gone; the collector will delete the dependent [OwnersGone]

Next: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"UID"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"UID"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n outlived
  Risk: nothing will collect it.

Or: If it is not needed, delete it.
    kubectl delete secret/key --wait=false -n outlived
  Risk: its dependents go with it.

Cause 2 of 2:
secret/key in outlived has outlived its owners
  → the webhook check.example.com must allow each delete of secrets, and its service/policy in outlived does not exist [WebhookDown]`+webhookSteps("outlived")), 2)
	c.awaitGone(dependent)
}

func apiDown(c cluster) {
	c.create("apiregistration.k8s.io/v1 APIService", "v1.dead.example.com",
		"spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, insecureSkipTLSVerify: true, service: {namespace: default, name: adapter}}")
	c.Await("the scan to name the API", func() error {
		r := c.Parse(c.swab("scan -o json"))
		if r.Find("apiservice", "v1.dead.example.com").Reason != "APIServiceUnavailable" || len(r.Unseen) != 1 || r.Unseen[0].Source != "dead.example.com/v1" {
			return errors.New(r.Stdout)
		}
		return nil
	})
	c.await("tree ns/api --cascade=background", 0, "namespace api will block because apiservice/v1.dead.example.com is unavailable")
	c.kubectl("delete", "namespace/api", "--wait=false")
	c.mend(c.expect("why ns/api", 3, `
namespace/api is being deleted, and cannot be proven empty while an API is down
  → apiservice/v1.dead.example.com is unavailable (ServiceNotFound): its service/adapter in default does not exist [APIServiceUnavailable]`+reinstall+`

Last resort: If it was uninstalled for good, unregister the API.
    kubectl delete apiservice/v1.dead.example.com
  Risk: its clients lose the API, and whatever it stores is not cleaned up.`), 0)
	c.awaitNamespaceGone()
}

func conversionDown(c cluster) {
	c.define("Gizmo")
	c.create("example.com/v1 Gizmo", "g", "")
	c.kubectl("patch", "crd/gizmos.example.com", "--type=json", "-p", `[{"op":"replace","path":"/spec/versions/0/storage","value":false},
		{"op":"add","path":"/spec/versions/-","value":{"name":"v2","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}},
		{"op":"replace","path":"/spec/conversion","value":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],
		"clientConfig":{"service":{"namespace":"default","name":"converter"}}}}}]`)
	c.Await("the type to break", func() error {
		if c.exec("kubectl", "get", "gizmos.v2.example.com", "-n="+c.ns).Code == 0 {
			return errors.New("it can be listed")
		}
		return nil
	})
	c.await("scan --only=WebhookDown", 3, "gizmos.example.com needs its conversion webhook")
	c.kubectl("delete", "namespace/conversion", "--wait=false")
	c.mend(c.expect("why ns/conversion", 3, `
namespace/conversion is being deleted, and cannot be emptied
  → gizmos.example.com cannot be listed, and has a conversion webhook: its service/converter in default does not exist [TypeUnreadable]`+reinstall+`

Last resort: If it was uninstalled for good, remove the conversion webhook.
    kubectl patch customresourcedefinition.apiextensions.k8s.io/gizmos.example.com --type=json -p '[{"op":"test","path":"/metadata/uid","value":"UID"},{"op":"replace","path":"/spec/conversion","value":{"strategy":"None"}}]'
  Risk: in every namespace, these objects are then read unconverted, and a write can lose the fields that differ between versions.`), 0)
	c.awaitNamespaceGone()
}

func twoDeadOwners(c cluster) {
	key := c.create("v1 Secret", "key", "")
	// The webhook holds the collector back until the advice has been followed.
	c.addDownWebhook("DELETE", "secrets", "delete", "secret/key")
	c.await("scan --only=WebhookDown", 3, "validatingwebhookconfiguration keep [WebhookDown]")
	c.kubectl("patch", "secret/key", "-p", `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1"}, {"apiVersion": "v1", "kind": "ConfigMap", "name": "b", "uid": "2"}]}}`)
	c.runStep(c.await("why secret/key -n keep", 3, "To keep it, remove all 2 references")[0])
	c.kubectl("delete", "validatingwebhookconfiguration/keep")
	if c.awaitCollector(); c.get(key) == nil || len(c.get(key).GetOwnerReferences()) > 0 {
		c.t.Errorf("it is not kept: %v", c.get(key))
	}
}

func refusingPolicy(c cluster) {
	c.create("v1 Secret", "key", "")
	c.create("admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding", "keys", `spec: {policyName: keys, validationActions: [Deny],
		matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}}}`)
	c.kubectl("create", "-f", c.file(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: keys}, spec: {validations: [{expression: "false", message: keys stay}],
 matchConstraints: {resourceRules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}}}`))
	c.awaitRefusal("delete", "secret/key")
	c.delete(c.namespace, background)
	steps := c.await("why ns/policy", 3, `refusing this one with "keys stay". The namespace's status says: `)
	if refused := c.exits(1, c.shell(steps[0]).Start()); !strings.Contains(refused.Stderr.String(), "keys stay") {
		c.t.Errorf("the dry run said %s", &refused.Stderr)
	}
	c.runStep(steps[1])
	c.awaitNamespaceGone()
}
