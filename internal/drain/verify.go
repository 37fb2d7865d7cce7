package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const (
	waitInterval = time.Second
	// shortestRetry keeps an interval of zero from hammering a server that is in trouble.
	shortestRetry = 100 * time.Millisecond
)

// Patience says how hard Verify tries.
type Patience struct {
	// Retries is how often a look that failed for a passing reason is repeated, RetryInterval apart.
	Retries       int
	RetryInterval time.Duration
	// Timeout bounds a look with its retries. With 0 only each request is bounded.
	Timeout time.Duration
	// Wait is how long to go on looking at a node that is not drained.
	Wait time.Duration
}

// Verify says whether a node is drained, and what is left if not. It changes nothing.
func (d *Drainer) Verify(ctx context.Context, node string, patience Patience) Result {
	warn, deadline := d.options.warner(), time.Now().Add(patience.Wait)
	for {
		items, err := d.verifyWithRetries(ctx, node, patience, warn)
		result := Result{Nodes: []string{node}, Items: items}
		if err != nil {
			result.Unseen = []report.Unseen{unseenNode(node, err)}
		}
		left := time.Until(deadline)
		if result.Drained() || permanent(err) || left <= 0 || !backoff.Sleep(ctx, min(left, waitInterval)) {
			return result
		}
	}
}

func (d *Drainer) verifyWithRetries(ctx context.Context, node string, patience Patience, warn func(Warning)) ([]Item, error) {
	if patience.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience.Timeout, fmt.Errorf("no answer within %s", patience.Timeout))
		defer cancel()
	}
	var last error
	for attempt := 1; ; attempt++ {
		items, err := d.verifyOnce(ctx, node, warn)
		if err == nil || permanent(err) {
			return items, err
		}
		// That time ran out says less than what went wrong before.
		if ctx.Err() == nil {
			last = err
		}
		if attempt > patience.Retries || !backoff.Sleep(ctx, max(patience.RetryInterval, shortestRetry)) {
			return items, fmt.Errorf("gave up after %s: %w", report.Count(attempt, "attempt"), cmp.Or(last, err))
		}
	}
}

func (d *Drainer) verifyOnce(ctx context.Context, name string, warn func(Warning)) ([]Item, error) {
	node, pods, err := d.look(ctx, name)
	if err != nil {
		return nil, err
	}
	var items []Item
	if !node.Spec.Unschedulable {
		items = append(items, nodeItem(name, report.Stuck, NotCordoned, "it is not cordoned, so pods can arrive at any time"))
	}
	now := time.Now()
	for _, s := range (classifier{Options: &d.options, node: node, now: now}).all(pods) {
		s.warn(warn)
		items = append(items, leftover(s, node, now).item())
	}
	if d.options.SkipVolumes || slices.ContainsFunc(items, func(item Item) bool { return item.Kind == KindPod && item.Remains() }) {
		return items, nil
	}
	attachments, _, err := d.attachments().list(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return items, fmt.Errorf("listing volume attachments: %w", err)
	}
	volumes, err := d.newVolumeCheck(err != nil).lingering(ctx, node, attachments, pods)
	return append(items, volumes...), err
}

// leftover judges a pod by whether the node can be called drained with it there.
func leftover(s step, node *corev1.Node, now time.Time) step {
	switch {
	case s.action == Refuse:
		s.message = "is still on the node, and a drain would refuse: " + s.message
	case !s.ours():
	case terminating(s.pod):
		s.status = departure(s.pod, node, now)
	case object.Finished(s.pod):
		s.action, s.status = Stay, status{reason: Finished, message: "it has finished"}
	default:
		s.message = "is still on the node"
	}
	return s
}
