package drain

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

const (
	probeInterval = 2 * time.Second
	// silence is how long the API server may take to answer a probe before it is said not to.
	silence = 4 * time.Second
	// lastWriteTimeout bounds the writes that are still made once a drain's context has ended.
	lastWriteTimeout = 10 * time.Second
)

var errSilent = errors.New("the API server does not answer")

// Probe finds out that the API server has stopped answering. A watch cannot: it is as quiet on a frozen server as on an idle one.
type Probe struct{ err atomic.Pointer[error] }

// StartProbe asks the server for one node now and then, until stop is called.
// changed is called, on another goroutine, with Err whenever that comes or goes.
func StartProbe(ctx context.Context, client kube.Client, changed func(error)) (p *Probe, stop func()) {
	// It has to outlast ctx, so that it can cut the last writes short.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p, done := &Probe{}, make(chan struct{})
	set := func(err error) {
		if before := p.err.Swap(&err); ctx.Err() == nil && (before != nil && *before != nil) != (err != nil) {
			changed(err)
		}
	}
	go func() {
		defer close(done)
		for backoff.Sleep(ctx, probeInterval) {
			answer := make(chan error, 1)
			go func() { answer <- ask(ctx, client) }()
			select {
			case err := <-answer:
				set(err)
			case <-time.After(silence):
				set(errSilent)
				set(<-answer)
			}
		}
	}()
	return p, func() { cancel(); <-done }
}

// ask reads from etcd, as a drain does. A refusal is an answer too.
func ask(ctx context.Context, client kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	_, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); err == nil || ok && refusal.Status().Code < 500 {
		return nil
	}
	return fmt.Errorf("%w: %w", errSilent, err)
}

// Err is nil while the server answers, and for a nil Probe.
func (p *Probe) Err() error {
	if p == nil || p.err.Load() == nil {
		return nil
	}
	return *p.err.Load()
}

// outlast gives a context for a write that is wanted even after Ctrl-C or a time-out, but not from a server that does not answer.
func (p *Probe) outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	stop := context.AfterFunc(ctx, func() {
		defer cancel()
		for p.Err() == nil {
			if !backoff.Sleep(last, shortestRetry) {
				return
			}
		}
	})
	return last, func() { stop(); cancel() }
}
