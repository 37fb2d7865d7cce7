package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

func (t *Tracer) namespace(ctx context.Context, o *owners.Object) []*Trace {
	traces := t.contents(ctx, o, "object")
	// The namespace controller stops at any API that it cannot discover, even one with nothing to delete.
	if len(t.Catalog.Failed) > 0 {
		down := t.unavailableAPIs.get("", func() []*Cause { return t.UnavailableAPIs(ctx) })
		traces = append(traces, via(o, "is being deleted, and cannot be proven empty while an API is down", ends(down...))...)
	}
	if len(traces) > 0 {
		return traces
	}
	namespace, _ := view.Read[corev1.Namespace](ctx, t.View, view.Namespaces, "", o.Name)
	if namespace != nil && len(namespace.Spec.Finalizers) == 0 {
		return nil
	}
	cause := causeAt(o, report.Stuck, CleanupPending, "the namespace controller has probably not tried again yet, or is not running", t.touch(o))
	if t.Incomplete(ctx, o.Name) {
		cause = unreadable(o, "some types")
	}
	if namespace != nil {
		cause.Message += describeNamespace(namespace)
	}
	return via(o, "is being deleted, and nothing is seen in it", ends(cause))
}

func describeNamespace(namespace *corev1.Namespace) (text string) {
	for _, finalizer := range namespace.Spec.Finalizers {
		if finalizer != corev1.FinalizerKubernetes {
			text += fmt.Sprintf(". Its spec has the finalizer %s, which that controller will not remove", finalizer)
		}
	}
	for _, c := range namespace.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			text += ". Its status says: " + strings.TrimSuffix(c.Message, ".")
		}
	}
	return text
}

func (t *Tracer) touch(o *owners.Object) Step {
	return Step{
		Do: "Touch it, so that its controller looks again", Risk: "none",
		Command: t.Kubectl("annotate", o, "--overwrite", fmt.Sprint("swab.dev/touched=", t.Now.Unix())),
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
		traces = t.followSample(ctx, deleted)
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

	held, namespace := t.ContentTypes(o)
	for _, typ := range held {
		if err := t.List(ctx, typ, namespace); apierrors.IsInternalError(err) || isConversion(err) {
			traces = append(traces, via(o, "is being deleted, and cannot be emptied", ends(t.brokenType(ctx, typ, err)))...)
		}
	}
	return traces
}

// isConversion goes by the text, since the server gives this failure no code of its own.
func isConversion(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook")
}

func (t *Tracer) brokenType(ctx context.Context, typ *owners.Type, err error) *Cause {
	crd, _ := view.Read[struct {
		Spec struct {
			Conversion struct {
				Webhook struct {
					ClientConfig struct{ Service *serviceName }
				}
			}
		}
	}](ctx, t.View, view.Definitions, "", typ.String())
	cause := NewCause("type", typ.String(), report.Stuck, TypeUnreadable, fmt.Sprintf("%s cannot be listed: %v", typ, err))
	if crd != nil && crd.Spec.Conversion.Webhook.ClientConfig.Service != nil {
		b := t.backend(ctx, *crd.Spec.Conversion.Webhook.ClientConfig.Service)
		cause.Message, cause.Steps = fmt.Sprintf("%s cannot be listed, and has a conversion webhook: %s", typ, b.state), b.steps
	}
	return cause
}

// apiService is the part of one that says whether it works.
type apiService struct {
	Metadata struct{ Name string }
	Spec     struct{ Service *serviceName }
	Status   struct{ Conditions []metav1.Condition }
}

// UnavailableAPIs gives a cause for each unavailable APIService.
func (t *Tracer) UnavailableAPIs(ctx context.Context) (causes []*Cause) {
	_ = view.Each(ctx, t.View, owners.APIServices, "", "", func(service *apiService) {
		available := meta.FindStatusCondition(service.Status.Conditions, "Available")
		if available == nil || available.Status == metav1.ConditionTrue {
			return
		}
		name, b := "apiservice/"+service.Metadata.Name, backend{state: available.Message}
		if service.Spec.Service != nil {
			b = t.backend(ctx, *service.Spec.Service)
		}
		causes = append(causes, NewCause("apiservice", service.Metadata.Name, report.Stuck, APIServiceUnavailable,
			fmt.Sprintf("%s is unavailable (%s): %s", name, available.Reason, b.state),
			append(slices.Clone(b.steps), Step{
				Do: "If it was uninstalled for good, unregister the API", Command: t.Command("kubectl", "", "delete", name),
				Risk: "its clients lose the API, and whatever it stores is not cleaned up", LastResort: true,
			})...))
	})
	return causes
}
