package table

import (
	"cmp"
	"slices"

	"github.com/swab-gc/swab/internal/report"
)

// Detected says what a pass found out about its node, and where it looked.
func (s Style) Detected(d report.Detected) string {
	rows := [][]string{{"KIND", "EXAMINED", "WHERE"}}
	for _, c := range d.Kinds {
		kind, examined, lines := c.Kind, "no", slices.Clone(c.Paths)
		if c.Examined {
			examined = "yes"
		}
		if c.Note != "" {
			lines = append(lines, "("+c.Note+")")
		}
		for i := range max(len(lines), 1) {
			rows = append(rows, []string{kind, examined, cmp.Or(append(lines, "")[i], "-")})
			kind, examined = "", ""
		}
	}
	return labelled([][]string{
		{"Distribution:", d.Distribution}, {"Runtime:", d.Runtime + " at " + d.Socket}, {"Cgroup driver:", d.CgroupDriver}, {"Minimum age:", d.MinAge},
	}) + "\n" + s.Render(rows)
}

// labelled lines up pairs of a label and a value.
func labelled(pairs [][]string) string {
	return Style{NoHeaders: true}.Render(append([][]string{{"", ""}}, pairs...))
}
