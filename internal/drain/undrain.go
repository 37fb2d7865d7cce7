package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// What Undrain finds on a node.
const (
	DrainTaint    report.Reason = "DrainTaint"
	DrainCordon   report.Reason = "DrainCordon"
	ForeignCordon report.Reason = "ForeignCordon"
	NotDrained    report.Reason = "NotDrained"
)

// RemoveTaint takes a drain's taint off a node, whichever drain set it, and leaves any cordon.
// It reports whether the taint was there.
func RemoveTaint(ctx context.Context, client kube.Client, node string) (bool, error) {
	before, err := changeNode(ctx, client, node, untaint)
	return err == nil && Tainted(before), err
}

// Undrain removes our taint from each node, and its cordon if a drain set it.
func (d *Drainer) Undrain(ctx context.Context, nodes ...string) Result {
	result := Result{Nodes: nodes}
	for _, name := range nodes {
		before, err := changeNode(ctx, d.client, name, func(node *corev1.Node) {
			if ownsCordon(node) {
				node.Spec.Unschedulable = false
			}
			untaint(node)
			delete(node.Annotations, cordonedKey)
			delete(node.Annotations, holderKey)
		})
		if err != nil {
			result.Unseen = append(result.Unseen, unseenNode(name, err))
			continue
		}
		result.Items = append(result.Items, undone(before)...)
		if Tainted(before) || ownsCordon(before) {
			d.record(ctx, before, corev1.EventTypeNormal, "Undrained", "Removed what a drain had set")
		}
	}
	return result
}

func undone(before *corev1.Node) (items []Item) {
	removed := func(reason report.Reason, message string) {
		item := nodeItem(before.Name, report.Garbage, reason, message)
		item.Result = report.Removed
		items = append(items, item)
	}
	if Tainted(before) {
		removed(DrainTaint, "removed the taint "+TaintKey)
	}
	switch {
	case ownsCordon(before):
		removed(DrainCordon, "uncordoned")
	case before.Spec.Unschedulable:
		items = append(items, nodeItem(before.Name, report.Keep, ForeignCordon, "stays cordoned, because swab did not cordon it; kubectl uncordon lifts that"))
	case len(items) == 0:
		items = append(items, nodeItem(before.Name, report.Keep, NotDrained, "there is nothing to undo"))
	}
	return items
}
