package main

import (
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

func showDrain(d *demo, n *fixture.Node) {
	say("Now a drain. The ingress is annotated to go first and the log agent, a DaemonSet, last. The database has a budget.")
	n.Must(n.Pods().DeleteCollection(d.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	w := fixture.Workloads{T: d, Lab: n.Lab, Namespace: metav1.NamespaceDefault}
	w.Replicas("ingress", 1, fixture.Priority("100"))
	w.Replicas("shop", 2)
	w.Replicas("postgres", 1, fixture.Priority("-10"))
	w.Daemons("logs", fixture.Priority("-100"))
	w.Daemons("network")
	w.Running("", 6)
	w.Budget("postgres", fixture.MinAvailable("postgres", 1), 1)
	n.Await("the earlier pods to go", func() error {
		pods, err := n.Pods().List(d.ctx, metav1.ListOptions{LabelSelector: "!app"})
		if err == nil && len(pods.Items) > 0 {
			err = fmt.Errorf("%s is still there", pods.Items[0].Name)
		}
		return err
	})

	say("The plan shows the waves, and that this budget would block the drain for ever.")
	d.asAdmin(n, 3, "swab drain "+n.Name+" --dry-run")
	say("With the budget out of the way, each wave starts when the one before it has gone.")
	d.kubectl(n, "delete poddisruptionbudget postgres")
	d.asAdmin(n, 0, "swab drain "+n.Name)
	say("The node can check for itself, with the kubelet's credentials.")
	d.onNode(n, 0, "swab drained "+n.Name+" --kubeconfig /etc/kubernetes/kubelet.conf")
	d.asAdmin(n, 0, "swab undrain "+n.Name)
}

const spareTaint = "example.com/spare"

func showSurge(d *demo, n *fixture.Node) {
	say("A Deployment with one replica and a budget blocks a drain for ever. Without the budget it would go down.")
	spare, w := n.Lab.Nodes[1].Name, fixture.Workloads{T: d, Lab: n.Lab, Namespace: metav1.NamespaceDefault}
	n.Must(n.Lab.Command(d.ctx, "kubectl", "delete", "replicasets,daemonsets", "--all", "--cascade=foreground").Run())
	d.kubectl(n, "create deployment checkout --image="+lab.Image)
	w.Budget("checkout", fixture.MinAvailable("checkout", 1), 1)
	n.Must(n.Lab.Command(d.ctx, "kubectl", "taint", "node", spare, spareTaint+"-").Run())
	say("With --surge, swab starts a second replica on another node, evicts the first, and puts the count back.")
	d.asAdmin(n, 0, "swab drain "+n.Name+" --surge")
	d.kubectl(n, "get deployment checkout")
	d.asAdmin(n, 0, "swab undrain "+n.Name)
}

const widgetDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

const guardedWidget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, namespace: shop, finalizers: [example.com/cleanup]}}`

func showStuckNamespace(d *demo, n *fixture.Node) {
	create := func(manifest, manager string) error {
		command := n.Lab.Command(d.ctx, "kubectl", "create", "-f", "-", "--field-manager="+manager)
		command.Stdin = strings.NewReader("---\n" + manifest)
		return command.Run()
	}
	say("Last, a namespace that will not go. A widget in it has a finalizer, and its operator has been scaled down.")
	d.must(create(widgetDefinition, "kubectl"))
	d.kubectl(n, "create deployment widget-operator --replicas=0 --image="+lab.Image)
	d.kubectl(n, "create namespace shop")
	n.Await("a widget", func() error { return create(guardedWidget, "widget-operator") })
	d.asAdmin(n, 0, "swab tree namespace/shop --cascade=background")
	d.kubectl(n, "delete namespace shop --wait=false")
	d.kubectl(n, "wait widget/a -n shop --for=jsonpath={.metadata.deletionTimestamp} --timeout=3m")
	d.asAdmin(n, 3, "swab why namespace/shop")
	say("Suppose that the operator is gone for good. swab removes its finalizer only if that is allowed by name.")
	d.asAdmin(n, 0, "swab fix namespace/shop --apply --yes --remove-finalizer=example.com/cleanup --backup-dir="+filepath.Join(n.Lab.Dir, "backup"))
}
