//go:build linux

package drain

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/swab-gc/swab/test/scene"
)

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// process is a run of swab.
type process struct {
	w              *world
	command        *exec.Cmd
	stdout, stderr syncBuffer
	ended          chan struct{}
}

// finding is declared apart from the product's types, as a user's program would.
type finding struct{ Kind, Name, Node, UID, Wave, Action, Verdict, Reason, Message, Result string }

func (w *world) prepare(args ...string) *process {
	w.Helper()
	p := &process{w: w, command: w.Lab.Command(w.ctx, scene.Checked(w.T), args...), ended: make(chan struct{})}
	p.command.Env = append(p.command.Env, "GORACE=atexit_sleep_ms=0")
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.w.Helper()
	p.w.must(p.command.Start())
	go func() {
		defer close(p.ended)
		_ = p.command.Wait() // The exit code says it all.
	}()
	return p
}

func (w *world) swab(args ...string) *process {
	w.Helper()
	return w.prepare(args...).start()
}

func (w *world) drain(flags ...string) *process {
	w.Helper()
	return w.swab(append([]string{"drain", w.node, "-o", "json"}, flags...)...)
}

func (w *world) drained(flags ...string) *process {
	w.Helper()
	return w.swab(append([]string{"drained", w.node, "-o", "json"}, flags...)...)
}

func (p *process) fail(format string, args ...any) {
	p.w.Helper()
	p.w.Fatalf(format+"\n%v\nstdout:\n%s\nstderr:\n%s", append(args, p.command.Args, &p.stdout, &p.stderr)...)
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// says waits until the text is on stderr.
func (p *process) says(text string) *process {
	p.w.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		running := p.running()
		if strings.Contains(p.stderr.String(), text) {
			return p
		}
		if !running || time.Now().After(deadline) {
			p.fail("swab did not say %q", text)
		}
	}
}

// patience only passes in full when a test fails.
const patience = 2 * time.Minute

func (p *process) signal(signal os.Signal) *process {
	p.w.Helper()
	if err := p.command.Process.Signal(signal); err != nil {
		p.fail("%v", err)
	}
	return p
}

func (p *process) interrupt() *process {
	p.w.Helper()
	return p.signal(os.Interrupt)
}

// exits waits for the end, and insists on the exit code.
func (p *process) exits(code int) *process {
	p.w.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.fail("swab does not end")
	}
	if got := p.command.ProcessState.ExitCode(); got != code || strings.Contains(p.stderr.String(), "DATA RACE") {
		p.fail("exit %d, want %d", got, code)
	}
	return p
}

func (p *process) findings() []finding {
	p.w.Helper()
	var document struct {
		APIVersion, Kind string
		Findings         []finding
	}
	if err := json.Unmarshal([]byte(p.stdout.String()), &document); err != nil || document.Kind != "Report" || document.APIVersion != "swab.dev/v1alpha1" {
		p.fail("swab printed no Report: %v", err)
	}
	return document.Findings
}

// reports insists on a finding, given as "VERDICT REASON" or "VERDICT REASON RESULT", whose message has all the words.
func (p *process) reports(name, want string, words ...string) *process {
	p.w.Helper()
	if !slices.ContainsFunc(p.findings(), func(f finding) bool {
		return strings.TrimPrefix(f.Name, p.w.Namespace+"/") == name && strings.TrimSpace(f.Verdict+" "+f.Reason+" "+f.Result) == want &&
			!slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(f.Message, word) })
	}) {
		p.fail("no finding on %s is %q with %q", name, want, words)
	}
	return p
}

func (p *process) prints(text string) *process {
	p.w.Helper()
	if !strings.Contains(p.stdout.String(), text) {
		p.fail("swab did not print %q", text)
	}
	return p
}

const removed = "garbage InOrder removed"
