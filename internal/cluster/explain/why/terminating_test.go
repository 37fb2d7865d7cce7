package why_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/test/fakecluster"
)

func TestCascadingDeletions(t *testing.T) {
	owner, key := object("ConfigMap", "shop/owner").Deleted(metav1.FinalizerDeleteDependents), object("Secret", "shop/key")
	other, orphaning := object("ConfigMap", "shop/other").Deleted(metav1.FinalizerDeleteDependents), owner.Deleted(metav1.FinalizerOrphanDependents)
	run(t, []testCase{
		{name: "asks for a second delete when no finalizer is left", objects: objects{key.Deleted()}, want: `
stuck: secret shop/key
secret/key in shop is being deleted
  → no finalizer holds it, so the request that deleted it was probably cut short [CleanupPending]
Next: Delete it again.
    kubectl delete secret/key --wait=false -n shop
  Risk: none, it is already being deleted.`},
		{name: "does not wait for a dependent that does not block",
			objects: objects{owner, key.Reference(metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: "uid-owner"})}, want: `
stuck: controller garbage-collector
configmap/owner in shop is being deleted in the foreground, and has no dependent left to wait for
  → the collector's next step is to remove its finalizer. If that does not happen soon, it is probably not running, or is refused [CollectorPending]
Next: See whether the change is refused, with a dry run.
    kubectl patch configmap/owner --dry-run=server --type=merge -p '{"metadata":{"finalizers":null}}' -n shop
  Risk: none, nothing is stored.
Or: If kube-controller-manager cannot be started, run swab's collector.
    swab controller --enable-garbage-collector
  Risk: it collects all garbage in the cluster, which --dry-run lists first.`},
		{name: "does not blame the collector when a type cannot be listed", objects: objects{owner}, errors: failing{"secrets": fakecluster.ErrForbidden}, want: `
unknown: configmap shop/owner
configmap/owner in shop is being deleted in the foreground
  → no dependent is in sight, but some types could not be read, so the cause is not known [Unreadable]
unseen: secrets`},
		{name: "follows a dependent that blocks", objects: objects{owner, key.OwnedBy(owner).Deleted()}, want: `
stuck: secret shop/key
configmap/owner in shop is being deleted in the foreground, and waits for 1 dependent
  → secret/key is being deleted
  → no finalizer holds it, so the request that deleted it was probably cut short [CleanupPending]
Next: Delete it again.
    kubectl delete secret/key --wait=false -n shop
  Risk: none, it is already being deleted.`},
		{name: "names the manager that makes dependents again", objects: objects{owner, key.OwnedBy(owner).Created(time.Minute).ManagedBy("shop-operator")}, want: `
stuck: configmap shop/owner
configmap/owner in shop is being deleted in the foreground, and waits for 1 dependent
  → secret/key was created after that deletion began
  → shop-operator probably makes the dependents again as fast as they are deleted [DependentRecreated]
Next: Delete it in the background instead.
    kubectl delete configmap/owner --cascade=background --wait=false -n shop
  Risk: it goes before its dependents, and not after them.`},
		{name: "does not call a late dependent recreated once it is old", objects: objects{owner, key.OwnedBy(owner).Created(10 * time.Minute).Deleted()}, want: `
stuck: secret shop/key
configmap/owner in shop is being deleted in the foreground, and waits for 1 dependent
  → secret/key is being deleted
  → no finalizer holds it, so the request that deleted it was probably cut short [CleanupPending]
Next: Delete it again.
    kubectl delete secret/key --wait=false -n shop
  Risk: none, it is already being deleted.`},
		{name: "finds a cycle", objects: objects{owner.OwnedBy(other), other.OwnedBy(owner)}, want: `
stuck: configmap shop/other
configmap/owner in shop is being deleted in the foreground, and waits for 1 dependent
  → configmap/other is being deleted in the foreground, and waits for 1 dependent
  → what it waits for waits for it in turn. The built-in collector can stay in such a ring for ever; swab's collector breaks it [DeletionCycle]
Next: Delete it in the background instead.
    kubectl delete configmap/other --cascade=background --wait=false -n shop
  Risk: it goes before its dependents, and not after them.`},
		{name: "waits for a reference to be removed from an orphan", objects: objects{orphaning, key.OwnedBy(owner)}, want: `
stuck: controller garbage-collector
configmap/owner in shop is being deleted without its dependents, and waits for 1 dependent
  → secret/key still refers to it
  → the collector's next step is to remove the reference. If that does not happen soon, it is probably not running, or is refused [CollectorPending]
Next: See whether the change is refused, with a dry run.
    kubectl patch secret/key --dry-run=server --type=merge -p '{"metadata":{"finalizers":null}}' -n shop
  Risk: none, nothing is stored.
Or: If kube-controller-manager cannot be started, run swab's collector.
    swab controller --enable-garbage-collector
  Risk: it collects all garbage in the cluster, which --dry-run lists first.`},
	})
}

