package drain

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/swab-gc/swab/internal/kube"
)

// onConflict outlasts the controllers that all answer a cordon with a write of their own.
var onConflict = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// changeNode patches a node, provided that it is still as change saw it. It gives the node as it was before.
func changeNode(ctx context.Context, client kube.Client, name string, change func(*corev1.Node), dryRun ...string) (before *corev1.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = retry.RetryOnConflict(onConflict, func() error {
		if before, err = client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		after := before.DeepCopy()
		if change(after); equality.Semantic.DeepEqual(before, after) {
			return nil
		}
		patch, err := patchBetween(*before, after)
		if err != nil {
			return err
		}
		manager := taintManager
		if after.Spec.Unschedulable != before.Spec.Unschedulable || after.Annotations[holderKey] != before.Annotations[holderKey] {
			manager = fieldManager
		}
		_, err = client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: manager, DryRun: dryRun})
		return err
	})
	return before, err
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
