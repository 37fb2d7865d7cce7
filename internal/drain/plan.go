package drain

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/report"
)

// Plan says what a drain of the nodes would do and what would block it. It changes nothing.
// With askServer, the server also judges the cordons and each pod's removal, as dry runs.
func (d *Drainer) Plan(ctx context.Context, askServer bool, nodes ...string) Result {
	steps, result := d.plan(ctx, nodes, d.options.warner())
	if askServer && len(result.Unseen) == 0 {
		for _, name := range nodes {
			if _, err := changeNode(ctx, d.client, name, cordon, metav1.DryRunAll); err != nil {
				result.Unseen = append(result.Unseen, unseenNode(name, fmt.Errorf("cordoning: %w", err)))
			}
		}
		result.Unseen = append(result.Unseen, d.rehearse(ctx, steps)...)
		result.Items = itemsOf(steps)
	}
	return result
}

func (d *Drainer) plan(ctx context.Context, nodes []string, warn func(Warning)) (steps []step, result Result) {
	result = Result{Nodes: nodes, Planned: true}
	for _, name := range nodes {
		node, pods, err := d.look(ctx, name)
		if err != nil {
			if result.Unseen = append(result.Unseen, unseenNode(name, err)); !apierrors.IsNotFound(err) {
				break
			}
			continue
		}
		now := time.Now()
		ofNode := classifier{Options: &d.options, node: node, now: now}.all(pods)
		tainted := Tainted(node) || needsTaint(ofNode)
		for _, s := range ofNode {
			s.warn(warn)
			switch {
			case s.ours() && terminating(s.pod):
				s.status = departure(s.pod, node, now)
			case s.ours() && comesBack(s.pod, tainted):
				s.status = status{reason: WillReturn, message: "neither cordon nor taint keeps its replacement off the node; it is stopped only once"}
			}
			steps = append(steps, s)
		}
	}
	if len(result.Unseen) > 0 {
		return nil, result
	}
	all, _, err := d.budgets().list(ctx)
	if err != nil {
		result.Unseen = append(result.Unseen, report.UnseenFrom(budgetsSource, err))
	}
	forecast(steps, indexBudgets(all), d.options.ForceAfter)
	result.Items = itemsOf(steps)
	return steps, result
}

const budgetsSource = "disruption budgets"

// rehearse finds what only the server knows: permissions and admission.
func (d *Drainer) rehearse(ctx context.Context, steps []step) (unseen []report.Unseen) {
	answers := make([]eviction.Result, len(steps))
	var requests errgroup.Group
	requests.SetLimit(maxRequests)
	for i, s := range steps {
		if s.ours() {
			requests.Go(func() error {
				answers[i] = d.remove(ctx, s, kube.EvictOptions{DryRun: true, SkipLookup: true})
				return nil
			})
		}
	}
	_ = requests.Wait()
	for i, answer := range answers {
		if answer.Err == nil || byBudget(answer) {
			continue
		}
		if why := rejection(answer); why.reason == RequestFailed {
			unseen = append(unseen, report.UnseenFrom("pod "+nameOf(steps[i].pod), answer.Err))
		} else {
			steps[i].status = why
		}
	}
	return unseen
}

func (d *Drainer) remove(ctx context.Context, s step, options kube.EvictOptions) eviction.Result {
	options.GracePeriodSeconds = d.options.GracePeriodSeconds
	if s.action == Delete {
		return d.evictor.Delete(ctx, s.pod, options)
	}
	return d.evictor.Evict(ctx, s.pod, options)
}

func itemsOf(steps []step) []Item {
	items := make([]Item, len(steps))
	for i, s := range steps {
		items[i] = s.item()
	}
	return items
}
