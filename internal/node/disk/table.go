package disk

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

const (
	// rowsPerTable keeps the largest things on one screen.
	rowsPerTable = 10
	barWidth     = 16
)

// Text prints the usage. Bars are for a terminal.
func (u Usage) Text(style table.Style, bars bool) string {
	if style.NoHeaders {
		return u.itemTable(style).render(style, false)
	}
	var parts []string
	for _, t := range []sizes{u.filesystemTable(), u.kindTable(), u.podTable(), u.itemTable(style)} {
		if len(t.rows) > 0 {
			parts = append(parts, t.render(style, bars))
		}
	}
	if u.Sweep != nil {
		parts = append(parts, u.describeSweep())
	}
	return strings.Join(parts, "\n")
}

// sizes is a table that has them in its first column.
type sizes struct {
	header []string
	rows   []row
}

type row struct {
	// full is the size that would fill the bar. If it is 0, that is the size of the first row.
	bytes, full int64
	cells       []string
}

func (t sizes) render(style table.Style, bars bool) string {
	shown := min(len(t.rows), rowsPerTable)
	if style.Whole() {
		shown = len(t.rows)
	}
	lines := [][]string{slices.Insert(slices.Clone(t.header), 1, "")}
	for _, r := range t.rows[:shown] {
		lines = append(lines, append([]string{report.ByteSize(r.bytes), bar(r.bytes, cmp.Or(r.full, t.rows[0].bytes))}, r.cells...))
	}
	if !bars {
		for i := range lines {
			lines[i] = slices.Delete(lines[i], 1, 2)
		}
	}
	text := trailingSpace.ReplaceAllString(style.Render(lines), "")
	if rest := t.rows[shown:]; len(rest) > 0 {
		var bytes int64
		for _, r := range rest {
			bytes += r.bytes
		}
		text += fmt.Sprintf("(%s in %d more; -o wide lists them all)\n", report.ByteSize(bytes), len(rest))
	}
	return text
}

var trailingSpace = regexp.MustCompile(`(?m) +$`)

func bar(part, whole int64) string {
	filled := 0
	if whole > 0 {
		filled = min(barWidth, int(float64(part)/float64(whole)*barWidth+0.5))
	}
	return strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled)
}

// percent rounds up, as df does.
func percent(part, whole int64) string {
	if whole <= 0 {
		return "-"
	}
	return fmt.Sprintf("%d%%", (part*100+whole-1)/whole)
}

func (u Usage) filesystemTable() sizes {
	t := sizes{header: []string{"USED", "USE%", "AVAILABLE", "INODES%", "FILESYSTEM OF"}}
	for _, f := range u.Filesystems {
		// What is reserved for root is no use to a pod.
		usable := f.UsedBytes + f.AvailableBytes
		t.rows = append(t.rows, row{f.UsedBytes, usable, []string{
			percent(f.UsedBytes, usable), report.ByteSize(f.AvailableBytes), percent(f.UsedInodes, f.Inodes), strings.Join(f.Paths, ", "),
		}})
	}
	return t
}

func (u Usage) kindTable() sizes {
	t := sizes{header: []string{"SIZE", "KIND", "COUNT"}}
	for _, total := range u.Totals {
		t.rows = append(t.rows, row{bytes: total.Bytes, cells: []string{total.Kind, fmt.Sprint(total.Count)}})
	}
	return t
}

func (u Usage) podTable() sizes {
	t := sizes{header: []string{"SIZE", "POD", "WRITABLE LAYERS", "LOGS", "EMPTYDIRS"}}
	for _, pod := range u.Pods {
		t.rows = append(t.rows, row{bytes: pod.Bytes, cells: []string{
			cmp.Or(pod.Name, pod.UID), report.ByteSize(pod.WritableLayerBytes), report.ByteSize(pod.LogBytes), report.ByteSize(pod.EmptyDirBytes),
		}})
	}
	return t
}

func (u Usage) itemTable(style table.Style) sizes {
	t := sizes{header: []string{"SIZE", "KIND", "POD", "NAME", "NOTE"}}
	for _, item := range u.Items {
		name := style.ShortIDs(item.Name)
		// The rest of these paths is in other columns.
		if item.Kind == Logs && item.Pod != "" {
			name = filepath.Dir(name)
		} else if item.Kind == ImageLayers {
			name = "-"
		}
		t.rows = append(t.rows, row{bytes: item.Bytes, cells: []string{string(item.Kind), cmp.Or(item.Pod, item.PodUID, "-"), name, item.Note}})
	}
	return t
}

func (u Usage) describeSweep() string {
	var bytes int64
	var parts []string
	for _, total := range u.Sweep {
		bytes += total.Bytes
		parts = append(parts, fmt.Sprintf("%s %s", total.Kind, report.ByteSize(total.Bytes)))
	}
	if len(parts) == 0 {
		return "A sweep would free nothing.\n"
	}
	return fmt.Sprintf("A sweep would free at least %s (%s). To do that, run: swab node sweep\n", report.ByteSize(bytes), strings.Join(parts, ", "))
}
