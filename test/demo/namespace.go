package main

import (
	"strings"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

const widgetDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

const guardedWidget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, namespace: shop, finalizers: [example.com/cleanup]}}`

func showStuckNamespace(s *stage, n *fixture.Node) {
	create := func(manifest, manager string) error {
		command := n.Lab.Command(s.ctx, "kubectl", "create", "-f", "-", "--field-manager="+manager)
		command.Stdin = strings.NewReader("---\n" + manifest)
		return command.Run()
	}
	say("Last, a namespace that will not go. A widget in it has a finalizer, and its operator has been scaled down.")
	s.must(create(widgetDefinition, "kubectl"))
	s.kubectl(n, "create deployment widget-operator --replicas=0 --image="+lab.Image)
	s.kubectl(n, "create namespace shop")
	n.Await("a widget", func() error { return create(guardedWidget, "widget-operator") })
	s.asAdmin(n, 0, "swab tree namespace/shop --cascade=background")
	s.kubectl(n, "delete namespace shop --wait=false")
	s.kubectl(n, "wait widget/a -n shop --for=jsonpath={.metadata.deletionTimestamp} --timeout=3m")
	s.asAdmin(n, 3, "swab why namespace/shop")
}
