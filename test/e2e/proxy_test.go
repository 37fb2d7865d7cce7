//go:build linux

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

// podListFault handles the nth list of pods, counted from 1. It may pass the request on to the real API server.
type podListFault func(nth int, w http.ResponseWriter, r *http.Request, pass http.Handler)

// faultyAPI puts a proxy before the lab's API server, and gives the flag that sends swab through it.
func faultyAPI(t *testing.T, n *fixture.Node, fault podListFault) string {
	t.Helper()
	var lists atomic.Int32
	return "--kubeconfig=" + fixture.Relay(t, n.Lab, n.Lab.Config, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/pods") {
			fault(int(lists.Add(1)), w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	})
}

// beforeRecheck gives a flag with which change happens after swab's verdict and before its second look.
func beforeRecheck(t *testing.T, n *fixture.Node, change func()) string {
	t.Helper()
	return faultyAPI(t, n, func(nth int, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if nth == 2 {
			change()
		}
		pass.ServeHTTP(w, r)
	})
}