func TestFinalizers(t *testing.T) {
	widget := object("Widget", "shop/a").Deleted(cleanup)
	managed, operator := widget.ManagedBy("shop-operator"), object("Deployment", "ops/shop-operator")
	run(t, []testCase{
		{name: "does not call an object stuck that has just gone", justGone: objects{widget}, want: `
keep: widget.example.com shop/a
it has just gone [GracePeriod]`},
		{name: "finds no controller", objects: objects{managed, object("Deployment", "ops/workshop-operator"), operator.Deleted()}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by shop-operator; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster [ControllerMissing]
Next: Install or start the controller that handles example.com/cleanup.
  Risk: it acts on all its objects, not only this one.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`},
		{name: "does not call a controller missing when workloads cannot be listed", objects: objects{widget},
			errors: failing{"daemonsets.apps": fakecluster.ErrForbidden}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → no writer of it is on record; not all workloads could be read, so its controller was not found [FinalizerPending]
Next: Install or start the controller that handles example.com/cleanup.
  Risk: it acts on all its objects, not only this one.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.
unseen: daemonsets.apps`},
		{name: "does not call a controller down when its workload cannot be read", objects: objects{managed, operator},
			errors: failing{"get deployments.apps": fakecluster.ErrForbidden}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by shop-operator; not all workloads could be read, so its controller was not found [FinalizerPending]
Next: Install or start the controller that handles example.com/cleanup.
  Risk: it acts on all its objects, not only this one.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.
unseen: deployments.apps`},
		{name: "finds a stopped controller, and not its webhook",
			objects: objects{managed, object("Deployment", "a/shop-operator-webhook"), operator.With("spec: {replicas: 0}")}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by shop-operator; its controller is probably deployment.apps/shop-operator in ops, which is scaled to 0 [ControllerDown]
Next: Start it again.
    kubectl scale deployment.apps/shop-operator --replicas=1 -n ops
  Risk: it resumes all its work, and someone may have stopped it on purpose.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`},
		{name: "finds a controller with no ready pod",
			objects: objects{managed, operator.With("spec: {replicas: 1, selector: {matchLabels: {app: shop}}}")}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by shop-operator; its controller is probably deployment.apps/shop-operator in ops, which has no ready pod [ControllerDown]
Next: Find out why its pods are not ready, and repair that.
    kubectl describe pods -l app=shop -n ops
  Risk: none, it only reads.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`},
		{name: "goes by the finalizer's domain when the manager is kubectl",
			objects: objects{widget.ManagedBy("kubectl-edit"), object("DaemonSet", "ops/example-agent").With("status: {numberReady: 2}")}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by kubectl-edit; its controller is probably daemonset.apps/example-agent in ops, which has 2 ready pods [FinalizerPending]
Next: Read its log.
    kubectl logs daemonset.apps/example-agent --all-containers --tail=50 -n ops
  Risk: none, it only reads.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`},
		{name: "looks for no workload of kube-controller-manager", objects: objects{widget.ManagedBy("kube-controller-manager")}, want: `
stuck: finalizer example.com/cleanup
widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by kube-controller-manager, which has not removed it [FinalizerPending]
Next: Check that kube-controller-manager runs, and read its log.
  Risk: none, it only reads.
Last resort: Remove the finalizer.
    kubectl patch widget.example.com/a --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-a"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`},
	})
}

