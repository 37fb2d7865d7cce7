package why_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/test/fakecluster"
)

func TestObjectsThatAreNotDeleted(t *testing.T) {
	key, owner, other := object("Secret", "shop/key"), object("ConfigMap", "shop/owner"), object("ConfigMap", "shop/other")
	unserved := metav1.OwnerReference{APIVersion: "extensions/v1beta1", Kind: "Deployment", Name: "web", UID: "uid-web"}
	run(t, []testCase{
		{name: "keeps an object with no owner", objects: objects{key}, want: `
keep: secret shop/key
secret/key in shop has no owner
  → it stays until someone deletes it [NotDeleted]
Next: See what deleting it would take with it.
    swab tree secret/key --cascade=background -n shop
  Risk: none, it only reads.`},
		{name: "keeps an object whose owner exists", objects: objects{key.OwnedBy(owner), owner}, want: `
keep: configmap shop/owner
secret/key in shop is kept by its owner configmap/owner
  → configmap/owner has no owner
  → it stays until someone deletes it [NotDeleted]
Next: See what deleting it would take with it.
    swab tree configmap/owner --cascade=background -n shop
  Risk: none, it only reads.`},
		{name: "keeps a ring of owners", objects: objects{owner.OwnedBy(other), other.OwnedBy(owner)}, want: `
keep: configmap shop/other
configmap/owner in shop is kept by its owner configmap/other
  → configmap/other is kept by its owner configmap/owner
  → that closes a ring of owners, which keep each other alive until one is deleted [OwnerRing]
Next: See what deleting it would take with it.
    swab tree configmap/other --cascade=background -n shop
  Risk: none, it only reads.`},
		{name: "follows an object with no owner to its terminating namespace", objects: objects{key, object("Namespace", "shop").Deleted()}, want: `
stuck: namespace shop
secret/key in shop has no owner, and goes with its namespace
  → namespace/shop is being deleted, and waits for 1 object
  → secret/key has not been deleted
  → the controller that deletes it has probably not got that far, or is not running [CleanupPending]
Next: Touch it, so that its controller looks again.
    kubectl annotate namespace/shop --overwrite swab.dev/touched=1893499200
  Risk: none.`},
		{name: "calls an object garbage when its only owner is gone", objects: objects{key.OwnedBy(owner)}, want: `
garbage: owner ConfigMap/owner
secret/key in shop has a bad owner reference
  → owner v1 ConfigMap "owner" is gone; the collector will delete the dependent [OwnersGone]
Next: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
  Risk: nothing will collect it.
Or: If it is not needed, delete it.
    kubectl delete secret/key --wait=false -n shop
  Risk: its dependents go with it.
stuck: controller garbage-collector
secret/key in shop has outlived its owners
  → the collector's next step is to delete it. If that does not happen soon, it is probably not running, or is refused [CollectorPending]
Next: See whether the change is refused, with a dry run.
    kubectl delete secret/key --dry-run=server -n shop
  Risk: none, nothing is stored.
Or: If kube-controller-manager cannot be started, run swab's collector.
    swab controller --enable-garbage-collector
  Risk: it collects all garbage in the cluster, which --dry-run lists first.`},
		{name: "does not call an object garbage when its owner cannot be read", objects: objects{key.OwnedBy(owner)},
			errors: failing{"configmaps": fakecluster.ErrForbidden}, want: `
unknown: owner ConfigMap/owner
secret/key in shop has a bad owner reference
  → owner v1 ConfigMap "owner" may exist, as configmaps cannot be read: forbidden: no access [OwnerUnknown]
unseen: configmaps`},
		{name: "only removes the reference when another owner exists", objects: objects{key.OwnedBy(owner, other), other}, want: `
garbage: owner ConfigMap/owner
secret/key in shop has a bad owner reference
  → owner v1 ConfigMap "owner" is gone; the collector will remove the reference, and keep the dependent [StaleReferences]
Next: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
  Risk: none, it has another owner.
keep: configmap shop/other
secret/key in shop is kept by its owner configmap/other
  → configmap/other has no owner
  → it stays until someone deletes it [NotDeleted]
Next: See what deleting it would take with it.
    swab tree configmap/other --cascade=background -n shop
  Risk: none, it only reads.`},
		{name: "offers the new owner after a restore", objects: objects{key.OwnedBy(owner), owner.UID("uid-new")}, want: `
garbage: owner ConfigMap/owner
secret/key in shop has a bad owner reference
  → owner v1 ConfigMap "owner" is gone, and what has its name now has another UID, as after a restore; the collector will delete the dependent [OwnerRecreated]
Next: Point the reference at configmap/owner.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"replace","path":"/metadata/ownerReferences/0/uid","value":"uid-new"},{"op":"replace","path":"/metadata/ownerReferences/0/apiVersion","value":"v1"}]' -n shop
  Risk: it goes when that owner does.
Or: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
  Risk: nothing will collect it.
Or: If it is not needed, delete it.
    kubectl delete secret/key --wait=false -n shop
  Risk: its dependents go with it.
stuck: controller garbage-collector
secret/key in shop has outlived its owners
  → the collector's next step is to delete it. If that does not happen soon, it is probably not running, or is refused [CollectorPending]
Next: See whether the change is refused, with a dry run.
    kubectl delete secret/key --dry-run=server -n shop
  Risk: none, nothing is stored.
Or: If kube-controller-manager cannot be started, run swab's collector.
    swab controller --enable-garbage-collector
  Risk: it collects all garbage in the cluster, which --dry-run lists first.`},
		{name: "keeps an object whose owner has moved to another API", objects: objects{key.Reference(unserved), object("Deployment", "shop/web")}, want: `
keep: owner Deployment/web
secret/key in shop has a bad owner reference
  → owner extensions/v1beta1 Deployment "web" exists, but that API is not served; the dependent will be left behind when that owner goes [OwnerUnserved]
Next: Point the reference at deployment.apps/web.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-web"},{"op":"replace","path":"/metadata/ownerReferences/0/uid","value":"uid-web"},{"op":"replace","path":"/metadata/ownerReferences/0/apiVersion","value":"apps/v1"}]' -n shop
  Risk: it goes when that owner does.
keep: deployment.apps shop/web
secret/key in shop is kept by its owner deployment.apps/web
  → deployment.apps/web has no owner
  → it stays until someone deletes it [NotDeleted]
Next: See what deleting it would take with it.
    swab tree deployment.apps/web --cascade=background -n shop
  Risk: none, it only reads.`},
		{name: "does not call an object garbage when its owner's API is not served", objects: objects{key.Reference(unserved)}, want: `
stuck: owner Deployment/web
secret/key in shop has a bad owner reference
  → owner extensions/v1beta1 Deployment "web" names an API that is not served, and was found in no other; the collector will leave the dependent as it is [OwnerUnserved]
Next: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-web"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
  Risk: nothing will collect it.
Or: If it is not needed, delete it.
    kubectl delete secret/key --wait=false -n shop
  Risk: its dependents go with it.`},
		{name: "does not call an object garbage when a namesake of its owner is in another API",
			objects: objects{key.Reference(unserved), object("Deployment", "shop/web").UID("uid-new")}, want: `
stuck: owner Deployment/web
secret/key in shop has a bad owner reference
  → owner extensions/v1beta1 Deployment "web" names an API that is not served, and deployments.apps shop/web has that name and another UID; the collector will leave the dependent as it is [OwnerReplaced]
Next: Point the reference at deployment.apps/web.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-web"},{"op":"replace","path":"/metadata/ownerReferences/0/uid","value":"uid-new"},{"op":"replace","path":"/metadata/ownerReferences/0/apiVersion","value":"apps/v1"}]' -n shop
  Risk: it goes when that owner does.
Or: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-web"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
  Risk: nothing will collect it.
Or: If it is not needed, delete it.
    kubectl delete secret/key --wait=false -n shop
  Risk: its dependents go with it.`},
		{name: "keeps a reference to an API that is not served beside a good one", objects: objects{key.Reference(unserved).OwnedBy(owner), owner}, want: `
keep: owner Deployment/web
secret/key in shop has a bad owner reference
  → owner extensions/v1beta1 Deployment "web" names an API that is not served, and was found in no other; the collector will leave the dependent as it is [StaleReferences]
Next: To keep it, remove the reference.
    kubectl patch secret/key --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-key"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-web"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n shop
  Risk: nothing will collect it.
keep: configmap shop/owner
secret/key in shop is kept by its owner configmap/owner
  → configmap/owner has no owner
  → it stays until someone deletes it [NotDeleted]
Next: See what deleting it would take with it.
    swab tree configmap/owner --cascade=background -n shop
  Risk: none, it only reads.`},
		{name: "does not call a cluster-scoped object garbage when its owner is namespaced", objects: objects{object("PersistentVolume", "disk").OwnedBy(owner), owner}, want: `
stuck: owner ConfigMap/owner
persistentvolume/disk has a bad owner reference
  → owner v1 ConfigMap "owner" is of a namespaced kind, which cannot own a cluster-scoped object; the collector will leave the dependent as it is [OwnerRefInvalidNamespace]
Next: To keep it, remove the reference.
    kubectl patch persistentvolume/disk --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-disk"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"remove","path":"/metadata/ownerReferences/0"}]'
  Risk: nothing will collect it.
Or: If it is not needed, delete it.
    kubectl delete persistentvolume/disk --wait=false
  Risk: its dependents go with it.`},
		{name: "waits for the collector when the owner is deleted in the foreground",
			objects: objects{key.OwnedBy(owner), owner.Deleted(metav1.FinalizerDeleteDependents)}, want: `
stuck: controller garbage-collector
secret/key in shop has no owner that stays
  → the collector's next step is to delete it. If that does not happen soon, it is probably not running, or is refused [CollectorPending]
Next: See whether the change is refused, with a dry run.
    kubectl delete secret/key --dry-run=server -n shop
  Risk: none, nothing is stored.
Or: If kube-controller-manager cannot be started, run swab's collector.
    swab controller --enable-garbage-collector
  Risk: it collects all garbage in the cluster, which --dry-run lists first.`},
		{name: "waits for the collector when the owner is deleted without its dependents",
			objects: objects{key.OwnedBy(owner), owner.Deleted(metav1.FinalizerOrphanDependents)}, want: `
stuck: controller garbage-collector
secret/key in shop stays, and still refers to an owner that is being deleted
  → the collector's next step is to remove the reference. If that does not happen soon, it is probably not running, or is refused [CollectorPending]
Next: See whether the change is refused, with a dry run.
    kubectl patch secret/key --dry-run=server --type=merge -p '{"metadata":{"finalizers":null}}' -n shop
  Risk: none, nothing is stored.
Or: If kube-controller-manager cannot be started, run swab's collector.
    swab controller --enable-garbage-collector
  Risk: it collects all garbage in the cluster, which --dry-run lists first.`},
	})
}

