package gc

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// The verbs and results of an Action.
const (
	verbDelete = "delete"
	verbPatch  = "patch"
	verbHold   = "hold"

	resultDone     = "done"
	resultDryRun   = "dry-run"
	resultConflict = "conflict"
	resultGone     = "gone"
	resultFailed   = "failed"
)

// act carries out a Delete, Detach or Release.
func (c *Collector) act(ctx context.Context, o *owners.Object, v owners.Verdict) error {
	for _, link := range v.Links {
		if link.Elsewhere && link.State == owners.Dangling && !o.Terminating() {
			c.sendEvent(ctx, o, owners.InvalidNamespace, link.Problem())
		}
	}
	switch v.Step {
	case owners.Delete:
		return c.delete(ctx, o, v.Reason, v.Policy)
	case owners.Detach:
		return c.patch(ctx, o, v.Reason, patchedMetadata{OwnerReferences: &v.Remaining})
	default:
		return c.removeFinalizer(ctx, o, v.Reason, v.Finalizer)
	}
}

func (c *Collector) delete(ctx context.Context, o *owners.Object, reason report.Reason, policy metav1.DeletionPropagation) error {
	// Only the resource version protects an object that was given a new owner a moment ago.
	options := metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}}
	return c.write(ctx, o, verbDelete, reason, func(ctx context.Context) error {
		return c.api.resourceOf(o).Delete(ctx, o.Name, options)
	})
}

// patchedMetadata replaces whole lists, which is safe because the resource version must match.
type patchedMetadata struct {
	UID             types.UID                `json:"uid"`
	ResourceVersion string                   `json:"resourceVersion"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Finalizers      *[]string                `json:"finalizers,omitempty"`
}

func (c *Collector) removeFinalizer(ctx context.Context, o *owners.Object, reason report.Reason, finalizer string) error {
	others := slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == finalizer })
	return c.patch(ctx, o, reason, patchedMetadata{Finalizers: &others})
}

func (c *Collector) patch(ctx context.Context, o *owners.Object, reason report.Reason, change patchedMetadata) error {
	change.UID, change.ResourceVersion = o.UID, o.ResourceVersion
	body, err := json.Marshal(map[string]patchedMetadata{"metadata": change})
	if err != nil {
		return err
	}
	return c.write(ctx, o, verbPatch, reason, func(ctx context.Context) error {
		_, err := c.api.resourceOf(o).Patch(ctx, o.Name, types.MergePatchType, body, metav1.PatchOptions{})
		return err
	})
}

// write is the one way to a change of an object. An object that has gone is no error.
func (c *Collector) write(ctx context.Context, o *owners.Object, verb string, reason report.Reason, request func(context.Context) error) error {
	result, err := resultDryRun, error(nil)
	if !c.options.DryRun {
		requestCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		defer cancel()
		switch err = request(requestCtx); {
		case err == nil:
			result = resultDone
		case ctx.Err() != nil:
			return err
		case object.Absent(err, o.Name):
			result, err = resultGone, nil
			// If its watch is broken, nothing else would stop its owner from waiting for it.
			c.mu.Lock()
			c.forget(sets.New(o.UID))
			c.mu.Unlock()
		case apierrors.IsConflict(err):
			result = resultConflict
		default:
			result = resultFailed
		}
	}
	if result == resultDone || result == resultDryRun {
		c.log.Info(verb, "object", o.String(), "reason", reason, "result", result)
	}
	c.notify(o, verb, reason, result)
	return err
}

func (c *Collector) notify(o *owners.Object, verb string, reason report.Reason, result string) {
	if c.options.OnAction != nil {
		c.options.OnAction(Action{Resource: o.Type.GroupResource(), Namespace: o.Namespace, Name: o.Name, Verb: verb, Reason: string(reason), Result: result})
	}
}
