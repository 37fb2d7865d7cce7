package draincmd

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

const (
	frameInterval = 100 * time.Millisecond
	barWidth      = 20
	podsPerWave   = 8
)

// liveDrain redraws the last lines of a terminal. A node that has ended scrolls away above them.
type liveDrain struct {
	terminal           *os.File
	plain              lipgloss.Style
	done, waits, stuck lipgloss.Style

	mu     sync.Mutex
	nodes  []plan.Progress
	height int
	// next is set while a frame is due.
	next *time.Timer
}

func newLiveDrain(terminal *os.File) *liveDrain {
	// The renderer leaves colours out under NO_COLOR.
	plain := lipgloss.NewRenderer(terminal).NewStyle()
	return &liveDrain{
		terminal: terminal, plain: plain,
		done: plain.Foreground(lipgloss.Color("2")), waits: plain.Foreground(lipgloss.Color("3")), stuck: plain.Foreground(lipgloss.Color("1")),
	}
}

func (l *liveDrain) update(p plan.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.nodes, func(other plan.Progress) bool { return other.Node == p.Node })
	if i < 0 {
		i, l.nodes = len(l.nodes), append(l.nodes, p)
	}
	l.nodes[i] = p
	if p.Ended {
		l.nodes = slices.Delete(l.nodes, i, i+1)
		l.draw(l.rows(p)...)
	} else if l.next == nil {
		l.next = time.AfterFunc(frameInterval, func() { l.say() })
	}
}

// say prints lines that stay, if any, and draws the frame anew.
func (l *liveDrain) say(lines ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draw(lines...)
}

func (l *liveDrain) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nodes = nil
	l.draw()
}

func (l *liveDrain) draw(lasting ...string) {
	if l.next != nil {
		l.next.Stop()
		l.next = nil
	}
	width, height, err := term.GetSize(int(l.terminal.Fd()))
	if err != nil || width < 2 || height < 3 {
		width, height = 80, 24
	}
	var frame []string
	for _, p := range l.nodes {
		frame = append(frame, l.rows(p)...)
	}
	// A line that wraps or scrolls off could not be erased again.
	if len(frame) >= height {
		frame = append(frame[:height-2], "…")
	}
	for i, row := range frame {
		frame[i] = l.plain.MaxWidth(width - 1).Render(row)
	}
	var out strings.Builder
	if l.height > 0 {
		fmt.Fprintf(&out, "\r\x1b[%dA\x1b[J", l.height) // Up, and erase from there on.
	}
	for _, line := range slices.Concat(lasting, frame) {
		out.WriteString(line + "\n")
	}
	l.height = len(frame)
	_, _ = io.WriteString(l.terminal, out.String())
}

func (l *liveDrain) rows(p plan.Progress) []string {
	rows := []string{l.plain.Bold(true).Render(report.Printable(p.Node))}
	// The empty name gathers what is not a pod.
	for _, wave := range append(waveNames(p.Items), "") {
		items := plan.Where(p.Items, func(item plan.Item) bool { return item.Wave == wave })
		if wave != "" {
			rows = append(rows, l.bar(wave, len(plan.Where(items, plan.Item.Left)), len(items), wave == p.Wave))
		}
		if !p.Ended {
			rows = append(rows, l.waiting(plan.Where(items, underWay))...)
		}
	}
	return rows
}

func (l *liveDrain) bar(wave string, gone, all int, current bool) string {
	style := l.plain
	if gone == all {
		style = l.done
	} else if current {
		style = l.waits
	}
	filled := barWidth * gone / all
	return fmt.Sprintf("  wave %-11s %s %d/%d", wave, style.Render(strings.Repeat("█", filled)+strings.Repeat("░", barWidth-filled)), gone, all)
}

// waiting puts what needs a person first, so that the cap never hides it.
func (l *liveDrain) waiting(items []plan.Item) (rows []string) {
	items = append(plan.Where(items, plan.Item.Stuck), plan.Where(items, func(item plan.Item) bool { return !item.Stuck() })...)
	for i, item := range items {
		if i == podsPerWave {
			return append(rows, fmt.Sprintf("    and %d more", len(items)-i))
		}
		style := l.plain
		if item.Stuck() {
			style = l.stuck
		}
		rows = append(rows, "    "+style.Render(report.Printable(item.Name+": "+item.Detail())))
	}
	return rows
}