func TestManifests(t *testing.T) {
	owner := object("ConfigMap", "shop/owner")
	for _, c := range []testCase{
		{name: "keeps an object whose owner exists", objects: objects{owner}, want: `
keep: secret shop/key
secret/key in shop would be created with no bad owner reference
  → the collector would leave it alone [NotDeleted]`},
		{name: "patches the file when the owner was restored", objects: objects{owner.UID("uid-new")}, want: `
garbage: owner ConfigMap/owner
secret/key in shop would be created with a bad owner reference
  → owner v1 ConfigMap "owner" is gone, and what has its name now has another UID, as after a restore; the collector will delete the dependent [OwnerRecreated]
Next: Point the reference at configmap/owner.
    kubectl patch --local --filename=key.yaml --type=json -p '[{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"uid-owner"},{"op":"replace","path":"/metadata/ownerReferences/0/uid","value":"uid-new"},{"op":"replace","path":"/metadata/ownerReferences/0/apiVersion","value":"v1"}]' -o yaml | kubectl apply -f - -n shop
  Risk: it goes when that owner does.`},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := c.view()
			check(t, v, why.ExplainManifests(t.Context(), v, []*owners.Object{object("Secret", "shop/key").OwnedBy(owner).InGraph()}, why.Manifest{File: "key.yaml"}), c.want)
		})
	}
}

func TestALongChainOfOwnersIsListedInPlaceOfManyReads(t *testing.T) {
	chain := fakecluster.Many(80, object("ConfigMap", "shop/link"))
	for i := range len(chain) - 1 {
		chain[i] = chain[i].OwnedBy(chain[i+1])
	}
	v := testCase{objects: chain}.view()
	causes := why.Explain(t.Context(), v, chain[0].InGraph())
	if len(causes) != 1 || causes[0].Name != "shop/link-79" || len(causes[0].Chain) != len(chain) || len(v.Reads) > 55 {
		t.Errorf("got %+v after %d reads of owners", causes, len(v.Reads))
	}
}
