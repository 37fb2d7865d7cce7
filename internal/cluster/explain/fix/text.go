package fix

import (
	"fmt"
	"slices"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
)

// shownOfEach bounds the causes, and the steps that will not be taken. The document has them all.
const shownOfEach = 10

func (s *Step) headline() string { return s.Do + ": " + report.Some(s.Objects) }

func (s *Step) lines(number int) []string {
	lines := []string{fmt.Sprintf("%d. %s", number, s.headline()), "   Risk: " + s.Risk + "."}
	switch {
	case s.State == Refused:
		return append(lines, "   swab will not do this, because "+s.Detail+".")
	case s.State == NeedsConsent:
		return append(lines, "   This needs your consent: "+report.ShellWord(s.Consent))
	case s.Consent != "":
		return append(lines, "   You have allowed this with "+report.ShellWord(s.Consent))
	}
	return lines
}

// planLines shows every step that would be taken.
func planLines(steps []*Step) (lines []string) {
	others := 0
	for i, s := range steps {
		if s.State != Ready {
			others++
		}
		if s.State == Ready || others <= shownOfEach {
			lines = append(lines, s.lines(i+1)...)
		}
	}
	if others > shownOfEach {
		lines = append(lines, fmt.Sprintf("-o json lists %s.", report.Count(others-shownOfEach, "more step")))
	}
	return lines
}

func causeLines(causes []*why.Cause) (lines []string) {
	for _, c := range causes[:min(len(causes), shownOfEach)] {
		lines = append(lines, fmt.Sprintf("  %s %s: %s [%s]", c.Kind, c.Name, c.Message, c.Reason))
	}
	if more := len(causes) - shownOfEach; more > 0 {
		lines = append(lines, fmt.Sprintf("  -o json lists %s.", report.Count(more, "more cause")))
	}
	return lines
}

// TakenLines says what has been changed, which is all that is known after an error.
func (r Result) TakenLines() (lines []string) {
	for _, s := range r.Taken {
		if s.State == Failed {
			lines = append(lines, "Failed: "+s.headline(), "  "+s.Detail)
		} else {
			lines = append(lines, "Done: "+s.headline())
		}
		if s.Backup != "" {
			lines = append(lines, "  Saved first in "+s.Backup)
		}
	}
	return lines
}

// Lines words the result for a person. The lines are not yet printable.
func (r Result) Lines() []string {
	lines, name := r.TakenLines(), view.NameFrom("", r.root)
	switch {
	case r.Gone:
		return append(lines, name+" is gone.")
	case r.ExitCode() == report.ExitClean:
		return slices.Concat(lines, []string{name + " is not stuck, so there is nothing to fix:"}, causeLines(r.Causes))
	}
	lines = slices.Concat(lines, []string{name + " is still there:"}, causeLines(r.Causes), []string{""})
	if len(r.Left) > 0 {
		lines = slices.Concat(lines, []string{"Steps, safest first:"}, planLines(r.Left), []string{""})
	}
	return append(lines, r.advice()...)
}

func (r Result) advice() []string {
	consents, possible := slices.DeleteFunc(slices.Clone(r.consents), func(c why.Consent) bool { return !neededBy(r.Left, c) }), false
	var ready []culprit
	for _, s := range r.Left {
		switch {
		case s.State == Ready:
			possible, ready = true, append(ready, s.causes...)
		// A last resort is suggested only for a cause that has no safer step.
		case s.State == NeedsConsent && !slices.Contains(ready, s.causes[0]):
			possible, consents = true, append(consents, s.consent())
		}
	}
	if !possible {
		return []string{"swab can do no more about it. This says what a person can do:", "    " + r.View.Command("swab", r.root.Namespace, "why", view.Name(r.root))}
	}
	intro := "If you accept the risks, this takes the steps:"
	if len(r.Taken) == 0 {
		intro = "Nothing was changed. " + intro
	}
	return []string{intro, "    " + why.FixCommandWith(r.View.Shell, r.root, consents, "--apply")}
}
