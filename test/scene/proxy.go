package scene

import (
	"errors"
	"log/slog"
	"maps"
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

// A Relayer answers a request, for which it may pass that on to the API server.
type Relayer func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// Proxy is a Relay to the lab's own API server. The fault sees each request first, and reports whether it has answered it.
func Proxy(t testing.TB, l *lab.Lab, fault func(http.ResponseWriter, *http.Request) (answered bool)) string {
	t.Helper()
	return Relay(t, l, l.Config, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if !fault(w, r) {
			pass.ServeHTTP(w, r)
		}
	})
}

// Relay puts a server before an API server, with the rights of its config. It gives a kubeconfig for that, which works on l's nodes too.
func Relay(t testing.TB, l *lab.Lab, to *rest.Config, relay Relayer) string {
	t.Helper()
	target, targetErr := url.Parse(to.Host)
	transport, transportErr := rest.TransportFor(to)
	listener, listenErr := l.Listen()
	if err := errors.Join(targetErr, transportErr, listenErr); err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = transport, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		relay(w, r, proxy)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	path := filepath.Join(l.Dir, "relay-"+NewID()[:8]+".conf")
	if err := os.WriteFile(path, []byte(`{"kind": "Config", "apiVersion": "v1", "current-context": "c",
"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": "`+server.URL+`"}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// AnswerLate passes a request on, and holds the answer back until meanwhile returns. By then it may be stale.
func AnswerLate(w http.ResponseWriter, r *http.Request, pass http.Handler, meanwhile func()) {
	answer := httptest.NewRecorder()
	pass.ServeHTTP(answer, r)
	meanwhile()
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}
