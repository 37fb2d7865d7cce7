package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

func (t *Tracer) namespace(ctx context.Context, o *owners.Object) []*Trace {
	traces := t.contents(ctx, o, "object")
	traces = append(traces, via(o, "is being deleted, and cannot be proven empty while an API is down", ends(t.failedAPIs(ctx)...))...)
	namespace, absent := view.Read[corev1.Namespace](ctx, t.View, view.Namespaces, "", o.Name)
	if absent {
		return ends(justGone(o))
	}
	if namespace == nil {
		namespace = &corev1.Namespace{Spec: corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}}}
	}
	if len(traces) == 0 && slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		cause := causeAt(o, report.Stuck, CleanupPending, "the namespace controller has probably not tried again yet, or is not running", t.touch(o))
		if t.Incomplete(ctx, o.Name) {
			cause = unreadable(o, "some types")
		}
		traces = via(o, "is being deleted, and nothing is seen in it", ends(cause))
	}
	// Where swab can only guess, the namespace controller may have written down what it ran into.
	for _, trace := range traces {
		if slices.Contains([]report.Reason{CleanupPending, Unreadable, WebhookSuspected, PolicySuspected}, trace.Cause.Reason) {
			trace.Cause = new(*trace.Cause)
			trace.Cause.Message += describeConditions(namespace)
		}
	}
	return append(traces, t.specFinalizers(ctx, o, namespace)...)
}

// failedAPIs gives what stops the namespace controller: any API that it cannot discover, even one with nothing to delete.
func (t *Tracer) failedAPIs(ctx context.Context) []*Cause {
	if len(t.Catalog.Failed) == 0 {
		return nil
	}
	return t.unavailableAPIs.get("", func() []*Cause { return t.UnavailableAPIs(ctx, func(types.UID) bool { return true }) })
}

func describeConditions(namespace *corev1.Namespace) (text string) {
	for _, c := range namespace.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			text += fmt.Sprintf(". The namespace's status says: %.500s", strings.TrimSuffix(c.Message, "."))
		}
	}
	return text
}

// specFinalizers never offers to remove Kubernetes' own, which would leave the contents in etcd.
func (t *Tracer) specFinalizers(ctx context.Context, o *owners.Object, namespace *corev1.Namespace) (traces []*Trace) {
	for i, name := range namespace.Spec.Finalizers {
		if name == corev1.FinalizerKubernetes {
			continue
		}
		finalizer, path := string(name), fmt.Sprint("/spec/finalizers/", i)
		patch := encode(Operation{"test", "/metadata/uid", o.UID}, Operation{"test", path, finalizer}, Operation{Op: "remove", Path: path})
		// The API server ignores a change to this field unless it comes through the subresource.
		command := strings.Join([]string{
			t.Kubectl("get", o, "-o", "json"), view.Shell{}.Command("kubectl", "", "patch", "--local", "-f", "-", "--type=json", "-p", patch, "-o", "json"),
			t.Command("kubectl", "", "replace", "--raw", "/api/v1/namespaces/"+o.Name+"/finalize", "-f", "-"),
		}, " | ")
		cause := t.finalizerCause(ctx, o, finalizer, "", Step{Command: command, Change: &Change{Verb: Finalize, Object: o}})
		traces = append(traces, via(o, "is being deleted, and waits for the finalizer "+finalizer+" in its spec", ends(cause))...)
	}
	return traces
}

// MissingNamespace is the cause for objects that have outlived their namespace.
func (t *Tracer) MissingNamespace(name string) *Cause {
	return NewCause("namespace", name, report.Stuck, plan.NamespaceGone,
		"namespace/"+name+" was removed before it was empty, so nothing in it can be changed, and all of it comes back if the name is used again",
		Step{Do: "Create the namespace again", Command: t.Command("kubectl", "", "create", "namespace", name), Risk: "the workloads in it start again"},
		Step{Do: "If nothing in it is needed, delete it in the usual way", Then: true, Command: t.Command("kubectl", "", "delete", "namespace", name, "--wait=false"), Risk: "all that is in it is deleted, claims too"})
}

type namespaceRead struct {
	// object is nil if there is none, or it cannot be read.
	object *owners.Object
	gone   bool
}

func (t *Tracer) namespaceOf(ctx context.Context, o *owners.Object) namespaceRead {
	return t.namespaces.get(o.Namespace, func() namespaceRead {
		if o.Namespace == "" {
			return namespaceRead{}
		}
		namespace, err := t.Get(ctx, t.Type(view.Namespaces), "", o.Namespace)
		return namespaceRead{namespace, namespace == nil && err == nil}
	})
}

func (t *Tracer) touch(o *owners.Object) Step {
	return Step{
		Do: "Touch it, so that its controller looks again", Risk: "none", Change: &Change{Verb: Touch, Object: o},
		Command: t.Kubectl("annotate", o, "--overwrite", fmt.Sprint(TouchedKey, "=", t.Now.Unix())),
	}
}

func (t *Tracer) definition(ctx context.Context, o *owners.Object) []*Trace {
	if traces := t.contents(ctx, o, "instance"); len(traces) > 0 {
		return traces
	}
	cause := causeAt(o, report.Stuck, CleanupPending, "the API server has probably not looked again yet", t.touch(o))
	if held, _ := t.ContentTypes(o); len(held) == 0 {
		cause = unreadable(o, "no version is served, and its instances")
	} else if t.List(ctx, held[0], "") != nil {
		cause = unreadable(o, "its instances")
	}
	return via(o, "is being deleted, and no instance is seen", ends(cause))
}

// contents follows what is left in a namespace, or of a CRD.
func (t *Tracer) contents(ctx context.Context, o *owners.Object, noun string) (traces []*Trace) {
	all := t.Contents(ctx, o)
	// Pods go first, so what has not been deleted yet is only at fault if nothing else is.
	if deleted := slices.DeleteFunc(slices.Clone(all), func(c *owners.Object) bool { return !c.Terminating() }); len(deleted) > 0 {
		traces, _ = t.followEach(ctx, deleted) // It leaves out none that is terminating.
	} else {
		for _, c := range slices.CompactFunc(slices.Clone(all), func(a, b *owners.Object) bool { return a.Type == b.Type }) {
			traces = append(traces, via(c, "has not been deleted", t.blockingWebhooks(ctx, c, remove, true))...)
		}
		if len(traces) == 0 && len(all) > 0 {
			traces = via(all[0], "has not been deleted", ends(causeAt(o, report.Stuck, CleanupPending,
				"the controller that deletes it has probably not got that far, or is not running", t.touch(o))))
		}
	}
	traces = via(o, "is being deleted, and waits for "+report.Count(len(all), noun), traces)
	return append(traces, via(o, "is being deleted, and cannot be emptied", ends(t.brokenTypes(ctx, o)...))...)
}
