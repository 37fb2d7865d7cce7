//go:build linux

package drain

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// onTerminal starts a drain whose stderr is a terminal of 60 columns.
func (w *env) onTerminal(env ...string) *process {
	w.Helper()
	screen, terminal := fixture.Terminal(w)
	p := w.prepare("drain", w.node)
	// Under CI the colour library takes nothing for a terminal.
	p.Command.Env, p.Command.Stderr = append(append(p.Command.Env, "TERM=xterm-256color", "CI=", "NO_COLOR="), env...), terminal
	go func() { _, _ = io.Copy(&p.Stderr, screen) }()
	return p.start()
}

func TestATerminalShowsLiveProgress(t *testing.T) {
	w := newEnv(t)
	w.pod("web", fixture.Priority("7"))
	w.pod("db")
	w.Budget("db", fixture.MinAvailable("db", 1), 1)
	colour := regexp.MustCompile("\x1b\\[[0-9;]*m")

	p := w.onTerminal().says(" 1/1").says("\x1b[31m" + w.Namespace + "/db: budget").interrupt().exits(3)
	// The first frame can be the only one, so only the end is sure to erase something. The terminal outlasts the process.
	labtest.Eventually(t, "the frame to be erased", func() error {
		if screen := p.Stderr.String(); !strings.Contains(screen, "\x1b[J") {
			return fmt.Errorf("the terminal got %q", screen)
		}
		return nil
	})
	for line := range strings.Lines(colour.ReplaceAllString(p.Stderr.String(), "")) {
		if strings.HasPrefix(line, "    ") && len(strings.TrimRight(line, "\r\n")) >= 60 {
			t.Errorf("this line would wrap: %q", line)
		}
	}
	p = w.onTerminal("NO_COLOR=1").says("    " + w.Namespace + "/db: budget").interrupt().exits(3)
	if colour.MatchString(p.Stderr.String()) {
		t.Fatal("colours under NO_COLOR")
	}
}
