package report

import (
	"bufio"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
)

// rowsPerGroup keeps many findings of one cause from hiding the others.
const rowsPerGroup = 12

var runtimeID = regexp.MustCompile(`([0-9a-f]{12})[0-9a-f]{52}`)

// group is the findings that share a cause and an outcome.
type group struct {
	rows []Finding
	more int
}

func (r Report) groups() []*group {
	var groups []*group
	byCause := map[Finding]*group{}
	for f := range r.All() {
		cause := Finding{Kind: f.Kind, Verdict: f.Verdict, Reason: f.Reason, Result: f.Result}
		g := byCause[cause]
		if g == nil {
			g = &group{}
			byCause[cause] = g
			groups = append(groups, g)
		}
		if len(g.rows) < rowsPerGroup {
			g.rows = append(g.rows, f)
		} else {
			g.more++
		}
	}
	// What needs a person comes last, next to the prompt.
	slices.SortStableFunc(groups, func(a, b *group) int { return a.rows[0].Verdict.Compare(b.rows[0].Verdict) })
	return groups
}

func (r Report) writeTable(out *bufio.Writer) error {
	groups := r.groups()
	acted := slices.ContainsFunc(groups, func(g *group) bool { return g.rows[0].Result != "" })
	if len(groups) > 0 {
		var rows [][]string
		row := func(f Finding) { rows = append(rows, cells(f, acted)) }
		row(Finding{Kind: "KIND", Name: "NAME", Pod: "POD", Verdict: "VERDICT", Reason: "REASON", Result: "RESULT", Message: "MESSAGE"})
		for _, g := range groups {
			for _, f := range g.rows {
				row(f)
			}
			if first := g.rows[0]; g.more > 0 {
				row(Finding{
					Kind: first.Kind, Name: fmt.Sprintf("(%d more)", g.more), Verdict: first.Verdict,
					Reason: first.Reason, Result: first.Result, Message: "-o json lists them all",
				})
			}
		}
		fmt.Fprintln(out, Columns(rows))
	}
	return r.writeSummary(out, acted)
}

func cells(f Finding, withResult bool) []string {
	row := []string{f.Kind, runtimeID.ReplaceAllString(f.Name, "$1"), cmp.Or(f.Pod, "-"), string(f.Verdict), string(f.Reason)}
	if withResult {
		row = append(row, cmp.Or(string(f.Result), "-"))
	}
	return append(row, f.Detail())
}

// Columns lines up the cells of a table, and makes them printable.
func Columns(rows [][]string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = Printable(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A strings.Builder takes every write.
	return out.String()
}

// Detail is the message, followed by the error if there is one.
func (f Finding) Detail() string {
	if f.Error != "" {
		return f.Message + ": " + f.Error
	}
	return f.Message
}

func (r Report) writeSummary(out *bufio.Writer, acted bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for i, t := range r.Totals() {
		text := t.describe(acted)
		if frees := r.Examined[i].Frees; frees != "" && t.Removed > 0 {
			text += fmt.Sprintf("; %s freed: %d", frees, t.Removed)
		}
		if excluded := r.Examined[i].Excluded; excluded > 0 {
			text += fmt.Sprintf("; a sweep removes %d only with --remove %s", excluded, t.Kind)
		}
		fmt.Fprintf(table, "%s:\t%s\n", t.Kind, text)
	}
	return table.Flush()
}

func (t Total) describe(acted bool) string {
	parts := []string{fmt.Sprintf("%d healthy", t.Healthy)}
	add := func(n int, what string, bytes int64) {
		if bytes > 0 {
			what += " (" + ByteSize(bytes) + ")"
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
