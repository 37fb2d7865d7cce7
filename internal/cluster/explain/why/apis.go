package why

// This file explains the APIs and types that cannot be read.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// brokenTypes gives a cause for each type that a namespace or a CRD cannot be emptied of.
func (t *Tracer) brokenTypes(ctx context.Context, o *owners.Object) (causes []*Cause) {
	held, namespace := t.ContentTypes(o)
	for _, typ := range held {
		if err := t.List(ctx, typ, namespace); apierrors.IsInternalError(err) || isConversion(err) {
			causes = append(causes, t.brokenType(ctx, typ, err))
		}
	}
	return causes
}

// isConversion goes by the text, since the server gives this failure no code of its own.
func isConversion(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook")
}

// definition is the part of a CRD that says how it is converted.
type definition struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Versions   []struct{}
		Conversion struct {
			Webhook struct {
				ClientConfig struct{ Service *serviceName }
			}
		}
	}
}

func (d *definition) service() *serviceName { return d.Spec.Conversion.Webhook.ClientConfig.Service }

func (t *Tracer) brokenType(ctx context.Context, typ *owners.Type, err error) *Cause {
	crd, _ := view.Read[definition](ctx, t.View, view.Definitions, "", typ.String())
	cause := NewCause("type", typ.String(), report.Stuck, TypeUnreadable, fmt.Sprintf("%s cannot be listed: %v", typ, err))
	if crd != nil && crd.service() != nil {
		b := t.backend(ctx, *crd.service())
		cause.Message, cause.Steps = fmt.Sprintf("%s cannot be listed, and has a conversion webhook: %s", typ, b.state), t.conversionSteps(crd, b)
	}
	return cause
}

func (t *Tracer) conversionSteps(crd *definition, b backend) []Step {
	type conversion struct {
		Strategy string `json:"strategy"`
	}
	step := t.patchStep(owners.ObjectOf(t.ClusterType(view.Definitions, "CustomResourceDefinition"), &crd.Metadata), Operation{"replace", "/spec/conversion", conversion{"None"}})
	step.Do, step.LastResort = "If it was uninstalled for good, remove the conversion webhook", true
	step.Risk = "in every namespace, these objects are then read unconverted, and a write can lose the fields that differ between versions"
	step.Change.Consent, step.Change.Refusal, step.Change.Starting = Consent{DeleteWebhook, crd.Metadata.Name}, b.refusal(), b.starting
	return append(slices.Clone(b.steps), step)
}

// DownConversions gives a cause for each CRD whose conversion webhook is needed, and served by nothing.
func (t *Tracer) DownConversions(ctx context.Context, wanted func(types.UID) bool) (causes []*Cause) {
	_ = view.Each(ctx, t.View, owners.Definitions, "", "", func(crd *definition) {
		if crd.service() == nil || len(crd.Spec.Versions) < 2 || !wanted(crd.Metadata.UID) {
			return
		}
		if b := t.backend(ctx, *crd.service()); b.down {
			causes = append(causes, NewCause("type", crd.Metadata.Name, report.Stuck, WebhookDown,
				fmt.Sprintf("%s needs its conversion webhook for all versions but the stored one, and %s", crd.Metadata.Name, b.state), t.conversionSteps(crd, b)...))
		}
	})
	return causes
}

// apiService is the part of one that says whether it works.
type apiService struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Service *serviceName }
	Status   struct{ Conditions []metav1.Condition }
}

// UnavailableAPIs gives a cause for each unavailable APIService.
func (t *Tracer) UnavailableAPIs(ctx context.Context, wanted func(types.UID) bool) (causes []*Cause) {
	_ = view.Each(ctx, t.View, owners.APIServices, "", "", func(service *apiService) {
		available := meta.FindStatusCondition(service.Status.Conditions, "Available")
		if available == nil || available.Status == metav1.ConditionTrue || !wanted(service.Metadata.UID) {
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
				Change: &Change{
					Verb: Delete, Object: owners.ObjectOf(t.ClusterType(owners.APIServices.GroupResource(), "APIService"), &service.Metadata),
					Consent: Consent{DeleteAPIService, service.Metadata.Name}, Refusal: b.refusal(), Starting: b.starting,
				},
			})...))
	})
	return causes
}
