package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestFailingDiscoveryOfTheCoreGroupIsAnError(t *testing.T) {
	for _, broken := range []string{"/api", "/api/v1"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch r.URL.Path {
			case "/api":
				if broken == "/api" {
					w.WriteHeader(http.StatusNotFound)
				}
				fmt.Fprint(w, `{"kind": "APIVersions", "versions": ["v1"]}`)
			case "/api/v1":
				w.WriteHeader(http.StatusServiceUnavailable)
			case "/apis":
				fmt.Fprint(w, `{"kind": "APIGroupList", "groups": []}`)
			default:
				w.WriteHeader(http.StatusNotFound)
			}
		}))
		defer server.Close()
		for _, line := range []string{"scan", "scan -n shop", "why pod/a", "tree pod/a", "fix pod/a"} {
			var out, errOut strings.Builder
			args := append(strings.Fields(line), "--server", server.URL, "--cache-dir", t.TempDir())
			if code := Run(t.Context(), args, Streams{Out: &out, Err: &errOut}); code != 1 || !strings.Contains(errOut.String(), "the core API") {
				t.Errorf("%s without %s: exit %d: %s%s", line, broken, code, &out, &errOut)
			}
		}
	}
}
