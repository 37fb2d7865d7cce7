//go:build linux

package drain

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/swab-gc/swab/test/fixture"
)

// process is a run of swab. Its checks can be chained.
type process struct {
	*fixture.Run
	w *env
}

// finding is declared apart from the product's types, as a user's program would.
type finding struct{ Kind, Name, Node, UID, Wave, Action, Verdict, Reason, Message, Result string }

func (w *env) prepare(args ...string) *process {
	w.Helper()
	return &process{fixture.NewRun(w.T, w.Lab.Command(w.ctx, fixture.Checked(w.T), args...)), w}
}

func (p *process) start() *process {
	p.w.Helper()
	p.Start()
	return p
}

func (w *env) swab(args ...string) *process {
	w.Helper()
	return w.prepare(args...).start()
}

func (w *env) drain(flags ...string) *process {
	w.Helper()
	return w.swab(append([]string{"drain", w.node, "-o", "json"}, flags...)...)
}

func (w *env) drained(flags ...string) *process {
	w.Helper()
	return w.swab(append([]string{"drained", w.node, "-o", "json"}, flags...)...)
}

func (p *process) says(text string) *process {
	p.w.Helper()
	p.AwaitText(text)
	return p
}

func (p *process) interrupt() *process {
	p.w.Helper()
	p.Signal(os.Interrupt)
	return p
}

func (p *process) exits(code int) *process {
	p.w.Helper()
	if got := p.Wait(); got != code {
		p.w.Fatalf("%v: exit %d, want %d", p.Command.Args[1:], got, code)
	}
	return p
}

func (p *process) findings() []finding {
	p.w.Helper()
	var document struct {
		APIVersion, Kind string
		Findings         []finding
	}
	if err := json.Unmarshal([]byte(p.Stdout.String()), &document); err != nil || document.Kind != "Report" || document.APIVersion != "swab.dev/v1alpha1" {
		p.w.Fatalf("swab printed no Report: %v", err)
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
		p.w.Fatalf("no finding on %s is %q with %q", name, want, words)
	}
	return p
}

func (p *process) prints(text string) *process {
	p.w.Helper()
	if !strings.Contains(p.Stdout.String(), text) {
		p.w.Fatalf("swab did not print %q", text)
	}
	return p
}

const removed = "garbage InOrder removed"
