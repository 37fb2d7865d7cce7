package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const update, remove = admission.Update, admission.Delete

// webhook has the fields that both sorts share.
type webhook struct {
	admission.ValidatingWebhook
	kind          string
	configuration *owners.Object
	index         int
}

func (t *Tracer) readWebhooks(ctx context.Context) []webhook {
	return t.webhooks.get("", func() (all []webhook) {
		for _, kind := range []string{"mutatingwebhookconfiguration", "validatingwebhookconfiguration"} {
			resource := admission.Resource(kind + "s")
			configurations, _ := t.LoadType(ctx, resource, "")
			for _, o := range configurations {
				if c, _ := view.Read[admission.ValidatingWebhookConfiguration](ctx, t.View, resource, "", o.Name); c != nil {
					for i, hook := range c.Webhooks {
						all = append(all, webhook{hook, kind, o, i})
					}
				}
			}
		}
		return all
	})
}

func (t *Tracer) backendOf(ctx context.Context, hook webhook) backend {
	if service := hook.ClientConfig.Service; service != nil {
		return t.backend(ctx, serviceName{Namespace: service.Namespace, Name: service.Name})
	}
	return backend{}
}

func (w webhook) failsOpen() bool {
	return w.FailurePolicy != nil && *w.FailurePolicy == admission.Ignore
}

// blockingWebhooks gives the webhooks that stand in the way of a change because they are down. If there are none,
// includeHealthy adds those that are up and apply to it, and the policies that do. Only a write could tell what they would answer.
func (t *Tracer) blockingWebhooks(ctx context.Context, o *owners.Object, op admission.OperationType, includeHealthy bool) []*Trace {
	var down, up []*Cause
	for _, hook := range t.readWebhooks(ctx) {
		if !slices.ContainsFunc(hook.Rules, func(rule admission.RuleWithOperations) bool { return covers(rule, o.Type, op) }) {
			continue
		}
		b := t.backendOf(ctx, hook)
		if b.down && hook.failsOpen() || !b.down && !includeHealthy || !t.selects(ctx, hook.ObjectSelector, hook.NamespaceSelector, o) {
			continue
		}
		says := fmt.Sprintf("the webhook %s must allow each %s of %s", hook.Name, strings.ToLower(string(op)), o.Type)
		if len(hook.MatchConditions) > 0 {
			says += " that meets its conditions, as this one may"
		}
		if b.down {
			cause := t.webhookDown(hook, b, says)
			if len(hook.MatchConditions) > 0 || t.labelsUnseen(ctx, o) {
				cause.Steps[len(cause.Steps)-1].Change.Refusal = "it cannot tell whether the webhook applies to this object"
			}
			down = append(down, cause)
		} else {
			up = append(up, NewCause(hook.kind, hook.configuration.Name, report.Stuck, WebhookSuspected, says+", and may be refusing this one", t.dryRun(o, op), t.removeWebhook(hook, b)))
		}
	}
	if len(down) > 0 || !includeHealthy {
		return ends(down...)
	}
	return ends(append(up, t.suspectedPolicies(ctx, o, op)...)...)
}

func (t *Tracer) webhookDown(hook webhook, b backend, says string) *Cause {
	return NewCause(hook.kind, hook.configuration.Name, report.Stuck, WebhookDown, says+", and "+b.state, append(slices.Clone(b.steps), t.removeWebhook(hook, b))...)
}

// DownWebhooks gives a cause for each admission webhook that refuses all that it applies to, because nothing serves it.
func (t *Tracer) DownWebhooks(ctx context.Context, wanted func(types.UID) bool) (causes []*Cause) {
	for _, hook := range t.readWebhooks(ctx) {
		if hook.failsOpen() || len(hook.Rules) == 0 || !wanted(hook.configuration.UID) {
			continue
		}
		if b := t.backendOf(ctx, hook); b.down {
			causes = append(causes, t.webhookDown(hook, b, "the webhook "+hook.Name+" must allow each request that it applies to"))
		}
	}
	return causes
}

func covers(rule admission.RuleWithOperations, t *owners.Type, op admission.OperationType) bool {
	inScope := rule.Scope == nil || *rule.Scope == admission.AllScopes || (*rule.Scope == admission.NamespacedScope) == t.Namespaced
	// The server asks no webhook and no policy about their own kinds.
	return t.Group != admission.GroupName && inScope && lists(rule.Operations, op) && lists(rule.APIGroups, t.Group) &&
		slices.ContainsFunc(t.Versions, func(version string) bool { return lists(rule.APIVersions, version) }) &&
		(lists(rule.Resources, t.Resource) || slices.Contains(rule.Resources, "*/*") || slices.Contains(rule.Resources, t.Resource+"/*"))
}

func lists[S ~string](list []S, item S) bool {
	return slices.Contains(list, item) || slices.Contains(list, "*")
}

func (t *Tracer) selects(ctx context.Context, objectSelector, namespaceSelector *metav1.LabelSelector, o *owners.Object) bool {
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
		namespace = t.namespaceOf(ctx, o).object
	}
	return matches(objectSelector, o) && matches(namespaceSelector, namespace)
}

func (t *Tracer) labelsUnseen(ctx context.Context, o *owners.Object) bool {
	return t.Detail(ctx, o).Err != nil || o.Namespace != "" && t.namespaceOf(ctx, o).object == nil
}

func (t *Tracer) dryRun(o *owners.Object, op admission.OperationType) Step {
	command := t.Kubectl("delete", o, "--dry-run=server")
	if op == update {
		command = t.Kubectl("patch", o, "--dry-run=server", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	}
	return Step{Do: "See whether the change is refused, with a dry run", Command: command, Risk: "none, nothing is stored"}
}

func (t *Tracer) removeWebhook(hook webhook, b backend) Step {
	path := fmt.Sprint("/webhooks/", hook.index)
	patch := []Operation{{"test", path + "/name", hook.Name}, {Op: "remove", Path: path}}
	return Step{
		Do: "Remove the webhook", Risk: "nothing that it checks or sets is checked or set until it is put back, and it may be a security policy", LastResort: true,
		Command: t.Command("kubectl", "", "patch", hook.kind+"/"+hook.configuration.Name, "--type=json", "-p", encode(patch...)),
		Change:  &Change{Verb: Patch, Object: hook.configuration, Patch: patch, Consent: Consent{DeleteWebhook, hook.Name}, Refusal: b.refusal(), Starting: b.starting},
	}
}
