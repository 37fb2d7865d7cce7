package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/report"
)

// returnTime is how long the last look waits for a replacement that is expected on the node.
const returnTime = 3 * time.Second

func (r *run) expectsReturn(t *turn) bool {
	return slices.ContainsFunc(t.order, func(k *track) bool {
		if !k.gone() || !k.mayReturn || r.now.Sub(k.goneAt) > returnTime {
			return false
		}
		return !slices.ContainsFunc(t.order, func(other *track) bool {
			return other.reason == Returned && controllerUID(other.pod) == controllerUID(k.pod)
		})
	})
}

// lastLook confirms with a consistent read what the watches say, since they may lag.
func (r *run) lastLook(ctx context.Context, t *turn) (confirmed bool, err error) {
	node, pods, err := r.look(ctx, t.name)
	if err != nil {
		return false, fmt.Errorf("looking again: %w", err)
	}
	if err := r.standing(node); err != nil {
		return false, err
	}
	if _, blind := r.attachmentWatch.read(); blind != nil {
		return false, fmt.Errorf("listing volume attachments: %w", blind)
	}
	for _, s := range r.classifier(node).all(pods) {
		if k := t.tracks[s.pod.UID]; s.action != Stay && (k == nil || k.gone()) {
			return false, fmt.Errorf("pod %s has just arrived", nameOf(s.pod))
		}
	}
	return true, nil
}

// abandon ends a turn that ctx has cut short, or that never came.
func (r *run) abandon(ctx context.Context, t *turn) {
	r.now = time.Now()
	_, blind := t.podMirror.read()
	if trouble := cmp.Or(blind, t.trouble); trouble != nil {
		t.unseen = append(t.unseen, unseenNode(t.name, trouble))
	}
	t.stopped = context.Cause(ctx)
	r.end(ctx, t, r.sync(t))
}

// end gives the final word on a node.
func (r *run) end(ctx context.Context, t *turn, cause error) {
	t.ended = true
	last := r.describe(t)
	switch {
	case errors.Is(cause, errUncordoned):
		last.Items = append(last.Items, nodeItem(t.name, report.Stuck, NotCordoned, cause.Error()))
		// With our taint the node would look fine and take no pods.
		if _, err := RemoveTaint(ctx, r.client, t.name); err == nil {
			t.tainted = false
		}
	case errors.Is(cause, ErrHeld):
		t.stopped = cause
	case cause != nil:
		t.unseen = append(t.unseen, unseenNode(t.name, cause))
	}
	outcome := Result{Items: last.Items, Unseen: t.unseen}
	if t.stopped != nil && outcome.Drained() {
		t.unseen = append(t.unseen, unseenNode(t.name, fmt.Errorf("stopped before the last look: %w", t.stopped)))
		outcome.Unseen = t.unseen
	}
	switch {
	case t.started.IsZero():
	case outcome.Drained():
		r.event(ctx, t, corev1.EventTypeNormal, "Drained", "Every pod that was to go has gone")
	default:
		r.event(ctx, t, corev1.EventTypeWarning, "DrainIncomplete", "Stopped with this left: "+cmp.Or(leftovers(last.Items), "nothing that could be seen"))
	}
	r.publish(ctx, t, last)
}
