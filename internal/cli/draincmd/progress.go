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
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

// drainDisplay shows a drain's progress: live on a terminal, and as a line for each change anywhere else.
type drainDisplay struct {
	out     io.Writer
	live    *liveDrain
	started time.Time

	waves map[string]string
	said  map[saidOf]string
}

type saidOf struct {
	node, name string
	uid        types.UID
}

func newDrainDisplay(out io.Writer) *drainDisplay {
	d := &drainDisplay{out: out, started: time.Now(), waves: map[string]string{}, said: map[saidOf]string{}}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.live = newLiveDrain(file)
	}
	return d
}

func (d *drainDisplay) hooks() drain.Hooks {
	hooks := drain.Hooks{
		OnPlan:     d.plan,
		OnProgress: d.lines,
		OnWarning:  func(w plan.Warning) { d.say("swab: warning: " + w.Message) },
	}
	if d.live != nil {
		hooks.OnProgress = d.live.update
	}
	return hooks
}

func (d *drainDisplay) close() {
	if d.live != nil {
		d.live.close()
	}
}

func (d *drainDisplay) say(line string) {
	if d.live != nil {
		d.live.say(report.Printable(line))
		return
	}
	fmt.Fprintln(d.out, report.Printable(line))
}

// plan says up front what the drain will run into.
func (d *drainDisplay) plan(forecast plan.Result) {
	for _, node := range forecast.Nodes {
		d.say(planLine(forecast, node))
	}
	for _, item := range forecast.Items {
		if item.Stuck() {
			d.say("blocker: " + item.Name + ": " + item.Detail())
		} else if item.Reason == plan.WillReturn {
			d.say("will return: " + item.Name + ": " + item.Detail())
		}
	}
}

// lines keeps to the order of events: what has left, then the next wave, then what that waits for.
func (d *drainDisplay) lines(p plan.Progress) {
	stamp := fmt.Sprintf("%6.1fs %s: ", time.Since(d.started).Seconds(), p.Node)
	tell := func(item plan.Item, text string) {
		if of := (saidOf{p.Node, item.Name, item.UID}); d.said[of] != text {
			d.said[of] = text
			d.say(stamp + item.Kind + " " + item.Name + ": " + text)
		}
	}
	for _, item := range plan.Where(p.Items, plan.Item.Left) {
		if item.Message == "" {
			tell(item, "gone")
		} else {
			tell(item, "gone ("+item.Message+")")
		}
	}
	if p.Ended {
		return
	}
	if p.Wave != "" && p.Wave != d.waves[p.Node] {
		d.waves[p.Node] = p.Wave
		pods := plan.Where(p.Items, func(item plan.Item) bool { return item.Wave == p.Wave && item.Pending() })
		d.say(stamp + "wave " + p.Wave + ", " + report.Count(len(pods), "pod"))
	}
	for _, item := range plan.Where(p.Items, underWay) {
		tell(item, item.Detail())
	}
}

// underWay reports whether there is something to say about what an item waits for.
func underWay(item plan.Item) bool {
	return item.Pending() && item.Reason != plan.NotItsTurn && item.Message != ""
}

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
	// The empty name gathers the volumes.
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
