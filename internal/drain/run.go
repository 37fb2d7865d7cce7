package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/report"
)

// tick is for deadlines and pauses, and costs no request. All else is woken by a watch or an answer.
const tick = 500 * time.Millisecond

// run is one drain. A single goroutine owns it, and decides everything afresh from the current state on each change.
type run struct {
	*Drainer
	warn       func(Warning)
	unattended bool

	background      background
	budgetMirror    *mirror[*policyv1.PodDisruptionBudget]
	attachmentWatch *mirror[*storagev1.VolumeAttachment]
	volumes         *volumeCheck
	turns           []*turn

	// now and budgets are those of the current pass.
	now     time.Time
	budgets budgets

	answers  chan answer
	requests int
	// asking counts the evictions in flight under each budget, and spent has those that have let a pod go.
	asking map[types.UID]int32
	spent  map[types.UID]bool
}

func (r *run) drain(ctx context.Context, nodes []string) Result {
	r.background.changed, r.answers = make(chan struct{}, 1), make(chan answer, maxRequests)
	r.asking, r.spent = map[types.UID]int32{}, map[types.UID]bool{}
	ctx, stop := context.WithCancel(ctx)
	defer r.background.Wait()
	defer stop()

	result := Result{Nodes: nodes}
	if err := r.observe(ctx, nodes); err != nil {
		result.Unseen = []report.Unseen{report.UnseenFrom("cluster", err)}
		return result
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil && r.pass(ctx) {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-r.background.changed:
		case a := <-r.answers:
			r.take(ctx, a)
		}
	}
	for _, t := range r.turns {
		if !t.ended {
			r.abandon(ctx, t)
		}
		result.Items, result.Unseen = append(result.Items, t.progress.Items...), append(result.Unseen, t.unseen...)
		if t.tainted {
			result.Tainted = append(result.Tainted, t.name)
		}
		if t.stopped != nil {
			result.Stopped = t.stopped
		}
	}
	return result
}

func (r *run) observe(ctx context.Context, nodes []string) (err error) {
	if r.budgetMirror, err = follow(ctx, &r.background, r.Drainer.budgets()); apierrors.IsForbidden(err) {
		r.warn(Warning{Reason: NoAccess, Message: "budgets still hold, but blocked evictions are retried on a timer: " + err.Error()})
	} else if err != nil {
		return fmt.Errorf("listing disruption budgets: %w", err)
	}
	if !r.options.SkipVolumes {
		if r.attachmentWatch, err = follow(ctx, &r.background, r.attachments()); err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("listing volume attachments: %w", err)
		}
		r.volumes = r.newVolumeCheck(err != nil)
	}
	for _, name := range nodes {
		t := &turn{name: name, tracks: map[types.UID]*track{}, attachedSince: map[string]time.Time{}}
		if t.nodeMirror, err = follow(ctx, &r.background, r.nodes(fields.OneTermEqualSelector("metadata.name", name))); err != nil {
			return fmt.Errorf("listing node %s: %w", name, err)
		}
		if t.podMirror, err = follow(ctx, &r.background, r.podsOn(name)); err != nil {
			return fmt.Errorf("listing the pods of %s: %w", name, err)
		}
		r.turns = append(r.turns, t)
	}
	return nil
}

// pass moves every node on as far as it can go now, and reports whether any is unfinished.
func (r *run) pass(ctx context.Context) bool {
	for len(r.answers) > 0 {
		r.take(ctx, <-r.answers)
	}
	all, _ := r.budgetMirror.read()
	r.now, r.budgets = time.Now(), indexBudgets(all)
	active := 0
	for _, t := range r.turns {
		if !t.ended && active < r.options.Concurrency {
			if r.advance(ctx, t); !t.ended {
				active++
			}
		}
	}
	return slices.ContainsFunc(r.turns, func(t *turn) bool { return !t.ended })
}

// event does not hold up the drain.
func (r *run) event(ctx context.Context, t *turn, eventType, reason, message string) {
	if node := t.node; node != nil {
		r.background.Go(func() { r.record(ctx, node, eventType, reason, message) })
	}
}

func (r *run) classifier(node *corev1.Node) classifier {
	return classifier{Options: &r.options, node: node, now: r.now, unattended: r.unattended}
}
