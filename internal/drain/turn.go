package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/report"
)

// turn is the drain of one node.
type turn struct {
	name       string
	nodeMirror *mirror[*corev1.Node]
	podMirror  *mirror[*corev1.Pod]
	node       *corev1.Node
	tainted    bool

	seen   bool
	tracks map[types.UID]*track
	order  []*track
	// current is the pending pods of the wave under way.
	current []*track

	volumes       []Item
	attachedSince map[string]time.Time

	started time.Time
	// trouble is the passing error that the turn is waiting out, until notBefore.
	trouble   error
	notBefore time.Time
	blind     bool

	progress   Progress
	complained bool
	ended      bool
	stopped    error
	unseen     []report.Unseen
}

var (
	errNodeGone   = errors.New("it does not exist any more")
	errUncordoned = errors.New("someone uncordoned it, so the drain has stopped")
)

// sync reads the mirrors. An error means that the node is no longer ours to drain.
func (r *run) sync(t *turn) error {
	nodes, _ := t.nodeMirror.read()
	if len(nodes) == 0 || t.node != nil && nodes[0].UID != t.node.UID {
		return errNodeGone
	}
	t.node, t.tainted = nodes[0], Tainted(nodes[0])
	pods, _ := t.podMirror.read()
	r.refresh(t, pods)
	t.current = nil
	for _, k := range t.order {
		if k.pending() && (t.current == nil || k.wave == t.current[0].wave) {
			t.current = append(t.current, k)
		}
	}
	return r.standing(t.node)
}

// checkSight says why the mirrors may be out of date. No pod is asked to go then: an uncordon would be missed.
func (t *turn) checkSight() error {
	_, nodeErr := t.nodeMirror.read()
	_, podErr := t.podMirror.read()
	blind := cmp.Or(nodeErr, podErr)
	if t.blind && blind == nil {
		t.trouble = nil
	}
	t.blind = blind != nil
	return blind
}

func (r *run) standing(node *corev1.Node) error {
	switch {
	case r.unattended && HeldFor(node, r.now) > 0:
		return ErrHeld
	case !r.unattended && !node.Spec.Unschedulable:
		return errUncordoned
	}
	return nil
}

func (r *run) advance(ctx context.Context, t *turn) {
	if err := r.sync(t); err != nil {
		r.end(ctx, t, err)
		return
	}
	if t.started.IsZero() {
		t.started = r.now
		r.event(ctx, t, corev1.EventTypeNormal, "DrainStarted", "Draining in priority order")
	}
	detaching := r.detaching(ctx, t)
	var done bool
	var err error
	switch blind := t.checkSight(); {
	case r.now.Before(t.notBefore):
	case blind != nil:
		err = blind
	case len(t.current) == 0:
		if !detaching && !r.expectsReturn(t) && !slices.ContainsFunc(t.order, func(k *track) bool { return k.inFlight }) {
			done, err = r.lastLook(ctx, t)
		}
	case !r.unattended && !slices.ContainsFunc(t.current, func(k *track) bool { return !k.hopeless() }):
		done = true
	default:
		err = r.dispatch(ctx, t, detaching)
	}
	if done || permanent(err) || errors.Is(err, errUncordoned) || errors.Is(err, ErrHeld) {
		r.end(ctx, t, err)
		return
	}
	if err != nil && ctx.Err() == nil {
		t.trouble, t.notBefore = err, r.now.Add(relistPause)
	}
	r.publish(ctx, t, r.describe(t))
}

// detaching reports whether there are volumes to wait for. Only DaemonSet pods and the end of the turn do.
func (r *run) detaching(ctx context.Context, t *turn) (waiting bool) {
	t.volumes = nil
	if r.volumes == nil || len(t.current) > 0 && !slices.ContainsFunc(t.current, func(k *track) bool { return ofDaemonSet(k.pod) }) {
		return false
	}
	attachments, _ := r.attachmentWatch.read()
	var pods []*corev1.Pod
	for _, k := range t.order {
		if !k.gone() {
			pods = append(pods, k.pod)
		}
	}
	// The items carry the error, and the next pass tries again.
	t.volumes, _ = r.volumes.lingering(ctx, t.node, attachments, pods)
	for _, volume := range t.volumes {
		t.attachedSince[volume.Name] = cmp.Or(t.attachedSince[volume.Name], r.now)
		waiting = waiting || r.now.Sub(t.attachedSince[volume.Name]) < r.options.VolumeTimeout
	}
	return waiting
}
