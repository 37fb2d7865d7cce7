package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

func (t *Tracer) namespace(ctx context.Context, o *owners.Object) []*Trail {
	trails := t.contents(ctx, o, "object")
	// The namespace controller stops at any API that it cannot discover, even one with nothing to delete.
	if len(t.Catalog.Failed) > 0 {
		dead := t.deadAPIs.get("", func() []*Cause { return t.DeadAPIs(ctx) })
		trails = append(trails, via(o, "is being deleted, and cannot be proven empty while an API is down", ends(dead...))...)
	}
	if len(trails) > 0 {
		return trails
	}
	namespace, err := t.Client.CoreV1().Namespaces().Get(ctx, o.Name, metav1.GetOptions{})
	if t.Saw(survey.Namespaces.String(), err) && len(namespace.Spec.Finalizers) == 0 {
		return nil
	}
	cause := causeAt(o, report.Stuck, CleanupPending, "the namespace controller has probably not tried again yet, or is not running", t.nudge(o))
	if t.Blind(ctx, o.Name) {
		cause = unreadable(o, "some types")
	}
	if err == nil {
		cause.Message += complaints(namespace)
	}
	return via(o, "is being deleted, and nothing is seen in it", ends(cause))
}

func complaints(namespace *corev1.Namespace) (text string) {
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

func (t *Tracer) nudge(o *owners.Object) Step {
	return Step{
		Do: "Touch it, so that its controller looks again", Risk: "none",
		Command: t.Kubectl("annotate", o, "--overwrite", fmt.Sprint("swab.dev/touched=", t.Now.Unix())),
	}
}

func (t *Tracer) definition(ctx context.Context, o *owners.Object) []*Trail {
	if trails := t.contents(ctx, o, "instance"); len(trails) > 0 {
		return trails
	}
	cause := causeAt(o, report.Stuck, CleanupPending, "the API server has probably not looked again yet", t.nudge(o))
	if held, _ := t.Holds(o); len(held) == 0 {
		cause = unreadable(o, "no version is served, and its instances")
	} else if t.List(ctx, held[0], "") != nil {
		cause = unreadable(o, "its instances")
	}
	return via(o, "is being deleted, and no instance is seen", ends(cause))
}

// contents follows what is left in a namespace, or of a CRD.
func (t *Tracer) contents(ctx context.Context, o *owners.Object, noun string) (trails []*Trail) {
	all := t.Contents(ctx, o)
	// Pods go first, so what has not been deleted yet is only at fault if nothing else is.
	if deleted := slices.DeleteFunc(slices.Clone(all), func(c *owners.Object) bool { return !c.Terminating() }); len(deleted) > 0 {
		trails = t.traceSome(ctx, deleted)
	} else {
		for _, c := range slices.CompactFunc(slices.Clone(all), func(a, b *owners.Object) bool { return a.Type == b.Type }) {
			trails = append(trails, via(c, "has not been deleted", t.refusals(ctx, c, remove, true))...)
		}
		if len(trails) == 0 && len(all) > 0 {
			trails = via(all[0], "has not been deleted", ends(causeAt(o, report.Stuck, CleanupPending,
				"the controller that deletes it has probably not got that far, or is not running", t.nudge(o))))
		}
	}
	trails = via(o, "is being deleted, and waits for "+report.Count(len(all), noun), trails)

	held, namespace := t.Holds(o)
	for _, typ := range held {
		if err := t.List(ctx, typ, namespace); apierrors.IsInternalError(err) || isConversion(err) {
			trails = append(trails, via(o, "is being deleted, and cannot be emptied", ends(t.brokenType(ctx, typ, err)))...)
		}
	}
	return trails
}

// isConversion goes by the text, since the server gives this failure no code of its own.
func isConversion(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook")
}

func (t *Tracer) brokenType(ctx context.Context, typ *owners.Type, err error) *Cause {
	var crd struct {
		Spec struct {
			Conversion struct {
				Webhook struct {
					ClientConfig struct{ Service *survey.ServiceName }
				}
			}
		}
	}
	cause := NewCause("type", typ.String(), report.Stuck, TypeUnreadable, fmt.Sprintf("%s cannot be listed: %v", typ, err))
	if t.ReadJSON(ctx, survey.Definitions.WithVersion("v1"), "", typ.String(), &crd) && crd.Spec.Conversion.Webhook.ClientConfig.Service != nil {
		b := t.backend(ctx, *crd.Spec.Conversion.Webhook.ClientConfig.Service)
		cause.Message, cause.Steps = fmt.Sprintf("%s cannot be listed, and has a conversion webhook: %s", typ, b.state), b.steps
	}
	return cause
}

// DeadAPIs gives a cause for each unavailable APIService.
func (t *Tracer) DeadAPIs(ctx context.Context) (causes []*Cause) {
	for _, service := range t.UnavailableAPIServices(ctx) {
		name, b := "apiservice/"+service.Metadata.Name, backend{state: service.Outage().Message}
		if service.Spec.Service != nil {
			b = t.backend(ctx, *service.Spec.Service)
		}
		causes = append(causes, NewCause("apiservice", service.Metadata.Name, report.Stuck, APIServiceUnavailable,
			fmt.Sprintf("%s is unavailable (%s): %s", name, service.Outage().Reason, b.state),
			append(slices.Clone(b.steps), Step{
				Do: "If it was uninstalled for good, unregister the API", Command: t.Command("kubectl", "", "delete", name),
				Risk: "its clients lose the API, and whatever it stores is not cleaned up", LastResort: true,
			})...))
	}
	return causes
}
