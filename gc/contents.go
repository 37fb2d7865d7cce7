package gc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
)

const (
	claimProtection = "kubernetes.io/pvc-protection"
	// kubeletSilence is how long a node's lease must have lapsed for the node to count as having no kubelet.
	kubeletSilence = 5 * time.Minute

	noKubelet   owners.Reason = "NoKubelet"
	claimUnused owners.Reason = "ClaimUnused"
)

var (
	pods   = schema.GroupResource{Resource: "pods"}
	claims = schema.GroupResource{Resource: "persistentvolumeclaims"}
)

// empty takes each object of a deleted namespace one step further. Finalizers of other controllers are left to them.
func (c *Collector) empty(ctx context.Context, contents []*owners.Object, complete bool) error {
	noPods := complete && !c.ignored.Has(pods) && !slices.ContainsFunc(contents, func(o *owners.Object) bool { return o.Type.GroupResource() == pods })
	var group errgroup.Group
	group.SetLimit(max(1, c.options.Workers/namespaceWorkers))
	for _, o := range contents {
		group.Go(func() error {
			switch resource := o.Type.GroupResource(); {
			case !o.Terminating():
				return c.delete(ctx, o, namespaceDeleted, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
			case resource == pods:
				return c.finishPod(ctx, o)
			case resource == claims && noPods && slices.Contains(o.Finalizers, claimProtection):
				return c.removeFinalizer(ctx, o, claimUnused, claimProtection)
			}
			return nil
		})
	}
	return group.Wait()
}

// finishPod does what the kubelet does once a pod has stopped, unless there is a kubelet to do it.
func (c *Collector) finishPod(ctx context.Context, o *owners.Object) error {
	readCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	pod, err := c.api.core.Pods(o.Namespace).Get(readCtx, o.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace == 0 || pod.Spec.NodeName == "" {
		return nil
	}
	lease, err := c.api.leases.Leases(corev1.NamespaceNodeLease).Get(readCtx, pod.Spec.NodeName, metav1.GetOptions{})
	if err != nil && !kube.Absent(err, pod.Spec.NodeName) {
		return fmt.Errorf("read the Lease of node %s: %w", pod.Spec.NodeName, err)
	}
	if err == nil && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < kubeletSilence {
		return nil
	}
	return c.delete(ctx, o, noKubelet, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
}
