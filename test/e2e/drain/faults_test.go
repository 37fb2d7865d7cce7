//go:build linux

package drain

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// fault may answer a request itself, and reports whether it did.
type fault func(w http.ResponseWriter, r *http.Request) (answered bool)

// proxy puts a fault before the real API server, and gives its address.
func (w *world) proxy(f fault) string {
	w.Helper()
	target, err := url.Parse(w.Lab.Config.Host)
	w.must(err)
	pass := httputil.NewSingleHostReverseProxy(target)
	pass.ErrorHandler = func(out http.ResponseWriter, _ *http.Request, _ error) { out.WriteHeader(http.StatusBadGateway) }
	pass.Transport, err = rest.TransportFor(w.Lab.Config)
	w.must(err)
	listener, err := w.Lab.Listen()
	w.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if !f(out, r) {
			pass.ServeHTTP(out, r)
		}
	})}}
	server.Start()
	w.Cleanup(server.Close)
	return server.URL
}

// through gives the flag that sends swab through a fault.
func (w *world) through(f fault) string {
	w.Helper()
	path := filepath.Join(w.TempDir(), "kubeconfig")
	w.must(os.WriteFile(path, fmt.Appendf(nil, "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]\n", w.proxy(f)), 0o600))
	return "--kubeconfig=" + path
}

func (w *world) clientThrough(f fault) kubernetes.Interface {
	w.Helper()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: w.proxy(f), Dial: w.Lab.Config.Dial, Proxy: w.Lab.Config.Proxy})
	w.must(err)
	return client
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func isPodList(r *http.Request) bool { return r.URL.Path == "/api/v1/pods" && !isWatch(r) }

func isEviction(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/eviction") }

func allow(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}

// as gives the flag that makes swab a user who may read nodes and pods, and do what the rules add.
func (w *world) as(user string, rules ...rbacv1.PolicyRule) string {
	w.Helper()
	user = w.Namespace + "-" + user
	rules = append(rules, allow("nodes", "get", "list"), allow("pods", "get", "list"))
	w.ok(w.client.RbacV1().ClusterRoles().Create(w.ctx, &rbacv1.ClusterRole{ObjectMeta: named(user), Rules: rules}, metav1.CreateOptions{}))
	w.ok(w.client.RbacV1().ClusterRoleBindings().Create(w.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(user), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
	}, metav1.CreateOptions{}))
	w.eventually("the role to apply", func() bool {
		review, err := w.client.AuthorizationV1().SubjectAccessReviews().Create(w.ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"}},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
	return "--as=" + user
}
