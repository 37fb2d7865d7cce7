package scan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fakecluster"
)

// runBriefly compares each finding's verdict, name, reason and message, with one on each line.
func runBriefly(t *testing.T, cases []testCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result, _ := c.scan(t)
			got := ""
			for _, f := range result.Findings {
				got += fmt.Sprintf("\n%s %s %s: %s", f.Verdict, f.Name, f.Reason, f.Message)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestWhatAnUninstalledOperatorLeaves(t *testing.T) {
	hook := func(more string) fakecluster.Object {
		return object("ValidatingWebhookConfiguration", "policy").With(`webhooks: [{name: check.example.com, clientConfig: {service: {namespace: ops, name: policy}},
			rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}], ` + more + "}]")
	}
	crd := func(versions string) fakecluster.Object {
		return object("CustomResourceDefinition", "widgets.example.com").With("spec: {versions: [" + versions + "], conversion: {webhook: {clientConfig: {service: {namespace: ops, name: policy}}}}}")
	}
	backend := objects{object("Service", "ops/policy"), object("EndpointSlice", "ops/policy-1").Label("kubernetes.io/service-name", "policy").With("endpoints: [{}]")}
	left := object("Secret", fakecluster.GoneNamespace+"/key")
	runBriefly(t, []testCase{
		{name: "reports webhooks that nothing serves", objects: objects{hook(""), crd("{}, {}")}, want: `
stuck policy WebhookDown: the webhook check.example.com must allow each request that it applies to, and its service/policy in ops does not exist
stuck widgets.example.com WebhookDown: widgets.example.com needs its conversion webhook for all versions but the stored one, and its service/policy in ops does not exist`},
		{name: "reports a webhook once when it also holds up a deletion", objects: objects{hook(""), object("ConfigMap", "shop/a").Deleted("foregroundDeletion")}, want: `
stuck policy WebhookDown: the webhook check.example.com must allow each update of configmaps, and its service/policy in ops does not exist`},
		{name: "does not report webhooks that are served", objects: append(backend, hook(""), crd("{}, {}"))},
		{name: "does not report webhooks that refuse nothing when they are down", objects: objects{hook("failurePolicy: Ignore"), crd("{}")}},
		{name: "does not call a webhook down whose Service cannot be read", objects: objects{hook("")}, forbidden: "services"},
		{name: "reports objects that have outlived their namespace", objects: objects{left}, want: `
stuck gone NamespaceGone: namespace/gone was removed before it was empty, so nothing in it can be changed, and all of it comes back if the name is used again`},
		{name: "does not report those that have gone with it", justGone: objects{left}},
		{name: "does not call a namespace gone that cannot be read", objects: objects{left}, forbidden: "namespaces"},
	})
}

func TestStorage(t *testing.T) {
	node := object("Node", "n1").Label("kubernetes.io/hostname", "host1")
	volume := func(spec, status string) fakecluster.Object {
		return object("PersistentVolume", "disk").With("spec: {capacity: {storage: 5Gi}, claimRef: {namespace: shop, name: data}, " + spec + "}, status: {" + status + "}")
	}
	on := func(key, values string) fakecluster.Object {
		return volume("nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: "+key+", operator: In, values: ["+values+"]}]}]}}", "phase: Bound")
	}
	attachment := func(node, status string) fakecluster.Object {
		return object("VolumeAttachment", "csi-1").With("spec: {nodeName: " + node + ", source: {persistentVolumeName: disk}}, status: {" + status + "}")
	}
	const deletes = "persistentVolumeReclaimPolicy: Delete"
	runBriefly(t, []testCase{
		{name: "reports a retained volume as kept", objects: objects{volume("persistentVolumeReclaimPolicy: Retain", "phase: Released")}, want: `
keep disk VolumeReleased: this volume of 5Gi has outlived its claim shop/data, and its reclaim policy Retain keeps it until someone deletes it`},
		{name: "reports a volume that should have been deleted", objects: objects{volume(deletes, "phase: Failed, message: no driver")}, want: `
stuck disk VolumeReleased: this volume of 5Gi has outlived its claim shop/data, and its reclaim policy Delete has not been carried out: no driver`},
		{name: "gives the driver time to delete it", objects: objects{volume(deletes, `phase: Released, lastPhaseTransitionTime: "2030-01-01T11:59:00Z"`)}},
		{name: "reports a local volume whose node is gone", objects: objects{node, on("kubernetes.io/hostname", "n1")}, want: `
stuck disk VolumeOnGoneNode: this volume of 5Gi is on the node n1, which does not exist, so no pod that uses its claim shop/data can start`},
		{name: "does not report it while one of its nodes exists", objects: objects{node, on("kubernetes.io/hostname", "host0, host1")}},
		{name: "does not report a zone with no node", objects: objects{node, on("topology.kubernetes.io/zone", "a")}},
		{name: "does not report it when nodes cannot be listed", objects: objects{on("kubernetes.io/hostname", "n1"), attachment("n1", "")}, forbidden: "nodes"},
		{name: "reports an attachment to a node that is gone", objects: objects{volume("", ""), attachment("n2", "")}, want: `
stuck csi-1 AttachedToGoneNode: the volume disk of 5Gi is attached to node/n2, which does not exist`},
		{name: "reports a failed detach", objects: objects{node, attachment("n1", "detachError: {message: busy}")}, want: `
stuck csi-1 DetachFailed: the volume disk is attached to node/n1, and detaching it fails: busy`},
		{name: "does not report a healthy attachment", objects: objects{node, volume("", "phase: Bound"), attachment("n1", "")}},
	})
}

func helmRevision(kind string, number int, status string) fakecluster.Object {
	return object(kind, fmt.Sprint("shop/web.v", number)).Label("owner", "helm").Label("name", "web").Label("version", fmt.Sprint(number)).Label("status", status)
}

func TestHelmReleases(t *testing.T) {
	upgrade := objects{helmRevision("Secret", 8, "deployed"), helmRevision("Secret", 9, "failed"), helmRevision("Secret", 10, "pending-upgrade")}
	run(t, []testCase{{name: "rolls back to the last revision that was deployed", objects: upgrade, want: `
stuck: helmrelease shop/web [ReleasePending]
  revision 10 is pending-upgrade, and Helm refuses every upgrade while it is
  Affects: secret/web.v10 in shop
  Since: 2029-12-31T12:00:00Z (24h ago)
  Next: If no helm command is still running, roll it back. Risk: its objects go back to revision 8.
    helm rollback web 8 -n shop
1 finding in 3 objects.`}})
	runBriefly(t, []testCase{
		{name: "does not report a revision that a later one has replaced", objects: append(upgrade, helmRevision("Secret", 11, "deployed"))},
		{name: "does not report an upgrade that has just begun", objects: objects{helmRevision("Secret", 1, "pending-install").Created(time.Minute)}},
		{name: "does not report what is not Helm's", objects: objects{helmRevision("Secret", 1, "pending-install").Label("owner", "me"), helmRevision("Widget", 2, "pending-install")}},
	})
	for flag, want := range map[string]string{"--context=prod": "HELM_DRIVER=configmap helm uninstall web -n shop --kube-context=prod", "--cluster=prod": ""} {
		v := fakecluster.Cluster{Objects: objects{helmRevision("ConfigMap", 1, "pending-install")}}.View()
		v.Flags = []string{flag}
		if got := scan.Run(t.Context(), v, scan.Options{}).Findings[0].Steps[0].Command; got != want {
			t.Errorf("with %s: got %q, want %q", flag, got, want)
		}
	}
}

func TestHalfDrainedNodes(t *testing.T) {
	cordoned := object("Node", "n1").With("spec: {unschedulable: true}")
	began := func(at string) fakecluster.Object {
		return cordoned.Annotation("swab.dev/drain-began-at", "2030-01-01T"+at+":00Z")
	}
	pod := object("Pod", "shop/web").With("spec: {nodeName: n1}")
	runBriefly(t, []testCase{
		{name: "reports a drain that has stopped with pods left", objects: objects{began("11:00"), pod}, want: `
stuck n1 DrainUnfinished: a drain has cordoned it and is no longer running, and it still has 1 pod to remove`},
		{name: "does not report one that is finished", objects: objects{began("11:00"), pod.With("spec: {nodeName: n1}, status: {phase: Succeeded}")}},
		{name: "does not report one that has just begun", objects: objects{began("11:59"), pod}},
		{name: "does not report one that is running", objects: objects{began("11:00").Annotation("swab.dev/drain-holder", "id 2030-01-01T11:59:50Z"), pod}},
		{name: "does not report someone else's cordon", objects: objects{cordoned, pod}},
	})
}

func TestAGateChoosesItsFindings(t *testing.T) {
	all := objects{
		object("Secret", "shop/key").Label("team", "a").Deleted(), object("Secret", "ops/token").OwnedBy(object("ConfigMap", "ops/gone")),
		object("Pod", "ops/web").With("spec: {nodeName: n9}"),
	}
	const (
		garbage = "\ngarbage ConfigMap/gone OwnersGone: owner v1 ConfigMap \"gone\" is gone; the collector will delete the dependent"
		pending = " shop/key CleanupPending: no finalizer holds it, so the request that deleted it was probably cut short"
	)
	only := []report.Reason{why.CleanupPending}
	accepting := func(a scan.Acceptance) scan.Options {
		a.Reason, a.Because = why.CleanupPending, "known"
		return scan.Options{Only: only, Accepted: []scan.Acceptance{a}}
	}
	runBriefly(t, []testCase{
		{name: "only", objects: all, options: scan.Options{Only: only}, want: "\nstuck" + pending},
		{name: "skip", objects: all, options: scan.Options{Skip: []report.Reason{why.CleanupPending, why.NodeGone}}, want: garbage},
		{name: "selector", objects: all, options: scan.Options{Selector: labels.SelectorFromSet(labels.Set{"team": "a"})}, want: "\nstuck" + pending},
		{name: "accepted", objects: all, options: accepting(scan.Acceptance{Kind: "secret", Name: "shop/*", Expires: fakecluster.Now.Add(time.Second)}), want: "\nkeep" + pending},
		{name: "expired", objects: all, options: accepting(scan.Acceptance{Expires: fakecluster.Now}), want: "\nstuck" + pending},
		{name: "another name", objects: all, options: accepting(scan.Acceptance{Name: "ops/*"}), want: "\nstuck" + pending},
		{name: "another kind", objects: all, options: accepting(scan.Acceptance{Kind: "pod"}), want: "\nstuck" + pending},
		{name: "a forbidden owner is skipped", objects: all[1:2], forbidden: "configmaps", options: scan.Options{SkipForbidden: true}},
		{name: "an owner that is gone is not", objects: all[1:2], options: scan.Options{SkipForbidden: true}, want: garbage},
	})
}
