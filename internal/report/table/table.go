// Package table prints tables for people. It is apart from package report, so that the gc library does not need cli-runtime.
package table

import (
	"slices"
	"strings"

	"github.com/liggitt/tabwriter"
	"github.com/mitchellh/go-wordwrap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/swab-gc/swab/internal/report"
)

// Style is what the command line and the terminal ask of a table.
type Style struct {
	Wide, NoHeaders bool
	// Width is that of the terminal, or 0 if there is none.
	Width int
}

// Whole reports whether a table must have every row, with nothing cut short.
func (s Style) Whole() bool { return s.Wide || s.NoHeaders }

const (
	gap = 2
	// A last column that would have less room than this goes below its row.
	narrowestText = 30
	narrowestCell = 9
)

// Render lines up the cells, and makes them printable. The first row is the header.
// In a terminal the last column is wrapped, and the others are cut short if they have to be.
func (s Style) Render(rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = report.Printable(row[i])
			widths[i] = max(widths[i], len(row[i])) // The printer goes by bytes too.
		}
	}
	last := len(widths) - 1
	switch room := s.Width - span(widths[:last]) - gap; {
	case s.Width == 0 || s.Whole() || widths[last] <= room:
		return s.print(rows)
	case room >= narrowestText:
		return s.print(wrapLastColumn(rows, room))
	default:
		return s.printLastColumnBelow(rows, widths[:last])
	}
}

func span(widths []int) int {
	sum := -gap
	for _, width := range widths {
		sum += width + gap
	}
	return sum
}

func (s Style) print(rows [][]string) string {
	var table metav1.Table
	for _, name := range rows[0] {
		table.ColumnDefinitions = append(table.ColumnDefinitions, metav1.TableColumnDefinition{Name: name})
	}
	for _, row := range rows[1:] {
		cells := make([]any, len(row))
		for i, cell := range row {
			cells[i] = cell
		}
		table.Rows = append(table.Rows, metav1.TableRow{Cells: cells})
	}
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, gap, ' ', 0)
	// A strings.Builder takes every write.
	_ = printers.NewTablePrinter(printers.PrintOptions{NoHeaders: s.NoHeaders}).PrintObj(&table, columns)
	_ = columns.Flush()
	return out.String()
}

func wrapLastColumn(rows [][]string, room int) (wrapped [][]string) {
	last := len(rows[0]) - 1
	for _, row := range rows {
		lead := row[:last:last]
		for _, line := range wrap(row[last], room) {
			wrapped, lead = append(wrapped, append(lead, line)), make([]string, last)
		}
	}
	return wrapped
}

func (s Style) printLastColumnBelow(rows [][]string, widths []int) string {
	for span(widths) > s.Width && slices.Max(widths) > narrowestCell {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	leads := make([][]string, len(rows))
	for i, row := range rows {
		for j, width := range widths {
			leads[i] = append(leads[i], cut(row[j], width))
		}
	}
	var out strings.Builder
	for i, line := range slices.Collect(strings.Lines(s.print(leads))) {
		out.WriteString(line)
		if text := rows[i][len(widths)]; i > 0 && text != "" {
			out.WriteString("  " + strings.Join(wrap(text, max(s.Width-2, 1)), "\n  ") + "\n")
		}
	}
	return out.String()
}

// cut takes out the middle, because names differ most at their ends.
func cut(cell string, width int) string {
	if len(cell) <= width {
		return cell
	}
	return strings.ToValidUTF8(cell[:(width-2)/2]+"..."+cell[len(cell)-(width-3)/2:], "")
}

// wrap leaves a suggested command on one line, since half of one may do harm when it is pasted.
func wrap(text string, width int) []string {
	prose, command, found := strings.Cut(text, " run: ")
	if !found {
		return strings.Split(wordwrap.WrapString(text, uint(width)), "\n")
	}
	return append(wrap(prose+" run:", width), command)
}
