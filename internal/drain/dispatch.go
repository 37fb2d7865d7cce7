package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
)

const (
	// maxRequests bounds the requests in flight. A blocked pod holds none between its attempts.
	maxRequests = 32
	// firstRetry doubles up to lastRetry, for refusals whose end no watch announces.
	firstRetry = 500 * time.Millisecond
	lastRetry  = 5 * time.Second
	// safetyRetry is for a pod whose budget is being watched, in case the server sees it otherwise.
	safetyRetry = time.Minute
)

type answer struct {
	track  *track
	budget types.UID
	eviction.Result
}

// dispatch asks every pod to leave that should be asked now.
func (r *run) dispatch(ctx context.Context, t *turn, detaching bool) error {
	due := slices.DeleteFunc(slices.Concat(t.current, r.outOfTurn(t)), func(k *track) bool {
		return !r.due(t, k) || detaching && ofDaemonSet(k.pod)
	})
	if len(due) == 0 {
		return nil
	}
	if r.options.MayProceed != nil && !r.options.MayProceed(t.name) {
		return nil
	}
	if marked, err := r.mark(ctx, t, due); !marked {
		return err
	}
	t.trouble = nil
	for _, k := range due {
		if r.requests < maxRequests {
			r.send(ctx, t, k)
		}
	}
	return nil
}

func (r *run) due(t *turn, k *track) bool {
	switch {
	case !k.ours() || k.inFlight || k.accepted:
		return false
	case terminating(k.pod) && !r.hastens(k.pod):
		return false
	}
	return !r.now.Before(k.retryAt) || r.freed(k) || r.forced(t, k) && k.manner.reason != BudgetBypassed
}

// hastens reports whether asking again would shorten the grace period of a pod that is already terminating.
func (r *run) hastens(pod *corev1.Pod) bool {
	wanted, granted := r.options.GracePeriodSeconds, pod.DeletionGracePeriodSeconds
	return wanted != nil && granted != nil && *wanted < *granted
}

// freed reports whether a budget that said no has changed, and would now say yes.
func (r *run) freed(k *track) bool {
	over := r.budgets.over(k.pod)
	return byBudget(k.last) && versions(k, over) != k.askedAt && obstacle(k.pod, over, tally{}).reason == ""
}

// forced is only true of a pod that a budget has refused, so that no budget is bypassed without need.
func (r *run) forced(t *turn, k *track) bool {
	return k.manner.reason == BudgetBypassed || r.options.ForceAfter > 0 && r.now.Sub(t.started) >= r.options.ForceAfter && byBudget(k.last)
}

func versions(k *track, over []*budget) string {
	all := []string{k.pod.ResourceVersion}
	for _, b := range over {
		all = append(all, b.ResourceVersion)
	}
	slices.Sort(all)
	return fmt.Sprint(all)
}

// outOfTurn gives the unready pods, of later waves and of queued nodes, that use up a budget which this wave needs.
func (r *run) outOfTurn(t *turn) (early []*track) {
	var starved []*budget
	for _, k := range t.current {
		if over := r.budgets.over(k.pod); k.reason == BudgetWait && len(over) == 1 && over[0].starved() && !slices.Contains(starved, over[0]) {
			starved = append(starved, over[0])
		}
	}
	if len(starved) == 0 {
		return nil
	}
	var later []*track
	for _, other := range r.turns {
		if !other.ended && (other == t || r.sync(other) == nil) {
			later = append(later, other.order...)
		}
	}
	for _, b := range starved {
		culprits := slices.DeleteFunc(slices.Clone(later), func(k *track) bool {
			return k.gone() || slices.Contains(t.current, k) || !r.budgets.relievedBy(b, k.step)
		})
		// A slot that this drain has spent comes back by itself, and is no reason to break the order.
		if r.spent[b.UID] && int(b.Status.ExpectedPods-b.Status.DesiredHealthy) > len(culprits) {
			continue
		}
		for _, k := range culprits {
			k.manner, early = b.early(), append(early, k)
		}
	}
	return early
}

// mark taints the node before any pod goes if a DaemonSet pod is to follow, and records each such pod before it goes.
// It reports whether the watch shows all that already, so that no replacement is ever judged without it.
func (r *run) mark(ctx context.Context, t *turn, due []*track) (marked bool, err error) {
	if !slices.ContainsFunc(t.order, func(k *track) bool { return k.pending() && k.ours() && ofDaemonSet(k.pod) }) {
		return true, nil
	}
	unrecorded := slices.DeleteFunc(slices.Clone(due), func(k *track) bool { return !ofDaemonSet(k.pod) || recordedAsStopped(t.node, k.pod) })
	if t.tainted && len(unrecorded) == 0 {
		return true, nil
	}
	_, err = changeNode(ctx, r.client, t.name, func(node *corev1.Node) {
		if r.standing(node) == nil {
			taint(node)
			for _, k := range unrecorded {
				recordStopped(node, k.pod)
			}
		}
	})
	if err != nil {
		return false, fmt.Errorf("tainting: %w", err)
	}
	return false, nil
}

func (r *run) send(ctx context.Context, t *turn, k *track) {
	s, over, a := k.step, r.budgets.over(k.pod), answer{track: k}
	if r.forced(t, k) {
		s.action, k.manner = Delete, status{reason: BudgetBypassed, message: fmt.Sprintf("deleted against its budget, after %s", r.options.ForceAfter)}
	}
	// More evictions than slots would only collide on the budget's status, and the server makes each loser sleep.
	if s.action == Evict && len(over) == 1 {
		if a.budget = over[0].UID; r.asking[a.budget] >= min(max(over[0].Status.DisruptionsAllowed, 1), maxRequests/2) {
			return
		}
	}
	r.asking[a.budget]++
	k.hopeful, k.mayReturn = s.action == Delete || r.freed(k), comesBack(k.pod, t.tainted)
	k.inFlight, k.askedAt = true, versions(k, over)
	r.requests++
	// A namesake has a slot to lose only where there is a budget.
	options := kube.EvictOptions{SkipLookup: r.budgetMirror != nil && len(r.budgets.selecting(k.pod)) == 0}
	r.background.Go(func() {
		a.Result = r.remove(ctx, s, options)
		r.answers <- a
	})
}

func (r *run) take(ctx context.Context, a answer) {
	r.requests--
	r.asking[a.budget]--
	k := a.track
	if k.inFlight = false; a.Err != nil && ctx.Err() != nil {
		return
	}
	k.last, k.accepted = a.Result, a.Done()
	r.spent[a.budget] = r.spent[a.budget] || a.Outcome == eviction.Accepted
	delay := min(firstRetry<<min(k.attempts, 8), lastRetry)
	k.attempts++
	switch {
	case byBudget(a.Result) && obstacle(k.pod, r.budgets.over(k.pod), tally{}).reason != "":
		delay = safetyRetry
	case !byBudget(a.Result):
		delay = max(delay, a.RetryAfter)
	}
	k.retryAt = time.Now().Add(delay)
}
