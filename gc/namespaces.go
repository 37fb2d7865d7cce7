package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const namespaceWorkers = 4

func (c *Collector) finishNamespaces(ctx context.Context) {
	for {
		uid, stopped := c.namespaces.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		namespace := c.judge.Graph.Get(uid)
		c.mu.Unlock()
		var err error
		if namespace != nil {
			err = c.finishNamespace(ctx, namespace)
		}
		if err == nil || ctx.Err() != nil {
			c.namespaces.Forget(uid)
		} else {
			if c.namespaces.NumRequeues(uid) >= 2*owners.QuietRetries {
				c.reportHold(ctx, namespace, namespaceHeld, err.Error(), "the namespace cannot go yet: "+err.Error())
			}
			c.namespaces.AddRateLimited(uid)
		}
		c.namespaces.Done(uid)
	}
}

// finishNamespace releases a namespace only after a pass that found nothing in it.
func (c *Collector) finishNamespace(ctx context.Context, namespace *owners.Object) error {
	if err := c.refresh(ctx, true); err != nil {
		return err
	}
	catalog := c.catalog()
	var contents []*owners.Object
	var listErr error
	keep := func(t *owners.Type, meta *metav1.ObjectMeta) { contents = append(contents, owners.ObjectOf(t, meta)) }
	for _, t := range catalog.Types {
		// A broken type does not keep the others from being emptied.
		if c.ignored.Empties(t) {
			listErr = errors.Join(listErr, c.list(ctx, t, namespace.Name, keep))
		}
	}
	// Read after the contents: if it is still the deleted namespace, they are not those of a new one with its name.
	getCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	live, err := c.api.CoreV1().Namespaces().Get(getCtx, namespace.Name, metav1.GetOptions{})
	if object.Absent(err, namespace.Name) || err == nil && !owners.AwaitsEmptying(live, namespace) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := errors.Join(c.empty(ctx, contents, listErr == nil), listErr); err != nil {
		return err
	}
	if unseen := catalog.FailedAPI(c.ignored); unseen != nil {
		return unseen
	}
	if len(contents) > 0 && !c.options.DryRun {
		return fmt.Errorf("it still holds %s, with the finalizers %q", contents[0], contents[0].Finalizers)
	}
	live.Spec.Finalizers = slices.DeleteFunc(live.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	return c.write(ctx, namespace, verbPatch, owners.NamespaceEmpty, func(ctx context.Context) error {
		_, err := c.api.CoreV1().Namespaces().Finalize(ctx, live, metav1.UpdateOptions{})
		return err
	})
}

// empty takes each object of a deleted namespace one step further.
func (c *Collector) empty(ctx context.Context, contents []*owners.Object, complete bool) error {
	noPods, background := owners.NoPods(contents, complete, c.ignored), metav1.DeletePropagationBackground
	var group errgroup.Group
	group.SetLimit(max(1, c.options.Workers/namespaceWorkers))
	for _, o := range contents {
		group.Go(func() error {
			switch reason := owners.ContentReason(o, noPods); {
			case reason == owners.NamespaceDeleted && o.IsPod():
				return c.deletePod(ctx, o, reason, kube.EvictOptions{Propagation: &background})
			case reason == owners.NamespaceDeleted:
				return c.delete(ctx, o, reason, background)
			case reason == owners.NoKubelet:
				return c.finishPod(ctx, o)
			case reason == owners.ClaimUnused:
				return c.removeFinalizer(ctx, o, reason, owners.ClaimProtection)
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
	pod, err := c.api.CoreV1().Pods(o.Namespace).Get(readCtx, o.Name, metav1.GetOptions{})
	if err != nil || !owners.AwaitsKubelet(pod) {
		return err
	}
	kubelet, err := c.readKubelet(readCtx, pod)
	if err != nil || !kubelet.Gone(time.Now()) {
		return err
	}
	return c.deletePod(ctx, o, owners.NoKubelet, kube.EvictOptions{GracePeriodSeconds: new(int64(0))})
}

func (c *Collector) readKubelet(ctx context.Context, pod *corev1.Pod) (owners.Kubelet, error) {
	kubelet, node := owners.Kubelet{}, pod.Spec.NodeName
	switch lease, err := c.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{}); {
	case object.Absent(err, node):
		_, err := c.api.CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{})
		if err != nil && !object.Absent(err, node) {
			return kubelet, fmt.Errorf("read node %s: %w", node, err)
		}
		kubelet.Imaginary = err != nil && pod.Status.StartTime == nil
	case err != nil:
		return kubelet, fmt.Errorf("read the Lease of node %s: %w", node, err)
	default:
		kubelet.Renewed = lease.Spec.RenewTime
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	kubelet.SilentSince = cmp.Or(c.leaseless[pod.UID], time.Now())
	if delete(c.leaseless, pod.UID); kubelet.Renewed == nil && c.judge.Graph.Get(pod.UID) != nil {
		c.leaseless[pod.UID] = kubelet.SilentSince
	}
	return kubelet, nil
}

// deletePod has the preconditions of delete, and the same results.
func (c *Collector) deletePod(ctx context.Context, o *owners.Object, reason report.Reason, options kube.EvictOptions) error {
	options.ResourceVersion = o.ResourceVersion
	return c.write(ctx, o, verbDelete, reason, func(ctx context.Context) error {
		pod := &metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID}
		switch result := kube.NewEvictor(c.api.writes.CoreV1().RESTClient()).Delete(ctx, pod, options); result.Outcome {
		case eviction.Gone:
			return apierrors.NewNotFound(o.Type.GroupResource(), o.Name)
		case eviction.Replaced:
			return apierrors.NewConflict(o.Type.GroupResource(), o.Name, errors.New("another pod has its name"))
		default:
			return result.Err
		}
	})
}
