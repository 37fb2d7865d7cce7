package drain

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLastWritesOutlastATimeOutUnlessTheServerIsSilent(t *testing.T) {
	for silent, want := range map[error]time.Duration{nil: lastWriteTimeout, errSilent: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var probe Probe
			probe.err.Store(&silent)
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			last, stop := probe.outlast(ctx)
			defer stop()
			if <-last.Done(); time.Since(began) != want {
				t.Errorf("with %v they end after %s, want %s", silent, time.Since(began), want)
			}
		})
	}
}
