//go:build linux

package controller

import (
	"net/http"
	"os"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/scene"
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

// grant adds to what the subtest's user may do, and waits until that holds.
func (c cluster) grant(rules []rbacv1.PolicyRule) {
	c.t.Helper()
	ctx, rbac, meta := c.t.Context(), c.Client.RbacV1(), metav1.ObjectMeta{GenerateName: c.ns + "-"}
	role, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	c.must(err)
	_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: c.ns}},
	}, metav1.CreateOptions{})
	c.must(err)
	c.eventually("the grant to hold", func() error {
		review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: c.ns, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0],
			}},
		}, metav1.CreateOptions{})
		c.must(err)
		return expect(review.Status.Allowed, "it is still refused")
	})
}

// through gives the flag that sends swab through a scene.Proxy.
func (c cluster) through(fault func(http.ResponseWriter, *http.Request) (answered bool)) string {
	c.t.Helper()
	return "--kubeconfig=" + scene.Proxy(c.t, c.Lab, fault)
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
