package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/report"
)

// ErrRefused ends Run before it has changed anything. The result lists the pods that are the reason.
var ErrRefused = errors.New("refused to drain, and changed nothing")

// Run is a person's drain. It plans, cordons and holds all the nodes, and drains them in turn.
// It returns when they are drained, when nothing more can be done, or when ctx ends.
func (d *Drainer) Run(ctx context.Context, nodes ...string) Result {
	warn := d.options.warner()
	_, plan := d.plan(ctx, nodes, warn)
	// Without the budgets a drain is slower and says less, but the server still enforces them.
	if slices.ContainsFunc(plan.Unseen, func(u report.Unseen) bool { return u.Source != budgetsSource }) {
		return Result{Nodes: nodes, Unseen: plan.Unseen}
	}
	if refused := slices.DeleteFunc(slices.Clone(plan.Items), func(item Item) bool { return item.Action != Refuse }); len(refused) > 0 {
		return Result{Nodes: nodes, Items: refused, Stopped: ErrRefused}
	}
	if d.options.OnPlan != nil {
		d.options.OnPlan(plan)
	}

	h := newHolder()
	var holding sync.WaitGroup
	holdCtx, release := context.WithCancel(ctx)
	defer holding.Wait()
	defer release()
	holding.Go(func() { h.keep(holdCtx, d, nodes) })
	for i, name := range nodes {
		// In one write, so that a controller never sees the cordon without the hold.
		if _, err := changeNode(ctx, d.client, name, func(node *corev1.Node) { cordon(node); h.take(node) }); err != nil {
			unseen := unseenNode(name, fmt.Errorf("cordoning: %w", err))
			if i > 0 {
				unseen.Remedy = "run the drain again, or give it up with: swab undrain " + strings.Join(nodes[:i], " ")
			}
			return Result{Nodes: nodes, Unseen: []report.Unseen{unseen}}
		}
	}
	return (&run{Drainer: d, warn: warn}).drain(ctx, nodes)
}

// Follow is a controller's drain of a node that someone else has marked. It neither cordons nor
// minds whether the node is cordoned: the caller ends ctx when the mark goes, waits for Follow to
// return, and calls RemoveTaint.
//
// Pods marked swab.dev/keep stay; whether the node has that mark is for the caller to check.
// A bad annotation goes to OnWarning and counts as absent. A pod that the options do not allow
// to go blocks its wave. Follow waits for as long as it takes, and leaves Events on the node.
// It stops with ErrHeld as soon as Run holds the node: see HeldFor.
//
// It can return with pods left that it has given up on (Returned, Unconfirmed). Calling it again
// at once would evict those that returned over and over.
func (d *Drainer) Follow(ctx context.Context, node string) Result {
	return (&run{Drainer: d, warn: d.options.warner(), unattended: true}).drain(ctx, []string{node})
}
