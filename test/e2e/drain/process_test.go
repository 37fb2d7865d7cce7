//go:build linux

package drain

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/swab-gc/swab/test/fixture"
)

// process is a run of swab. Its checks can be chained.
type process struct {
	*fixture.Run
	w *env
}

// finding is declared apart from the product's types, as a user's program would.
type finding struct {
	Kind, Name, Node, UID, Wave, Action, Verdict, Reason, Message, Result, RuleChose, Mark string
	Rule                                                                                   int
	LeftAt                                                                                 time.Time
}

type document struct {
	APIVersion, Kind, Outcome string
	Findings                  []finding
	Warnings                  []struct{ Reason, Message string }
	NextSteps                 []struct{ Reason, Do, Command string }
}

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

func (p *process) document() (document document) {
	p.w.Helper()
	if err := json.Unmarshal([]byte(p.Stdout.String()), &document); err != nil || document.Kind != "Report" || document.APIVersion != "swab.dev/v1alpha1" {
		p.w.Fatalf("swab printed no Report: %v", err)
	}
	return document
}

func (p *process) findings() []finding {
	p.w.Helper()
	return p.document().Findings
}

func (p *process) finding(name string) finding {
	p.w.Helper()
	all := p.findings()
	i := slices.IndexFunc(all, func(f finding) bool { return strings.TrimPrefix(f.Name, p.w.Namespace+"/") == name })
	if i < 0 {
		p.w.Fatalf("no finding is on %s", name)
	}
	return all[i]
}

func (p *process) ends(outcome string) *process {
	p.w.Helper()
	if got := p.document().Outcome; got != outcome {
		p.w.Fatalf("the outcome is %q, want %q", got, outcome)
	}
	return p
}

// warns insists on exactly these warnings, each given as its reason and then some of its words.
func (p *process) warns(want ...string) *process {
	p.w.Helper()
	got := p.document().Warnings
	for _, one := range want {
		reason, words, _ := strings.Cut(one, " ")
		if !slices.ContainsFunc(got, func(w struct{ Reason, Message string }) bool {
			return w.Reason == reason && strings.Contains(w.Message, words)
		}) {
			p.w.Fatalf("no warning is %q", one)
		}
	}
	if len(got) != len(want) {
		p.w.Fatalf("the warnings are %+v, want only %q", got, want)
	}
	return p
}

// follow runs the suggested command whose explanation has these words, in a shell that knows no cluster.
func (p *process) follow(words string) *process {
	p.w.Helper()
	for _, step := range p.document().NextSteps {
		if strings.Contains(step.Do, words) {
			p.says(step.Command)
			shell := p.w.Lab.Command(p.w.ctx, "sh", "-c", `unset KUBECONFIG; swab() { exec "$0" "$@"; }; `+step.Command, fixture.Checked(p.w.T))
			return (&process{fixture.NewRun(p.w.T, shell), p.w}).start()
		}
	}
	p.w.Fatalf("no next step says %q", words)
	return nil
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
