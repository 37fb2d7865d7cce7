package controller

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
)

const (
	callLimit = 10 * time.Second
	// firstRetry doubles up to lastRetry.
	firstRetry = time.Second
	lastRetry  = 2 * time.Minute
)

// worker carries out one order for one node.
type worker struct {
	*term
	order
	name   string
	log    *slog.Logger
	cancel context.CancelFunc
	done   chan struct{}

	state state
}

func (w *worker) work(ctx context.Context, before order) {
	defer w.enter("")
	switch w.task {
	case nothing:
		return
	case undo, tidy:
		w.persist(ctx, "could not remove the taint", w.untaint)
		return
	case exempt:
		w.log.Info("not draining a node that is marked " + object.KeepKey)
		w.enter(kept)
	case empty:
		if w.heldUntil != 0 {
			if before.heldUntil == 0 {
				w.log.Info("leaving the node to swab drain")
			}
			w.enter(held)
			backoff.Sleep(ctx, time.Until(time.Unix(w.heldUntil, 0)))
		}
		w.persist(ctx, "could not drain", w.drain)
	}
	// The node counts in its last state for as long as it is marked.
	<-ctx.Done()
}

// persist tries until there is no error, or the order has changed.
func (w *worker) persist(ctx context.Context, failure string, try func(context.Context) error) {
	for wait := firstRetry; ctx.Err() == nil; wait = min(2*wait, lastRetry) {
		err := try(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		w.enter(failing)
		w.log.Warn(failure, "error", err, "retryIn", wait.String())
		w.events.Eventf(w.reference(), corev1.EventTypeWarning, "DrainFailed", "swab %s: %.900s", failure, err.Error())
		backoff.Sleep(ctx, wait)
	}
}

// look reads the node live, since the watch may lag. It gives the zero node if this one is gone.
func (w *worker) look(ctx context.Context) (node, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	switch live, err := w.client.CoreV1().Nodes().Get(ctx, w.name, metav1.GetOptions{}); {
	case kube.Absent(err, w.name) || err == nil && live.UID != w.uid:
		return node{}, nil
	case err != nil:
		return node{}, err
	default:
		return w.facts(live), nil
	}
}

func (w *worker) untaint(ctx context.Context) error {
	n, err := w.look(ctx)
	if task := decide(n, w.task); err != nil || !n.tainted || task != undo && task != tidy {
		return err
	}
	if w.DryRun {
		w.log.Info("would remove the taint", "taint", drain.TaintKey)
		return nil
	}
	// The watch may show the change, and so end this worker, before the answer arrives.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callLimit)
	defer cancel()
	removed, err := drain.RemoveTaint(ctx, w.client, w.name)
	if removed {
		w.metrics.untainted.Inc()
		w.log.Info("removed the taint", "taint", drain.TaintKey)
		w.events.Event(w.reference(), corev1.EventTypeNormal, "DrainTaintRemoved", "Removed the taint "+drain.TaintKey+", since the node is no longer marked for a drain")
	}
	return err
}

func (w *worker) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: w.name, UID: w.uid}
}
