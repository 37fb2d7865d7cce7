//go:build linux

package controller

import (
	"net/http"
	"os"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/fixture"
)

// shippedRules gives the RBAC rules that the chart grants for a flag.
func (c cluster) shippedRules(flag string) (rules []rbacv1.PolicyRule) {
	c.t.Helper()
	file, err := os.ReadFile("../../../deploy/chart/rules/" + strings.TrimPrefix(flag, "--") + ".yaml")
	c.must(err)
	c.must(yaml.UnmarshalStrict(file, &rules))
	return rules
}

// as gives the flag that makes swab a user who has only the rules for these features.
func (c cluster) as(features ...string) string {
	c.t.Helper()
	for _, feature := range features {
		c.grant(c.shippedRules(feature))
	}
	path, err := c.KubeconfigFor(c.t.Context(), c.ns)
	c.must(err)
	return "--kubeconfig=" + path
}

// byDefaultAs adds the flag from as, unless the flags have a kubeconfig.
func (c cluster) byDefaultAs(flags []string, features ...string) []string {
	c.t.Helper()
	if slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--kubeconfig") }) {
		return flags
	}
	return append(flags, c.as(features...))
}

// grant adds to what the subtest's user may do.
func (c cluster) grant(rules []rbacv1.PolicyRule) {
	c.t.Helper()
	fixture.Grant(c.t, c.Lab, c.ns, rules...)
}

// through gives the flag that sends swab through a fixture.Proxy.
func (c cluster) through(fault func(http.ResponseWriter, *http.Request) (answered bool)) string {
	c.t.Helper()
	return "--kubeconfig=" + fixture.Proxy(c.t, c.Lab, fault)
}

// frozenWatch answers a watch of the resource with silence, as a watch that lags does.
func frozenWatch(w http.ResponseWriter, r *http.Request, resource string) bool {
	if r.URL.Query().Get("watch") != "true" || !strings.HasSuffix(r.URL.Path, "/"+resource) {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
	return true
}
