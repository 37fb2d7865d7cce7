// Package fix takes the steps that why has found. Plan is pure, and Fixer writes only through Writer.
package fix

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
)

// State says what has become of a step.
type State string

// The states.
const (
	Ready        State = "ready"
	NeedsConsent State = "needsConsent"
	Refused      State = "refused"
	Done         State = "done"
	Failed       State = "failed"
)

// Step is one kind of change, to one object or to many.
type Step struct {
	Do   string `json:"do"`
	Risk string `json:"risk"`
	// Consent is the flag that allows the step, if it needs one.
	Consent string   `json:"consent,omitempty"`
	Objects []string `json:"objects"`
	State   State    `json:"state"`
	// Detail says why the step is refused, or how it failed.
	Detail string `json:"detail,omitempty"`
	// Backup is the file that has the objects as they were before the step.
	Backup string `json:"backup,omitempty"`

	changes []*why.Change
	// causes has the culprit of each cause that the step would clear.
	causes []culprit
	// later says that the step cannot be taken until a new look shows that the one before it has had its effect.
	later bool
}

// A culprit is the thing at fault. Unlike a cause's message, it stays the same while a step takes effect.
type culprit struct{ kind, name string }

func (s *Step) consent() why.Consent { return s.changes[0].Consent }

// Consents are those that the user has given.
type Consents []why.Consent

// matches reports whether a consent names the change. A webhook can be named by its configuration.
func matches(consent why.Consent, change *why.Change) bool {
	return consent.Flag == change.Consent.Flag && (consent.Name == change.Consent.Name || consent.Flag == why.DeleteWebhook && consent.Name == change.Object.Name)
}

func neededBy(steps []*Step, consent why.Consent) bool {
	return slices.ContainsFunc(steps, func(s *Step) bool { return matches(consent, s.changes[0]) })
}

func (all Consents) stateOf(change *why.Change) State {
	switch {
	case change.Refusal != "":
		return Refused
	case change.Consent == why.Consent{} || slices.ContainsFunc(all, func(c why.Consent) bool { return matches(c, change) }):
		return Ready
	}
	return NeedsConsent
}

// byRisk has the safest first. A webhook that is down refuses the removal of a finalizer, so it has to go before that.
var byRisk = []string{"", why.DeleteAPIService, why.DeleteWebhook, why.DeletePod, why.Detach, why.RemoveFinalizer}

// Plan gives the steps that swab can take for the causes, safest first.
func Plan(causes []*why.Cause, consents Consents) (steps []*Step) {
	type group struct {
		do, risk, refusal string
		consent           why.Consent
		state             State
		later             bool
	}
	type member struct {
		group
		types.UID
	}
	groups, members := map[group]*Step{}, map[member]bool{}
	for _, cause := range causes {
		for _, variant := range cause.Variants() {
			for _, s := range chosen(variant, consents) {
				change := s.Change
				g := group{s.Do, s.Risk, change.Refusal, change.Consent, consents.stateOf(change), s.Then}
				if groups[g] == nil {
					groups[g] = &Step{Do: s.Do, Risk: s.Risk, State: g.state, Detail: g.refusal, later: s.Then}
					steps = append(steps, groups[g])
				}
				groups[g].add(culprit{cause.Kind, cause.Name}, change, members[member{g, change.Object.UID}])
				members[member{g, change.Object.UID}] = true
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b *Step) int {
		return cmp.Compare(slices.Index(byRisk, a.consent().Flag), slices.Index(byRisk, b.consent().Flag))
	})
	return steps
}

func (s *Step) add(at culprit, change *why.Change, hasObject bool) {
	if !slices.Contains(s.causes, at) {
		s.causes = append(s.causes, at)
	}
	if change.Consent != (why.Consent{}) {
		s.Consent = change.Consent.String()
	}
	if !hasObject {
		s.changes, s.Objects = append(s.changes, change), append(s.Objects, view.NameFrom("", change.Object))
	}
}

// chosen leaves a stopped workload stopped if the user has agreed to go on without it.
func chosen(cause *why.Cause, consents Consents) []why.Step {
	steps := slices.DeleteFunc(slices.Clone(cause.Steps), func(s why.Step) bool { return s.Change == nil })
	if slices.ContainsFunc(steps, func(s why.Step) bool { return s.Change.Consent != why.Consent{} && consents.stateOf(s.Change) == Ready }) {
		return slices.DeleteFunc(steps, func(s why.Step) bool { return s.Change.Verb == why.Start })
	}
	return steps
}
