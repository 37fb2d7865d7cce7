package drain

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/backoff"
)

// holderKey is "ID TIME" on a node that a person is draining. A new run simply takes it over,
// and that of a killed run lapses.
const holderKey = "swab.dev/drain-holder"

const (
	holdLasts     = time.Minute
	renewInterval = 15 * time.Second
	// tidyTimeout bounds what is still done once the caller's context has ended.
	tidyTimeout = 10 * time.Second
)

// ErrHeld ends Follow on a node that a person is draining.
var ErrHeld = errors.New("swab drain is at work on this node")

// HeldFor says how much longer a node counts as held by Run unless the hold is renewed, or 0.
// A controller leaves such a node alone, and looks again when it changes or this time has passed.
func HeldFor(node *corev1.Node, now time.Time) time.Duration {
	_, stamp, _ := strings.Cut(node.Annotations[holderKey], " ")
	renewed, err := time.Parse(time.RFC3339, stamp)
	if err != nil {
		return 0
	}
	// The server's record of the write does not depend on the clock of someone's laptop.
	for _, manager := range managersOf(node, holderKey) {
		if manager.Time != nil {
			renewed = manager.Time.Time
		}
	}
	return min(max(renewed.Add(holdLasts).Sub(now), 0), holdLasts)
}

// holder is one call of Run.
type holder string

func newHolder() holder { return holder(rand.Text()[:8]) }

func (h holder) take(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, holderKey, string(h)+" "+time.Now().UTC().Format(time.RFC3339))
}

func (h holder) renew(node *corev1.Node) {
	if node.Spec.Unschedulable {
		h.take(node)
	}
}

func (h holder) release(node *corev1.Node) {
	if strings.HasPrefix(node.Annotations[holderKey], string(h)+" ") {
		delete(node.Annotations, holderKey)
	}
}

// keep renews the holds until ctx ends, and then gives them up. Errors are let pass, since a hold lapses by itself.
func (h holder) keep(ctx context.Context, d *Drainer, nodes []string) {
	changeAll := func(ctx context.Context, change func(*corev1.Node)) {
		// One by one, the holds of a large drain would lapse before their turn came.
		var group errgroup.Group
		group.SetLimit(maxRequests)
		for _, name := range nodes {
			group.Go(func() error {
				_, err := changeNode(ctx, d.client, name, change)
				return err
			})
		}
		_ = group.Wait()
	}
	for backoff.Sleep(ctx, renewInterval) {
		changeAll(ctx, h.renew)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	changeAll(ctx, h.release)
}
