package scene

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/swab-gc/swab/test/lab/labtest"
)

// Run is swab at work beside a test. Its methods end the test on any error.
type Run struct {
	// Command can be changed until Start.
	Command        *exec.Cmd
	Stdout, Stderr Output

	t     T
	ended chan struct{}
}

// Output is what a Run has written so far.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// NewRun takes a command that ends in swab, and that the end of t's context kills.
func NewRun(t T, command *exec.Cmd) *Run {
	r := &Run{Command: command, t: t, ended: make(chan struct{})}
	// The race detector would otherwise idle for a second at exit.
	command.Env = append(command.Environ(), "GORACE=atexit_sleep_ms=0")
	command.Stdout, command.Stderr = &r.Stdout, &r.Stderr
	return r
}

// Start returns at once. A test that fails gets the output in its log.
func (r *Run) Start() *Run {
	r.t.Helper()
	if err := r.Command.Start(); err != nil {
		r.t.Fatalf("%v", err)
	}
	go func() {
		defer close(r.ended)
		_ = r.Command.Wait() // The exit code says it all.
	}()
	if t, isTest := r.t.(testing.TB); isTest {
		t.Cleanup(func() {
			if r.Running() {
				r.Kill()
			}
			if r.raced() {
				t.Error("the race detector found a race")
			}
			if t.Failed() {
				t.Logf("%v\nstdout:\n%s\nstderr:\n%s", r.Command.Args, &r.Stdout, &r.Stderr)
			}
		})
	}
	return r
}

func (r *Run) raced() bool { return strings.Contains(r.Stderr.String(), "DATA RACE") }

// Running reports whether it has yet to end.
func (r *Run) Running() bool {
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

// Signal does not wait for the effect.
func (r *Run) Signal(signal os.Signal) {
	r.t.Helper()
	if err := r.Command.Process.Signal(signal); err != nil {
		r.t.Fatalf("%v: %v", r.Command.Args, err)
	}
}

// Wait gives the exit code.
func (r *Run) Wait() int {
	r.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(labtest.Patience):
		r.t.Fatalf("%v does not end", r.Command.Args)
	}
	return r.Command.ProcessState.ExitCode()
}

// Stop ends it with SIGTERM, and insists on a clean exit.
func (r *Run) Stop() {
	r.t.Helper()
	r.Signal(syscall.SIGTERM)
	if code := r.Wait(); code != 0 {
		r.t.Fatalf("exit %d after SIGTERM:\n%s", code, &r.Stderr)
	}
}

// Kill ends it as kill -9 does.
func (r *Run) Kill() {
	r.t.Helper()
	_ = r.Command.Process.Kill() // It may just have ended.
	r.Wait()
}

// AwaitText waits until the text is on stderr.
func (r *Run) AwaitText(text string) {
	r.t.Helper()
	r.awaitStderr(fmt.Sprintf("say %q", text), func() bool { return strings.Contains(r.Stderr.String(), text) })
}

// LogLine is one line of a daemon's log, in JSON.
type LogLine struct {
	Level, Msg, Kind, Name, Pod, Node, Action, Reason, Evidence, Source, Error, For, Path, Address string
}

// Log gives the lines so far that have this message.
func (r *Run) Log(message string) (lines []LogLine) {
	for text := range strings.Lines(r.Stderr.String()) {
		var line LogLine
		if json.Unmarshal([]byte(text), &line) == nil && line.Msg == message {
			lines = append(lines, line)
		}
	}
	return lines
}

// AwaitLog waits until the log has this many lines with a message.
func (r *Run) AwaitLog(message string, count int) []LogLine {
	r.t.Helper()
	r.awaitStderr(fmt.Sprintf("log %q %d times", message, count), func() bool { return len(r.Log(message)) >= count })
	return r.Log(message)
}

func (r *Run) awaitStderr(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(labtest.Patience); ; time.Sleep(25 * time.Millisecond) {
		running := r.Running()
		if holds() {
			return
		}
		if !running || time.Now().After(deadline) {
			text := r.Stderr.String()
			r.t.Fatalf("swab did not %s. It ended with:\n%s", what, text[max(0, len(text)-3000):])
		}
	}
}