func TestClaimsAndVolumes(t *testing.T) {
	const mounts = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
	claim, pod := object("PersistentVolumeClaim", "shop/data"), object("Pod", "shop/db").With("spec: {nodeName: n1, "+mounts+"}")
	deleted := claim.Deleted(why.ClaimProtection)
	volume := object("PersistentVolume", "disk").Deleted("kubernetes.io/pv-protection").With("spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: shop, name: data, uid: uid-data}}")
	run(t, []testCase{
		{name: "names the pod that uses a claim, and its owner", objects: objects{deleted, pod.OwnedBy(object("StatefulSet", "shop/set"))}, want: `
stuck: pod shop/db
persistentvolumeclaim/data in shop is being deleted, and is protected while a pod uses it
  → pod/db uses the claim, and has not been deleted [ClaimInUse]
Next: Delete the pod.
    kubectl delete pod/db --wait=false -n shop
  Risk: the pod stops; StatefulSet set may make a new pod that needs the claim.`},
		{name: "follows a terminating pod that uses a claim", objects: objects{deleted, pod.Deleted()}, want: `
stuck: node n1
persistentvolumeclaim/data in shop is being deleted, and is protected while a pod uses it
  → pod/db is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → node/n1 does not exist, and a pod collector should remove its pods within a minute or so [NodeGone]
Next: If they stay, check that kube-controller-manager runs.
  Risk: none, it only reads.
Last resort: Delete the pod without that confirmation.
    kubectl delete pod/db --force --grace-period=0 --wait=false -n shop
  Risk: it may still be running, and write to its volumes beside its replacement.`},
		{name: "does not blame a pod that is not scheduled", objects: objects{deleted.ManagedBy("kube-controller-manager"), pod.With("spec: {" + mounts + "}")}, want: `
stuck: finalizer kubernetes.io/pvc-protection
persistentvolumeclaim/data in shop is being deleted, and waits for the finalizer kubernetes.io/pvc-protection
  → it is handled by kube-controller-manager, which has not removed it [FinalizerPending]
Next: Check that kube-controller-manager runs, and read its log.
  Risk: none, it only reads.
Last resort: Remove the finalizer.
    kubectl patch persistentvolumeclaim/data --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-data"},{"op":"test","path":"/metadata/finalizers/0","value":"kubernetes.io/pvc-protection"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so the claim goes at once, and the volume's data goes too if its reclaim policy is Delete.`},
		{name: "does not offer to remove a claim's protection when pods cannot be read", objects: objects{deleted}, errors: failing{"pods": fakecluster.ErrForbidden}, want: `
unknown: persistentvolumeclaim shop/data
persistentvolumeclaim/data in shop is being deleted, and is protected while a pod uses it
  → the pods could not be read, so the cause is not known [Unreadable]
unseen: pods`},
		{name: "names the claim that is bound to a volume", objects: objects{volume, claim}, want: `
stuck: persistentvolumeclaim shop/data
persistentvolume/disk is being deleted, and is protected while a claim is bound to it
  → persistentvolumeclaim/data in shop is bound to it, and has not been deleted [VolumeBound]
Next: Set the volume disk to Retain, because its reclaim policy Delete destroys the data with the claim.
    kubectl patch persistentvolume/disk --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-disk"},{"op":"replace","path":"/spec/persistentVolumeReclaimPolicy","value":"Retain"}]'
  Risk: the disk stays, and costs money, until you remove it.
Then: Delete the claim.
    kubectl delete persistentvolumeclaim/data --wait=false -n shop
  Risk: whatever needs the claim can no longer start, and without the step before, the volume's data is deleted.`},
		{name: "follows a volume to its terminating claim", objects: objects{volume, deleted, pod}, want: `
stuck: pod shop/db
persistentvolume/disk is being deleted, and is protected while a claim is bound to it
  → persistentvolumeclaim/data in shop is being deleted, and is protected while a pod uses it
  → pod/db uses the claim, and has not been deleted [ClaimInUse]
Next: Delete the pod.
    kubectl delete pod/db --wait=false -n shop
  Risk: the pod stops.`},
		{name: "does not blame a namesake of the claim", objects: objects{volume.ManagedBy("kube-controller-manager"), claim.UID("uid-new")}, want: `
stuck: finalizer kubernetes.io/pv-protection
persistentvolume/disk is being deleted, and waits for the finalizer kubernetes.io/pv-protection
  → it is handled by kube-controller-manager, which has not removed it [FinalizerPending]
Next: Check that kube-controller-manager runs, and read its log.
  Risk: none, it only reads.
Last resort: Remove the finalizer.
    kubectl patch persistentvolume/disk --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-disk"},{"op":"test","path":"/metadata/finalizers/0","value":"kubernetes.io/pv-protection"},{"op":"remove","path":"/metadata/finalizers/0"}]'
  Risk: its clean-up never runs, so the disk may stay behind, and go on costing money.`},
		{name: "does not offer to remove a volume's protection when its claim cannot be read", objects: objects{volume},
			errors: failing{"persistentvolumeclaims": fakecluster.ErrForbidden}, want: `
unknown: persistentvolume disk
persistentvolume/disk is being deleted, and is protected while a claim is bound to it
  → its claim could not be read, so the cause is not known [Unreadable]
unseen: persistentvolumeclaims`},
		{name: "does not offer to remove a volume's protection when it cannot be read", objects: objects{volume},
			errors: failing{"full persistentvolumes": fakecluster.ErrForbidden}, want: `
unknown: persistentvolume disk
persistentvolume/disk is being deleted, and is protected while a claim is bound to it
  → its claim could not be read, so the cause is not known [Unreadable]
unseen: persistentvolumes`},
	})
}

