package scan

import (
	"fmt"

	"github.com/swab-gc/swab/internal/report"
)

// shownPerReason keeps a flood of one sort from burying the others.
const shownPerReason = 3

// Lines words the result for a person, with what needs one last. The lines are not yet printable.
func (r Result) Lines() (lines []string) {
	total, shown := map[report.Reason]int{}, map[report.Reason]int{}
	for _, f := range r.Findings {
		total[f.Reason]++
	}
	for _, f := range r.Findings {
		if shown[f.Reason]++; shown[f.Reason] == shownPerReason+1 {
			lines = append(lines, fmt.Sprintf("… and %d more of %s, which -o json lists", total[f.Reason]-shownPerReason, f.Reason), "")
		}
		if shown[f.Reason] > shownPerReason {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s: %s %s [%s]", f.Verdict, f.Kind, f.Name, f.Reason), "  "+f.Message)
		if len(f.Affects) > 0 {
			lines = append(lines, "  Affects: "+report.Some(f.Affects))
		}
		if len(f.Steps) > 0 && !f.Steps[0].LastResort {
			if lines = append(lines, fmt.Sprintf("  Next: %s. Risk: %s.", f.Steps[0].Do, f.Steps[0].Risk)); f.Steps[0].Command != "" {
				lines = append(lines, "    "+f.Steps[0].Command)
			}
		}
		lines = append(lines, "")
	}
	return append(lines, report.Count(len(r.Findings), "finding")+" in "+report.Count(r.Objects, "object")+".")
}
