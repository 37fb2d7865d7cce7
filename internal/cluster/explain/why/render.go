package why

import (
	"fmt"
	"slices"

	"github.com/swab-gc/swab/internal/report"
)

// What fits on a screen. The document has it all.
const shownCauses, shownAtEachEnd = 5, 4

// Lines words the causes for a person. The lines are not yet printable.
func Lines(all []*Cause) (lines []string) {
	for i, cause := range all[:min(len(all), shownCauses)] {
		if i > 0 {
			lines = append(lines, "")
		}
		if len(all) > 1 {
			lines = append(lines, fmt.Sprintf("Cause %d of %d:", i+1, len(all)))
		}
		lines = append(lines, cause.chainLines()...)
		for j, step := range cause.Steps {
			label := "Next"
			if step.LastResort {
				label = "Last resort"
			} else if j > 0 {
				label = "Or"
			}
			if lines = append(lines, "", label+": "+step.Do+"."); step.Command != "" {
				lines = append(lines, "    "+step.Command)
			}
			lines = append(lines, "  Risk: "+step.Risk+".")
		}
	}
	if more := len(all) - shownCauses; more > 0 {
		lines = append(lines, "", fmt.Sprintf("-o json lists %s.", report.Count(more, "more cause")))
	}
	return lines
}

func (c *Cause) chainLines() (lines []string) {
	namespace := ""
	for _, hop := range c.Chain {
		if hop.Namespace != "" && hop.Namespace != namespace {
			hop.Object, namespace = hop.Object+" in "+hop.Namespace, hop.Namespace
		}
		lines = append(lines, hop.Object+" "+hop.Says)
	}
	if hidden := len(lines) - 2*shownAtEachEnd; hidden > 1 {
		lines = slices.Replace(lines, shownAtEachEnd, shownAtEachEnd+hidden, fmt.Sprintf("(%d more, which -o json lists)", hidden))
	}
	lines = append(lines, fmt.Sprintf("%s [%s]", c.Message, c.Reason))
	for i := 1; i < len(lines); i++ {
		lines[i] = "  → " + lines[i]
	}
	return lines
}
