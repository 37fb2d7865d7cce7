package gc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
)

const (
	namespaceWorkers = 4

	namespaceDeleted owners.Reason = "NamespaceDeleted"
	namespaceEmpty   owners.Reason = "NamespaceEmpty"
)

var namespaces = schema.GroupResource{Resource: "namespaces"}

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
			if c.namespaces.NumRequeues(uid) >= 2*quietRetries {
				c.hold(ctx, namespace, namespaceHeld, err.Error(), "the namespace cannot go yet: "+err.Error())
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
	contents, listErr := c.contentsOf(ctx, catalog, namespace.Name)
	// Read after the contents: if it is still the deleted namespace, they are not those of a new one with its name.
	getCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	live, err := c.api.core.Namespaces().Get(getCtx, namespace.Name, metav1.GetOptions{})
	if kube.Absent(err, namespace.Name) || err == nil && (live.UID != namespace.UID || !slices.Contains(live.Spec.Finalizers, corev1.FinalizerKubernetes)) {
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
	return c.write(ctx, namespace, verbPatch, namespaceEmpty, func(ctx context.Context) error {
		_, err := c.api.core.Namespaces().Finalize(ctx, live, metav1.UpdateOptions{})
		return err
	})
}

// contentsOf goes on past a broken type, so that the others are emptied.
func (c *Collector) contentsOf(ctx context.Context, catalog *owners.Catalog, namespace string) ([]*owners.Object, error) {
	var contents []*owners.Object
	var errs []error
	for _, t := range catalog.Types {
		// events.k8s.io shows the core Events again.
		if !t.Namespaced || !t.Can("list", "delete") || c.ignored.Has(t.GroupResource()) || t.Group == "events.k8s.io" {
			continue
		}
		err := c.api.List(ctx, t, namespace, func(meta *metav1.ObjectMeta) { contents = append(contents, owners.ObjectOf(t, meta)) })
		if err != nil {
			errs = append(errs, &owners.Unseen{Resource: t.GroupResource(), Err: err})
		}
	}
	return contents, errors.Join(errs...)
}
