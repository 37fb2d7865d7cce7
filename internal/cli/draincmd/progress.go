package draincmd

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

// drainDisplay shows a drain's progress: live on a terminal, and as a line for each change anywhere else.
type drainDisplay struct {
	// out may be written from several goroutines.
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
	d := &drainDisplay{out: &forgivingWriter{to: out}, started: time.Now(), waves: map[string]string{}, said: map[saidOf]string{}}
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
	for _, warning := range forecast.Warnings {
		d.say("warning: " + warning.Message)
	}
}

func (d *drainDisplay) stamp(node string) string {
	return fmt.Sprintf("%6.1fs %s: ", time.Since(d.started).Seconds(), node)
}

func (d *drainDisplay) serverChanged(silent error) {
	if silent == nil {
		d.say("swab: the API server answers again")
	} else {
		d.say("swab: warning: " + silent.Error() + "; swab keeps trying")
	}
}

// forgivingWriter never fails, so that a closed stderr ends neither the drain nor the command that it runs.
type forgivingWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *forgivingWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.to.Write(p)
	return len(p), nil
}

// lines keeps to the order of events: what has left, then the next wave, then what that waits for.
func (d *drainDisplay) lines(p plan.Progress) {
	stamp := d.stamp(p.Node)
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
