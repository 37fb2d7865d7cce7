//go:build linux

package drain

import (
	"net/http"
	"sync/atomic"
	"testing"
)

// With its watches refused the drain lists instead, so it meets a fault at its next look.
func TestADrainThatLosesItsCredentialsEnds(t *testing.T) {
	w := newEnv(t)
	w.pod("db", finalized)
	var expired atomic.Bool
	p := w.drain(w.through(func(out http.ResponseWriter, r *http.Request) bool {
		refuse := expired.Load() || isWatch(r)
		if refuse {
			out.WriteHeader(http.StatusUnauthorized)
		}
		return refuse
	})).says("example.com/backup")
	expired.Store(true)
	p.says("provide credentials").exits(3)
}
