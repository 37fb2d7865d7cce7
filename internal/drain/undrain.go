package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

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

// RemoveAllTaints takes a drain's taint off every node that has it, and leaves all cordons.
func (d *Drainer) RemoveAllTaints(ctx context.Context) (result Result) {
	nodes, _, err := d.nodes(fields.Everything()).list(ctx)
	if err != nil {
		return Result{Unseen: []report.Unseen{report.UnseenFrom("nodes", err)}}
	}
	for _, node := range nodes {
		if !Tainted(node) {
			continue
		}
		result.Nodes = append(result.Nodes, node.Name)
		if removed, err := RemoveTaint(ctx, d.client, node.Name); err != nil {
			result.Unseen = append(result.Unseen, unseenNode(node.Name, err))
		} else if removed {
			result.Items = append(result.Items, removedItem(node.Name, DrainTaint, taintRemoved))
		}
	}
	return result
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

const taintRemoved = "removed the taint " + TaintKey

func removedItem(node string, reason report.Reason, message string) Item {
	item := nodeItem(node, report.Garbage, reason, message)
	item.Result = report.Removed
	return item
}

func undone(before *corev1.Node) (items []Item) {
	if Tainted(before) {
		items = append(items, removedItem(before.Name, DrainTaint, taintRemoved))
	}
	switch {
	case ownsCordon(before):
		items = append(items, removedItem(before.Name, DrainCordon, "uncordoned"))
	case before.Spec.Unschedulable:
		items = append(items, nodeItem(before.Name, report.Keep, ForeignCordon, "stays cordoned, because swab did not cordon it; kubectl uncordon lifts that"))
	case len(items) == 0:
		items = append(items, nodeItem(before.Name, report.Keep, NotDrained, "there is nothing to undo"))
	}
	return items
}
