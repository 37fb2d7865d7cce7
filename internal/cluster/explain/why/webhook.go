package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const update, remove = admission.Update, admission.Delete

// webhook has the fields that both sorts share.
type webhook struct {
	admission.ValidatingWebhook
	kind, configuration string
	index               int
}

func (t *Tracer) readWebhooks(ctx context.Context) (all []webhook) {
	for _, kind := range []string{"mutatingwebhookconfiguration", "validatingwebhookconfiguration"} {
		resource := admission.Resource(kind + "s")
		configurations, _ := t.LoadType(ctx, resource, "")
		for _, o := range configurations {
			if c, _ := view.Read[admission.ValidatingWebhookConfiguration](ctx, t.View, resource, "", o.Name); c != nil {
				for i, hook := range c.Webhooks {
					all = append(all, webhook{hook, kind, o.Name, i})
				}
			}
		}
	}
	return all
}

// blockingWebhooks gives the webhooks that stand in the way of a change because they are down. If there are
// none, includeHealthy adds those that are up and apply to it. Only a write could tell what they would answer.
func (t *Tracer) blockingWebhooks(ctx context.Context, o *owners.Object, op admission.OperationType, includeHealthy bool) []*Trace {
	var down, up []*Cause
	for _, hook := range t.webhooks.get("", func() []webhook { return t.readWebhooks(ctx) }) {
		if !hook.covers(o.Type, op) || !t.selects(ctx, hook, o) {
			continue
		}
		var b backend
		if service := hook.ClientConfig.Service; service != nil {
			b = t.backend(ctx, serviceName{Namespace: service.Namespace, Name: service.Name})
		}
		says := fmt.Sprintf("the webhook %s must allow each %s of %s", hook.Name, strings.ToLower(string(op)), o.Type)
		if len(hook.MatchConditions) > 0 {
			says += " that meets its conditions, as this one may"
		}
		switch failsOpen := hook.FailurePolicy != nil && *hook.FailurePolicy == admission.Ignore; {
		case b.down && !failsOpen:
			down = append(down, NewCause(hook.kind, hook.configuration, report.Stuck, WebhookDown, says+", and "+b.state, append(slices.Clone(b.steps), t.removeWebhook(hook))...))
		case !b.down && includeHealthy:
			up = append(up, NewCause(hook.kind, hook.configuration, report.Stuck, WebhookSuspected, says+", and may be refusing this one", t.dryRun(o, op), t.removeWebhook(hook)))
		}
	}
	if len(down) > 0 {
		return ends(down...)
	}
	return ends(up...)
}

func (w webhook) covers(t *owners.Type, op admission.OperationType) bool {
	// The server calls no webhook about webhooks.
	return t.Group != admission.GroupName && slices.ContainsFunc(w.Rules, func(rule admission.RuleWithOperations) bool {
		inScope := rule.Scope == nil || *rule.Scope == admission.AllScopes || (*rule.Scope == admission.NamespacedScope) == t.Namespaced
		return inScope && lists(rule.Operations, op) && lists(rule.APIGroups, t.Group) &&
			slices.ContainsFunc(t.Versions, func(version string) bool { return lists(rule.APIVersions, version) }) &&
			(lists(rule.Resources, t.Resource) || slices.Contains(rule.Resources, "*/*") || slices.Contains(rule.Resources, t.Resource+"/*"))
	})
}

func lists[S ~string](list []S, item S) bool {
	return slices.Contains(list, item) || slices.Contains(list, "*")
}

func (t *Tracer) selects(ctx context.Context, hook webhook, o *owners.Object) bool {
	matches := func(selector *metav1.LabelSelector, labelled *owners.Object) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if selector == nil || err != nil || parsed.Empty() || labelled == nil {
			return true
		}
		detail := t.Detail(ctx, labelled)
		return detail.Err != nil || parsed.Matches(labels.Set(detail.Labels))
	}
	namespace := o
	if o.Type.GroupResource() != view.Namespaces {
		namespace = t.namespaceOf(ctx, o)
	}
	return matches(hook.ObjectSelector, o) && matches(hook.NamespaceSelector, namespace)
}

// namespaceOf gives nil if there is none, or it cannot be read.
func (t *Tracer) namespaceOf(ctx context.Context, o *owners.Object) *owners.Object {
	return t.namespaces.get(o.Namespace, func() (namespace *owners.Object) {
		if o.Namespace != "" {
			namespace, _ = t.Get(ctx, t.Type(view.Namespaces), "", o.Namespace)
		}
		return namespace
	})
}

func (t *Tracer) dryRun(o *owners.Object, op admission.OperationType) Step {
	command := t.Kubectl("delete", o, "--dry-run=server")
	if op == update {
		command = t.Kubectl("patch", o, "--dry-run=server", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	}
	return Step{Do: "See whether the change is refused, with a dry run", Command: command, Risk: "none, nothing is stored"}
}

func (t *Tracer) removeWebhook(hook webhook) Step {
	path := fmt.Sprint("/webhooks/", hook.index)
	return Step{
		Do: "Remove the webhook", Risk: "nothing that it checks or sets is checked or set until it is put back", LastResort: true,
		Command: t.Command("kubectl", "", "patch", hook.kind+"/"+hook.configuration, "--type=json", "-p",
			encode(operation{"test", path + "/name", hook.Name}, operation{Op: "remove", Path: path})),
	}
}
