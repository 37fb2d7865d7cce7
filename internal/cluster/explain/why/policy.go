package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// A policy is a ValidatingAdmissionPolicy with one binding that denies.
type policy struct {
	*admission.ValidatingAdmissionPolicy
	binding *admission.ValidatingAdmissionPolicyBinding
}

func (t *Tracer) readPolicies(ctx context.Context) (all []policy) {
	bindings := admission.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings")
	if t.Type(bindings.GroupResource()) == nil {
		return nil
	}
	_ = view.Each(ctx, t.View, bindings, "", "", func(binding *admission.ValidatingAdmissionPolicyBinding) {
		if !slices.Contains(binding.Spec.ValidationActions, admission.Deny) {
			return
		}
		if p, _ := view.Read[admission.ValidatingAdmissionPolicy](ctx, t.View, admission.Resource("validatingadmissionpolicies"), "", binding.Spec.PolicyName); p != nil {
			all = append(all, policy{p, binding})
		}
	})
	return all
}

// suspectedPolicies gives those that apply to a change. It does not evaluate their expressions, which can depend on who asks.
func (t *Tracer) suspectedPolicies(ctx context.Context, o *owners.Object, op admission.OperationType) (causes []*Cause) {
	for _, p := range t.policies.get("", func() []policy { return t.readPolicies(ctx) }) {
		if p.Spec.MatchConstraints == nil || !t.matches(ctx, p.Spec.MatchConstraints, o, op) || !t.matches(ctx, p.binding.Spec.MatchResources, o, op) {
			continue
		}
		says := fmt.Sprintf("the policy %s must allow each %s of %s, and may be refusing this one", p.Name, strings.ToLower(string(op)), o.Type)
		if len(p.Spec.Validations) == 1 && p.Spec.Validations[0].Message != "" {
			says += fmt.Sprintf(" with %.200q", p.Spec.Validations[0].Message)
		}
		causes = append(causes, NewCause("validatingadmissionpolicy", p.Name, report.Stuck, PolicySuspected, says, t.dryRun(o, op), Step{
			Do: "Have its binding warn, and no longer deny", LastResort: true, Risk: "the policy stops protecting everything that this binding covers",
			Command: t.Command("kubectl", "", "patch", "validatingadmissionpolicybinding/"+p.binding.Name, "--type=merge", "-p", `{"spec":{"validationActions":["Warn"]}}`),
		}))
	}
	return causes
}

func (t *Tracer) matches(ctx context.Context, match *admission.MatchResources, o *owners.Object, op admission.OperationType) bool {
	applies := func(rule admission.NamedRuleWithOperations) bool {
		return covers(rule.RuleWithOperations, o.Type, op) && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, o.Name))
	}
	return match == nil || (len(match.ResourceRules) == 0 || slices.ContainsFunc(match.ResourceRules, applies)) &&
		!slices.ContainsFunc(match.ExcludeResourceRules, applies) && t.selects(ctx, match.ObjectSelector, match.NamespaceSelector, o)
}
