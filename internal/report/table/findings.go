package table

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/report"
)

// rowsPerGroup keeps many findings of one cause from hiding the others.
const rowsPerGroup = 12

var runtimeID = regexp.MustCompile(`([0-9a-f]{12})[0-9a-f]{52}`)

// group is the findings that share a cause and an outcome.
type group struct {
	rows []report.Finding
	more int
}

func (s Style) groups(r report.Report) []*group {
	var groups []*group
	byCause := map[report.Finding]*group{}
	for f := range r.All() {
		cause := report.Finding{Kind: f.Kind, Verdict: f.Verdict, Reason: f.Reason, Result: f.Result}
		g := byCause[cause]
		if g == nil {
			g = &group{}
			byCause[cause] = g
			groups = append(groups, g)
		}
		if len(g.rows) < rowsPerGroup || s.Whole() {
			g.rows = append(g.rows, f)
		} else {
			g.more++
		}
	}
	// What needs a person comes last, next to the prompt.
	slices.SortStableFunc(groups, func(a, b *group) int { return a.rows[0].Verdict.Compare(b.rows[0].Verdict) })
	return groups
}

// Report lists the findings, and then sums up each kind.
func (s Style) Report(r report.Report) (text string) {
	groups := s.groups(r)
	acted := slices.ContainsFunc(groups, func(g *group) bool { return g.rows[0].Result != "" })
	rows := [][]string{s.cells(report.Finding{Kind: "KIND", Name: "NAME", Pod: "POD", Verdict: "VERDICT", Reason: "REASON", Result: "RESULT", Message: "MESSAGE"}, "SIZE", acted)}
	for _, g := range groups {
		for _, f := range g.rows {
			size := "-"
			if f.Bytes > 0 {
				size = strings.ReplaceAll(report.ByteSize(f.Bytes), " ", "")
			}
			rows = append(rows, s.cells(f, size, acted))
		}
		if first := g.rows[0]; g.more > 0 {
			rows = append(rows, s.cells(report.Finding{
				Kind: first.Kind, Name: fmt.Sprintf("(%d more)", g.more), Verdict: first.Verdict, Reason: first.Reason, Result: first.Result, Message: "-o wide lists them all",
			}, "", acted))
		}
	}
	if len(groups) > 0 {
		text = s.Render(rows)
	}
	switch totals := summary(r, acted); {
	case s.NoHeaders || totals == "":
		return text
	case text == "":
		return totals
	default:
		return text + "\n" + totals
	}
}

// ShortIDs cuts the runtime's ids in a name short, unless the table must be whole.
func (s Style) ShortIDs(name string) string {
	if s.Whole() {
		return name
	}
	return runtimeID.ReplaceAllString(name, "$1")
}

// cells has the same columns whatever was found, if there is no header to say which they are.
func (s Style) cells(f report.Finding, size string, acted bool) []string {
	row := []string{f.Kind, s.ShortIDs(f.Name), cmp.Or(f.Pod, "-"), string(f.Verdict), string(f.Reason)}
	if acted || s.NoHeaders {
		row = append(row, cmp.Or(string(f.Result), "-"))
	}
	if s.Wide {
		row = append(row, size)
	}
	return append(row, f.Detail())
}

func summary(r report.Report, acted bool) string {
	var out strings.Builder
	width := 0
	for _, e := range r.Examined {
		width = max(width, len(e.Kind)+1)
	}
	for i, t := range r.Totals() {
		text := describe(t, acted)
		if frees := r.Examined[i].Frees; frees != "" && t.Removed > 0 {
			text += fmt.Sprintf("; %s freed: %d", frees, t.Removed)
		}
		if excluded := r.Examined[i].Excluded; excluded > 0 {
			text += fmt.Sprintf("; a sweep removes %d only with --remove %s", excluded, t.Kind)
		}
		fmt.Fprintln(&out, report.Printable(fmt.Sprintf("%-*s %s", width, t.Kind+":", text)))
	}
	return out.String()
}

func describe(t report.Total, acted bool) string {
	parts := []string{fmt.Sprintf("%d healthy", t.Healthy)}
	add := func(n int, what string, bytes int64) {
		if bytes > 0 {
			what += " (" + report.ByteSize(bytes) + ")"
		}
		parts = append(parts, fmt.Sprintf("%d %s", n, what))
	}
	if t.Garbage > 0 {
		add(t.Garbage, "garbage", t.GarbageBytes)
		if acted {
			add(t.Removed, "removed", t.RemovedBytes)
		}
	}
	if t.Keep > 0 {
		add(t.Keep, "kept", 0)
	}
	if t.Stuck > 0 {
		add(t.Stuck, "stuck", 0)
	}
	if t.Unknown > 0 {
		add(t.Unknown, "unknown", 0)
	}
	return strings.Join(parts, ", ")
}
