//go:build linux

package controller

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// documentedRules gives the RBAC rules that the manual lists under a comment, so that the tests prove the manual.
func (c cluster) documentedRules(comment string) (rules []rbacv1.PolicyRule) {
	c.t.Helper()
	manual, err := os.ReadFile("../../../docs/controller.md")
	c.must(err)
	match := regexp.MustCompile(`(?m)^# ` + regexp.QuoteMeta(comment) + `.*\n((?:- .*\n)+)`).FindSubmatch(manual)
	if match == nil {
		c.t.Fatalf("the manual has no rules for %q", comment)
	}
	c.must(yaml.UnmarshalStrict(match[1], &rules))
	return rules
}

// as gives the flag that makes swab a user who has only the rules under these comments in the manual.
func (c cluster) as(comments ...string) string {
	c.t.Helper()
	for _, comment := range comments {
		c.grant(c.documentedRules(comment))
	}
	path, err := c.KubeconfigFor(c.t.Context(), c.ns)
	c.must(err)
	return "--kubeconfig=" + path
}

// byDefaultAs adds the flag from as, unless the flags have a kubeconfig.
func (c cluster) byDefaultAs(flags []string, comments ...string) []string {
	c.t.Helper()
	if slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--kubeconfig") }) {
		return flags
	}
	return append(flags, c.as(comments...))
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

// through puts a proxy before the API server, and gives the flag that sends swab there.
// The fault sees each request first, and reports whether it has answered it.
func (c cluster) through(fault func(http.ResponseWriter, *http.Request) (answered bool)) string {
	c.t.Helper()
	target, err := url.Parse(c.Config.Host)
	c.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy.Transport, err = rest.TransportFor(c.Config)
	c.must(err)
	listener, err := c.Listen()
	c.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !fault(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})}}
	server.Start()
	c.t.Cleanup(server.Close)
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	c.must(os.WriteFile(path, []byte(`{"kind": "Config", "apiVersion": "v1", "current-context": "c",
"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": "`+server.URL+`"}}]}`), 0o600))
	return "--kubeconfig=" + path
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
