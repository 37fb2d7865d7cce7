//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/test/scene"
)

// podListFault handles the nth list of pods, counted from 1. It may pass the request on to the real API server.
type podListFault func(nth int, w http.ResponseWriter, r *http.Request, pass http.Handler)

// faultyAPI puts a proxy before the lab's API server, and gives the flag that sends swab through it.
func faultyAPI(t *testing.T, n *scene.Node, fault podListFault) string {
	t.Helper()
	return proxyTo(t, n, n.Lab.Config, fault)
}

func proxyTo(t *testing.T, n *scene.Node, config *rest.Config, fault podListFault) string {
	t.Helper()
	target, err := url.Parse(config.Host)
	n.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	n.Must(err)
	listener, err := n.Lab.Listen()
	n.Must(err)
	var lists atomic.Int32
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault != nil && strings.HasSuffix(r.URL.Path, "/pods") {
			fault(int(lists.Add(1)), w, r, proxy)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	path := "/root/proxy-" + scene.NewID()[:6]
	n.Write(path, fmt.Sprintf(`{"kind": "Config", "apiVersion": "v1", "current-context": "c",
"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL))
	return "--kubeconfig=" + path
}

// beforeRecheck gives a flag with which change happens after swab's verdict and before its second look.
func beforeRecheck(t *testing.T, n *scene.Node, change func()) string {
	t.Helper()
	return faultyAPI(t, n, func(nth int, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if nth == 2 {
			change()
		}
		pass.ServeHTTP(w, r)
	})
}
