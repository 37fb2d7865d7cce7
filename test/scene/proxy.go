package scene

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/test/lab"
)

// Proxy puts a proxy with the administrator's rights before the API server, and gives a kubeconfig for it.
// The fault sees each request first, and reports whether it has answered it.
func Proxy(t testing.TB, l *lab.Lab, fault func(http.ResponseWriter, *http.Request) (answered bool)) string {
	t.Helper()
	target, targetErr := url.Parse(l.Config.Host)
	transport, transportErr := rest.TransportFor(l.Config)
	listener, listenErr := l.Listen()
	if err := errors.Join(targetErr, transportErr, listenErr); err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = transport, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !fault(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(`{"kind": "Config", "apiVersion": "v1", "current-context": "c",
"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": "`+server.URL+`"}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
