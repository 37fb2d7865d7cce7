//go:build linux

package collect

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	definitions = newKind("apiextensions.k8s.io/v1", "CustomResourceDefinition", true)
	apiServices = newKind("apiregistration.k8s.io/v1", "APIService", true)
)

// versions is the list of a CRD that stores v1. A leading minus means that a version is not served.
func versions(names ...string) string {
	var list []string
	for _, name := range names {
		name, unserved := strings.CutPrefix(name, "-")
		list = append(list, fmt.Sprintf("{name: %s, served: %t, storage: %t, schema: {openAPIV3Schema: {type: object}}}", name, !unserved, name == "v1"))
	}
	return "[" + strings.Join(list, ", ") + "]"
}

// define makes a namespaced kind at v1 and at the other versions, in a group of this test's own.
func (c cluster) define(name string, others ...string) (kind, object) {
	c.t.Helper()
	k := newKind(c.namespace+".example.com/v1", name, false)
	crd := c.createFrom(definitions, k.GroupResource().String(), fmt.Sprintf("spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: %s}",
		k.Group, name, k.Resource, versions(append(others, "v1")...)))
	c.awaitServed(k, true)
	return k, crd
}

func (c cluster) awaitServed(k kind, want bool) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s to be served: %t", k.GroupVersionResource, want), func() bool {
		_, err := c.objects(k).List(c.t.Context(), metav1.ListOptions{})
		return (err == nil) == want
	})
}

func (k kind) at(version string) kind {
	k.Version = version
	return k
}

// deadWebhook is the address of a server that speaks no TLS, so that every call to it fails.
func (c cluster) deadWebhook() string {
	listener, err := c.Listen()
	c.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
	server.Start()
	c.t.Cleanup(server.Close)
	return "https://" + listener.Addr().String()
}

// deadAPI registers an API whose Service does not exist, until the test ends.
func (c cluster) deadAPI(group string) object {
	service := c.createFrom(apiServices, "v1."+group, fmt.Sprintf(
		"spec: {group: %s, version: v1, groupPriorityMinimum: 100, versionPriority: 10, insecureSkipTLSVerify: true, service: {namespace: %s, name: missing}}", group, c.namespace))
	c.t.Cleanup(func() { _ = c.clientOf(service).Delete(context.Background(), service.name, metav1.DeleteOptions{}) })
	return service
}
