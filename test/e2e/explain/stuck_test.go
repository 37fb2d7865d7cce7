//go:build linux

package explain

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const background = metav1.DeletePropagationBackground

func stoppedOperator(c cluster) {
	c.define("Widget")
	c.create("example.com/v1 Widget", "a", withFinalizer)
	ops := c
	ops.ns = c.create("v1 Namespace", "ops", "").GetName()
	ops.deployment("shop-operator", 0)
	c.expect("tree widgets.example.com/a -n shop --cascade=background", 0, `
widget.example.com/a in shop (finalizers: example.com/cleanup): blocks until its controller removes example.com/cleanup

Goes: 0. Blocks: 1. Waits for what blocks: 0. Survives: 0.
widget.example.com shop/a will block until its controller removes example.com/cleanup.`)
	c.kubectl("delete", "namespace/shop", "--wait=false")
	steps := c.expect("why ns shop", 3, `
namespace/shop is being deleted, and waits for 1 object
  → widget.example.com/a in shop is being deleted, and waits for the finalizer example.com/cleanup
  → last written by shop-operator; its controller is probably deployment.apps/shop-operator in ops, which is scaled to 0 [ControllerDown]

Next: Start it again.
    kubectl scale deployment.apps/shop-operator --replicas=1 -n ops
  Risk: it resumes all its work, and someone may have stopped it on purpose.`+lastResort("widget.example.com/a", "shop"))
	// The test plays the operator, once its pod runs.
	c.mendWhile(steps, []int{0}, func() {
		fixture.Workloads{T: c.t, Lab: c.Lab, Namespace: "ops"}.Running("app=shop-operator", 1)
		c.kubectl("patch", "widget/a", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	})
	c.awaitNamespaceGone()
}

func uninstalledOperator(c cluster) {
	crd := c.define("Gadget")
	c.create("v1 Secret", "key", "", c.create("example.com/v1 Gadget", "g", withFinalizer))
	c.expect("tree crd/gadgets.example.com --cascade=background", 0, `
customresourcedefinition.apiextensions.k8s.io/gadgets.example.com: waits
└── gadget.example.com/g in crd (finalizers: example.com/cleanup): blocks until its controller removes example.com/cleanup
    └── secret/key: waits

Goes: 0. Blocks: 1. Waits for what blocks: 2. Survives: 0.
gadget.example.com crd/g will block until its controller removes example.com/cleanup.`)
	c.delete(crd, background)
	const waits = "is being deleted, and waits for the finalizer example.com/cleanup"
	rest := uninstalled("crd-operator") + lastResort("gadget.example.com/g", "crd")
	c.expect("why secret/key -n crd", 3, "\nsecret/key in crd is kept by its owner gadget.example.com/g\n  → gadget.example.com/g "+waits+rest)
	c.mend(c.expect("why crd/gadgets.example.com", 3, `
customresourcedefinition.apiextensions.k8s.io/gadgets.example.com is being deleted, and waits for 1 instance
  → gadget.example.com/g in crd `+waits+rest), 0)
	c.awaitGone(crd)
}

func foreground(c cluster) {
	owner := c.create("v1 ConfigMap", "owner", "")
	c.create("v1 Pod", "blocker", withFinalizer+", "+podSpec(`""`, "schedulerName: none"), owner)
	c.awaitCollector()
	c.delete(owner, metav1.DeletePropagationForeground)
	blocked := c.expect("why cm/owner -n foreground", 3, `
configmap/owner in foreground is being deleted in the foreground, and waits for 1 dependent
  → pod/blocker is being deleted, and waits for the finalizer example.com/cleanup`+uninstalled("foreground-operator")+lastResort("pod/blocker", "foreground"))

	c.Await("the next second, since timestamps have no finer unit", func() error {
		if time.Since(c.get(owner).GetDeletionTimestamp().Time) < time.Second {
			return errors.New("not yet")
		}
		return nil
	})
	c.create("v1 ConfigMap", "again", withFinalizer, owner)
	c.awaitCollector()
	c.runStep(blocked[0])
	c.mend(c.expect("why cm/owner -n foreground", 3, `
configmap/owner in foreground is being deleted in the foreground, and waits for 1 dependent
  → configmap/again was created after that deletion began
  → foreground-operator probably makes the dependents again as fast as they are deleted [DependentRecreated]

Next: Delete it in the background instead.
    kubectl delete configmap/owner --cascade=background --wait=false -n foreground
  Risk: it goes before its dependents, and not after them.`), 0)
	c.awaitGone(owner)
}

// ring joins two foreground deletions that are under way, which is too late for the built-in collector to notice.
func ring(c cluster) {
	a, b := c.create("v1 ConfigMap", "a", ""), c.create("v1 ConfigMap", "b", "")
	// One holder for both would lose its reference to the first while the second is still alive.
	holders := []object{c.create("v1 ConfigMap", "holds-a", withFinalizer, a), c.create("v1 ConfigMap", "holds-b", withFinalizer, b)}
	c.awaitCollector()
	c.delete(a, metav1.DeletePropagationForeground)
	c.delete(b, metav1.DeletePropagationForeground)
	for dependent, owner := range map[object]object{a: b, b: a} {
		c.kubectl("patch", "configmap/"+dependent.GetName(), "--type=merge", "-p", fmt.Sprintf(
			`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": %q, "uid": %q, "blockOwnerDeletion": true}]}}`, owner.GetName(), owner.GetUID()))
	}
	c.awaitCollector()
	for _, holder := range holders {
		c.kubectl("patch", "configmap/"+holder.GetName(), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		c.awaitGone(holder)
	}
	c.mend(c.expect("why cm/a -n ring", 3, `
configmap/a in ring is being deleted in the foreground, and waits for 1 dependent
  → configmap/b is being deleted in the foreground, and waits for 1 dependent
  → what it waits for waits for it in turn. The built-in collector can stay in such a ring for ever; swab's collector breaks it [DeletionCycle]

Next: Delete it in the background instead.
    kubectl delete configmap/b --cascade=background --wait=false -n ring
  Risk: it goes before its dependents, and not after them.`), 0)
	c.awaitGone(a)
}

func manyInstances(c cluster) {
	crd := c.define("Gear")
	for i := range 40 {
		c.create("example.com/v1 Gear", fmt.Sprint("g", i), withFinalizer)
	}
	c.delete(crd, background)
	steps := c.await("why crd/gears.example.com", 3, "Remove the finalizer, for all 40 objects")
	if c.byFix {
		c.mend(steps)
	} else {
		c.exits(0, c.onTerminal(steps[0], "[y/N]", "y\n"))
	}
	c.awaitGone(crd)
}

func specFinalizer(c cluster) {
	c.runStep(`kubectl get namespace/spec -o json | sed 's|"kubernetes"|&, "example.com/tenant"|' | kubectl replace --raw /api/v1/namespaces/spec/finalize -f -`)
	c.await("tree ns/spec --cascade=background", 0, "namespace spec will block until its controller removes example.com/tenant.")
	c.delete(c.namespace, background)
	c.kubectl("wait", "namespace/spec", "--for=jsonpath={.spec.finalizers[0]}=example.com/tenant", "--timeout="+labtest.LongTimeout.String())
	c.mend(c.await("why ns/spec", 3, "waits for the finalizer example.com/tenant in its spec"), 0)
	c.awaitNamespaceGone()
}

func silentKubelet(c cluster) {
	pod := c.create("v1 Pod", "web", podSpec("node1", ""))
	stray := c.create("v1 Pod", "stray", podSpec("node1", ""))
	c.create("v1 Pod", "forced", podSpec("node1", ""))
	fixture.Workloads{T: c.t, Lab: c.Lab, Namespace: c.ns}.Running("", 3)
	c.Await("the kubelet's Lease", func() error {
		_, err := c.Lab.Client.CoordinationV1().Leases("kube-node-lease").Get(c.t.Context(), "node1", metav1.GetOptions{})
		return err
	})
	c.Must(c.StopKubelet(c.t.Context()))
	c.delete(pod, background)
	c.kubectl("delete", "pod/forced", "--force", "--grace-period=0")

	agent := c.StartAgent("--interval=1s", "--startup-delay=0", "--min-age=0")
	c.Await("the node's report to explain a pod that is gone", func() error {
		r := c.Parse(c.swab("why pod/forced -n silent -o json"))
		for _, f := range r.Findings {
			if f.Kind == "sandbox" && f.Verdict == "stuck" && f.Reason == "LeftOnNode" && f.Pod == "silent/forced" && r.Code == 3 {
				return nil
			}
		}
		return errors.New(r.Stdout)
	})
	agent.Stop()

	// The node controller waits 50 s for a heartbeat.
	c.kubectl("wait", "node/node1", "--for=condition=Ready=Unknown", "--timeout="+labtest.LongTimeout.String())
	steps := c.expect("why pod/web -n silent", 3, `
pod/web in silent is being deleted, and waits for the kubelet of node1 to confirm that it has stopped
  → the kubelet of node1 has stopped reporting, and was last heard … [KubeletSilent]

Next: Bring the node back, or on it restart the kubelet.
    systemctl restart kubelet
  Risk: none, the containers of live pods are kept.

Or: If the machine is off for certain, say so.
    kubectl taint node node1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute
  Risk: all its pods and volumes are released, which corrupts data if it is still running.

Last resort: Delete the pod without that confirmation.
    kubectl delete pod/web --force --grace-period=0 --wait=false -n silent
  Risk: it may still be running, and write to its volumes beside its replacement.`)
	c.await("tree ns/silent --cascade=background", 0, "pod silent/stray will block because the kubelet of node1 has stopped reporting")
	c.delete(c.namespace, background)
	c.await("why ns/silent", 3, "→ pod/stray in silent is being deleted, and waits for the kubelet of node1")
	if c.byFix {
		c.changesNothing("swab fix pod/web -n silent --apply --yes --delete-pod=web")
		c.runStep(steps[1])
		// The pod collector may now be the first to remove it.
		c.runStep("swab fix pod/web -n silent --apply --yes --delete-pod=web")
	} else {
		c.runStep(steps[2])
		c.awaitGone(pod)
		c.Must(c.StartKubelet(c.t.Context())) // A lab node has no systemd.
	}
	c.awaitGone(stray)
	c.awaitGone(pod)
}
