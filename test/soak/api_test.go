//go:build linux && soak

package soak

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// faultyAPI stands between swab and the API server.
type faultyAPI struct {
	kubeconfig string
	fault      atomic.Pointer[fixture.Relayer]
}

func newFaultyAPI(t *testing.T, l *lab.Lab) *faultyAPI {
	api := &faultyAPI{}
	api.kubeconfig = fixture.Relay(t, l, l.Config, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		// A server that refuses everything would stop a pass at its first request, and so test little.
		if fault := api.fault.Load(); fault != nil && r.URL.Path != "/readyz" && r.URL.Path != "/api/v1/nodes/node1" {
			(*fault)(w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	})
	return api
}

func (api *faultyAPI) suffer(fault fixture.Relayer, length time.Duration) {
	api.fault.Store(&fault)
	time.Sleep(length)
	api.fault.Store(nil)
}

func refuse(code int) fixture.Relayer {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(code)
	}
}

// hang holds each answer back, so that it is stale if it arrives at all.
func hang(length time.Duration) fixture.Relayer {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.URL.Query().Has("watch") {
			backoff.Sleep(r.Context(), length)
			pass.ServeHTTP(w, r)
			return
		}
		fixture.AnswerLate(w, r, pass, func() { backoff.Sleep(r.Context(), length) })
	}
}
