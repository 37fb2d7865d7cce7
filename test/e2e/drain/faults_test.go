//go:build linux

package drain

import (
	"net/http"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/swab-gc/swab/test/fixture"
)

// fault may answer a request itself, and reports whether it did.
type fault = func(w http.ResponseWriter, r *http.Request) (answered bool)

// through gives the flag that sends swab through a fault.
func (w *env) through(f fault) string {
	w.Helper()
	return "--kubeconfig=" + fixture.Proxy(w.T, w.Lab, f)
}

func (w *env) clientThrough(f fault) kubernetes.Interface {
	w.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", fixture.Proxy(w.T, w.Lab, f))
	w.must(err)
	config.Dial, config.Proxy = w.Lab.Config.Dial, w.Lab.Config.Proxy
	client, err := kubernetes.NewForConfig(config)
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
func (w *env) as(user string, rules ...rbacv1.PolicyRule) string {
	w.Helper()
	user = w.Namespace + "-" + user
	fixture.Grant(w.T, w.Lab, user, append(rules, allow("nodes", "get", "list"), allow("pods", "get", "list"))...)
	return "--as=" + user
}
