package scan

import (
	"fmt"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
)

// shownPerReason keeps many findings of one verdict and reason from hiding the others.
const shownPerReason = 3

// Lines words the result for a person, with the most urgent last. The lines are not yet printable.
func (r Result) Lines() (lines []string) {
	type group struct {
		verdict report.Verdict
		reason  report.Reason
	}
	total, shown := map[group]int{}, map[group]int{}
	for _, f := range r.Findings {
		total[group{f.Verdict, f.Reason}]++
	}
	for _, f := range r.Findings {
		g := group{f.Verdict, f.Reason}
		if shown[g]++; shown[g] <= shownPerReason {
			lines = append(append(lines, r.findingLines(f)...), "")
		} else if shown[g] == shownPerReason+1 {
			lines = append(lines, fmt.Sprintf("… and %d more of %s, which -o wide lists", total[g]-shownPerReason, f.Reason), "")
		}
	}
	lines = append(lines, r.Fleet.lines()...)
	if r.TooYoung > 0 {
		lines = append(lines, "Too young to judge: "+report.Count(r.TooYoung, "deletion")+". --stuck-after sets the age.")
	}
	return append(lines, report.Count(len(r.Findings), "finding")+" in "+report.Count(r.Objects, "object")+".")
}

func (r Result) findingLines(f *why.Cause) []string {
	lines := []string{fmt.Sprintf("%s: %s %s [%s]", f.Verdict, f.Kind, f.Name, f.Reason), "  " + f.Message}
	if f.Accepted != "" {
		return append(lines, "  Accepted: "+f.Accepted)
	}
	if len(f.Affects) > 0 {
		lines = append(lines, "  Affects: "+report.Some(f.Affects))
	}
	if !f.Since.IsZero() {
		lines = append(lines, "  Since: "+r.view.When(f.Since))
	}
	if step, ok := nextStep(f); ok {
		if lines = append(lines, fmt.Sprintf("  Next: %s. Risk: %s.", step.Do, step.Risk)); step.Command != "" {
			lines = append(lines, "    "+step.Command)
		}
	}
	return lines
}

// nextStep is never a last resort: those need the whole explanation, which swab why gives.
func nextStep(f *why.Cause) (why.Step, bool) {
	if len(f.Steps) == 0 || f.Steps[0].LastResort {
		return why.Step{}, false
	}
	return f.Steps[0], true
}