func TestNamespacesAndDefinitions(t *testing.T) {
	namespace, widget := object("Namespace", "shop").Deleted().With("spec: {finalizers: [kubernetes]}"), object("Widget", "shop/a")
	crd := object("CustomResourceDefinition", "widgets.example.com").Deleted(why.InstanceCleanup)
	conversion := failing{"widgets.example.com": errors.New("conversion webhook for example.com/v1 failed")}
	unavailable := `status: {conditions: [{type: Available, status: "False", reason: FailedDiscoveryCheck, message: no answer}]}`
	run(t, []testCase{
		{name: "follows what is terminating in a namespace, and not the rest", objects: objects{namespace, widget.Deleted(), object("Secret", "shop/key")}, want: `
stuck: widget.example.com shop/a
namespace/shop is being deleted, and waits for 2 objects
  → widget.example.com/a in shop is being deleted
  → no finalizer holds it, so the request that deleted it was probably cut short [CleanupPending]
Next: Delete it again.
    kubectl delete widget.example.com/a --wait=false -n shop
  Risk: none, it is already being deleted.`},
		{name: "waits for the namespace controller to delete the contents", objects: objects{namespace, widget}, want: `
stuck: namespace shop
namespace/shop is being deleted, and waits for 1 object
  → widget.example.com/a in shop has not been deleted
  → the controller that deletes it has probably not got that far, or is not running [CleanupPending]
Next: Touch it, so that its controller looks again.
    kubectl annotate namespace/shop --overwrite swab.dev/touched=1893499200
  Risk: none.`},
		{name: "quotes the status of an empty namespace, and follows a finalizer in its spec", objects: objects{namespace.With(`spec: {finalizers: [kubernetes, example.com/x]},
			status: {conditions: [{status: "True", message: Some content remains.}, {status: "False", message: fine}]}`)}, want: `
stuck: namespace shop
namespace/shop is being deleted, and nothing is seen in it
  → the namespace controller has probably not tried again yet, or is not running. The namespace's status says: Some content remains [CleanupPending]
Next: Touch it, so that its controller looks again.
    kubectl annotate namespace/shop --overwrite swab.dev/touched=1893499200
  Risk: none.
stuck: finalizer example.com/x
namespace/shop is being deleted, and waits for the finalizer example.com/x in its spec
  → no writer of it is on record; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster [ControllerMissing]
Next: Install or start the controller that handles example.com/x.
  Risk: it acts on all its objects, not only this one.
Last resort: Remove the finalizer.
    kubectl get namespace/shop -o json | kubectl patch --local -f - --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-shop"},{"op":"test","path":"/spec/finalizers/1","value":"example.com/x"},{"op":"remove","path":"/spec/finalizers/1"}]' -o json | kubectl replace --raw /api/v1/namespaces/shop/finalize -f -
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`},
		{name: "does not call a namespace empty when a type cannot be listed", objects: objects{namespace}, errors: failing{"secrets": fakecluster.ErrForbidden}, want: `
unknown: namespace shop
namespace/shop is being deleted, and nothing is seen in it
  → some types could not be read, so the cause is not known [Unreadable]
unseen: secrets`},
		{name: "does not blame the namespace controller once it has finished", objects: objects{namespace.With("")}, want: `
stuck: namespace shop
namespace/shop is being deleted
  → no finalizer holds it, so the request that deleted it was probably cut short [CleanupPending]
Next: Delete it again.
    kubectl delete namespace/shop --wait=false
  Risk: none, it is already being deleted.`},
		{name: "names each unavailable API, and no other", apiDown: true, objects: objects{
			namespace, object("APIService", "v1.down.example.com").With("spec: {service: {namespace: ops, name: adapter}}, " + unavailable),
			object("APIService", "v1.local.example.com").With(unavailable), object("APIService", "v1.new.example.com"),
			object("APIService", "v1.up.example.com").With(`status: {conditions: [{type: Available, status: "True"}]}`),
		}, want: `
stuck: apiservice v1.down.example.com
namespace/shop is being deleted, and cannot be proven empty while an API is down
  → apiservice/v1.down.example.com is unavailable (FailedDiscoveryCheck): its service/adapter in ops does not exist [APIServiceUnavailable]
Next: Install or start what served it.
  Risk: none beyond running it again.
Last resort: If it was uninstalled for good, unregister the API.
    kubectl delete apiservice/v1.down.example.com
  Risk: its clients lose the API, and whatever it stores is not cleaned up.
stuck: apiservice v1.local.example.com
namespace/shop is being deleted, and cannot be proven empty while an API is down
  → apiservice/v1.local.example.com is unavailable (FailedDiscoveryCheck): no answer [APIServiceUnavailable]
Last resort: If it was uninstalled for good, unregister the API.
    kubectl delete apiservice/v1.local.example.com
  Risk: its clients lose the API, and whatever it stores is not cleaned up.
unseen: down.example.com/v1`},
		{name: "names the conversion webhook of a type that cannot be listed", errors: conversion,
			objects: objects{namespace, crd.With("spec: {conversion: {webhook: {clientConfig: {service: {namespace: ops, name: converter}}}}}")}, want: `
stuck: type widgets.example.com
namespace/shop is being deleted, and cannot be emptied
  → widgets.example.com cannot be listed, and has a conversion webhook: its service/converter in ops does not exist [TypeUnreadable]
Next: Install or start what served it.
  Risk: none beyond running it again.
Last resort: If it was uninstalled for good, remove the conversion webhook.
    kubectl patch customresourcedefinition.apiextensions.k8s.io/widgets.example.com --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-widgets.example.com"},{"op":"replace","path":"/spec/conversion","value":{"strategy":"None"}}]'
  Risk: in every namespace, these objects are then read unconverted, and a write can lose the fields that differ between versions.
unseen: widgets.example.com`},
		{name: "gives the server's error for another type that cannot be listed", objects: objects{namespace},
			errors: failing{"secrets": apierrors.NewInternalError(errors.New("cannot decrypt"))}, want: `
stuck: type secrets
namespace/shop is being deleted, and cannot be emptied
  → secrets cannot be listed: Internal error occurred: cannot decrypt [TypeUnreadable]
unseen: secrets`},
		{name: "follows the instances of a CRD", objects: objects{crd, widget.Deleted()}, want: `
stuck: widget.example.com shop/a
customresourcedefinition.apiextensions.k8s.io/widgets.example.com is being deleted, and waits for 1 instance
  → widget.example.com/a in shop is being deleted
  → no finalizer holds it, so the request that deleted it was probably cut short [CleanupPending]
Next: Delete it again.
    kubectl delete widget.example.com/a --wait=false -n shop
  Risk: none, it is already being deleted.`},
		{name: "waits for the API server when a CRD has no instance", objects: objects{crd}, want: `
stuck: customresourcedefinition.apiextensions.k8s.io widgets.example.com
customresourcedefinition.apiextensions.k8s.io/widgets.example.com is being deleted, and no instance is seen
  → the API server has probably not looked again yet [CleanupPending]
Next: Touch it, so that its controller looks again.
    kubectl annotate customresourcedefinition.apiextensions.k8s.io/widgets.example.com --overwrite swab.dev/touched=1893499200
  Risk: none.`},
		{name: "does not call a CRD empty when its instances cannot be listed", objects: objects{crd}, errors: failing{"widgets.example.com": fakecluster.ErrForbidden}, want: `
unknown: customresourcedefinition.apiextensions.k8s.io widgets.example.com
customresourcedefinition.apiextensions.k8s.io/widgets.example.com is being deleted, and no instance is seen
  → its instances could not be read, so the cause is not known [Unreadable]
unseen: widgets.example.com`},
		{name: "does not call a CRD empty when it is not served",
			objects: objects{object("CustomResourceDefinition", "gadgets.example.com").Deleted(why.InstanceCleanup)}, want: `
unknown: customresourcedefinition.apiextensions.k8s.io gadgets.example.com
customresourcedefinition.apiextensions.k8s.io/gadgets.example.com is being deleted, and no instance is seen
  → no version is served, and its instances could not be read, so the cause is not known [Unreadable]`},
	})
}

func TestManyObjectsWithOneCauseGiveItOnce(t *testing.T) {
	namespace := object("Namespace", "shop").Deleted()
	v := testCase{objects: append(fakecluster.Many(40, object("Widget", "shop/w").Deleted(cleanup)), namespace)}.view()
	causes := why.Explain(t.Context(), v, namespace.InGraph())
	if len(causes) != 1 || causes[0].Reason != why.ControllerMissing || causes[0].Chain[0].Says != "is being deleted, and waits for 40 objects" {
		t.Errorf("got %s", strings.Join(why.Lines(causes), "\n"))
	}
}
