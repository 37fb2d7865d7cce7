package drain

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// onConflict outlasts the controllers that all answer a cordon with a write of their own.
var onConflict = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// Undrain removes our taint from each node, and its cordon and its label for load balancers if a drain set them.
// It puts back the counts that a surge for one of them has left raised.
func (d Drainer) Undrain(ctx context.Context, nodes ...string) plan.Result {
	result, undone, errs := plan.Result{Nodes: nodes}, make([][]plan.Item, len(nodes)), make([]error, len(nodes))
	inParallel(len(nodes), func(i int) { undone[i], errs[i] = d.undrain(ctx, nodes[i], func(*corev1.Node) {}) })
	for i, name := range nodes {
		switch {
		case errs[i] == nil:
			result.Items = append(result.Items, undone[i]...)
		case d.IgnoreNotFound && object.Absent(errs[i], name):
			result.Items = append(result.Items, plan.GoneItem(name))
		default:
			result.Unseen = append(result.Unseen, plan.UnseenNode(name, errs[i]))
		}
	}
	restored, err := d.RestoreSurges(ctx, func(node string) bool { return slices.Contains(nodes, node) })
	if result.Items = append(result.Items, restored...); err != nil && len(result.Unseen) == 0 {
		result.Unseen = append(result.Unseen, report.UnseenFrom("surges", err))
	}
	return result
}

// undrain makes one more change in the same write.
func (d Drainer) undrain(ctx context.Context, name string, more func(*corev1.Node)) (undone []plan.Item, err error) {
	event := plan.Event{Type: corev1.EventTypeNormal, Reason: "Undrained", Message: "Removed what a drain had set"}
	err = d.ChangeNode(ctx, name, func(node *corev1.Node) {
		event.Node, undone = node, plan.Undrain(node)
		more(node)
	})
	if err == nil && undone[0].Left() && d.Mode != plan.Forecast {
		d.record(ctx, event)
	}
	return undone, err
}

// DryRun gives a drainer whose Undrain and RemoveAllTaints change nothing. With askServer it sends its writes as dry runs, and otherwise not at all.
func (d Drainer) DryRun(askServer bool) Drainer {
	d.Mode, d.skipWrites = plan.Forecast, !askServer
	return d
}

// RemoveAllTaints takes a drain's taint off every node that has it, and leaves all cordons.
func (d Drainer) RemoveAllTaints(ctx context.Context) (result plan.Result) {
	if _, err := d.nodes(fields.Everything()).Each(ctx, func(node *corev1.Node) {
		if object.HasDrainTaint(node) {
			result.Nodes = append(result.Nodes, node.Name)
		}
	}); err != nil {
		return plan.Result{Unseen: []report.Unseen{report.UnseenFrom("nodes", err)}}
	}
	for _, name := range result.Nodes {
		removed, err := d.RemoveTaint(ctx, name, nil)
		if result.Items = append(result.Items, removed...); err != nil {
			result.Unseen = append(result.Unseen, plan.UnseenNode(name, err))
		}
	}
	return result
}

// RemoveTaint takes a drain's taint off a node, and gives an item if it was there.
// If onlyIf is not nil, it is asked about the node as it is at that moment.
func (d Drainer) RemoveTaint(ctx context.Context, name string, onlyIf func(*corev1.Node) bool) (removed []plan.Item, err error) {
	if err := d.ChangeNode(ctx, name, func(node *corev1.Node) {
		if removed = nil; onlyIf == nil || onlyIf(node) {
			removed = plan.Untaint(node)
		}
	}); err != nil {
		return nil, err
	}
	return removed, nil
}

// changeIfAllowed changes a node only while it is still this drain's.
func (d Drainer) changeIfAllowed(ctx context.Context, name string, change func(*corev1.Node)) error {
	return d.ChangeNode(ctx, name, func(node *corev1.Node) {
		if d.Allows(node, time.Now()) {
			change(node)
		}
	})
}

// changeNodes gives an error, or nil, for each.
func (d Drainer) changeNodes(ctx context.Context, names []string, change func(*corev1.Node)) []error {
	errs := make([]error, len(names))
	inParallel(len(names), func(i int) { errs[i] = d.ChangeNode(ctx, names[i], change) })
	return errs
}

// ChangeNode patches a node, provided that it is still as change saw it. In a forecast that is a dry run.
func (d Drainer) ChangeNode(ctx context.Context, name string, change func(*corev1.Node)) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return retry.RetryOnConflict(onConflict, func() error {
		before, err := d.readNode(ctx, name)
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		if change(after); d.skipWrites || equality.Semantic.DeepEqual(before, after) {
			return nil
		}
		patch, err := patchBetween(*before, after)
		if err != nil {
			return err
		}
		options := metav1.PatchOptions{FieldManager: plan.FieldManager(before, after)}
		if d.Mode == plan.Forecast {
			options.DryRun = []string{metav1.DryRunAll}
		}
		_, err = d.Client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, options)
		return err
	})
}

func patchBetween(before corev1.Node, after *corev1.Node) ([]byte, error) {
	// As a difference, the version gets into the patch, where it is a precondition.
	before.ResourceVersion = ""
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Node{})
}
