package scene

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
)

// Outcome is how a run of swab ended.
type Outcome struct {
	Code           int
	Stdout, Stderr string
}

// Report is a run with -o json. It is declared apart from the product's types, as a user's program would.
type Report struct {
	Outcome
	Node     string
	Findings []Finding
	Totals   []Total
	Unseen   []struct{ Source, Error, Remedy string }
}

// Finding is one entry of a report.
type Finding struct {
	Kind, Name, Pod, Verdict, Reason, Message, Result, Error string
	Bytes                                                    int64
}

// Total is a report's sum for one kind.
type Total struct {
	Kind                      string
	Healthy, Garbage, Removed int
	RemovedBytes              int64
}

// Exec runs a command that ends in swab on the node. Any exit code is an outcome.
func (n *Node) Exec(argv ...string) Outcome {
	n.t.Helper()
	return Exec(n.t, n.Command(n.t.Context(), argv[0], argv[1:]...))
}

// Exec runs a command to its end. Any exit code is an outcome.
func Exec(t T, command *exec.Cmd) Outcome {
	t.Helper()
	r := NewRun(t, command)
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) || r.raced() {
		t.Fatalf("%v: %v: %s", command.Args, err, &r.Stderr)
	}
	return Outcome{Code: command.ProcessState.ExitCode(), Stdout: r.Stdout.String(), Stderr: r.Stderr.String()}
}

// Scan runs swab node scan.
func (n *Node) Scan(flags ...string) Report {
	n.t.Helper()
	return n.Parse(n.Exec(slices.Concat([]string{n.Binary, "node", "scan", "-o", "json"}, flags)...))
}

// Sweep runs swab node sweep.
func (n *Node) Sweep(flags ...string) Report {
	n.t.Helper()
	return n.Parse(n.Exec(slices.Concat([]string{n.Binary, "node", "sweep", "-o", "json"}, flags)...))
}

// Parse reads the output of a run with -o json.
func (n *Node) Parse(outcome Outcome) Report {
	n.t.Helper()
	report := Report{Outcome: outcome}
	if err := json.Unmarshal([]byte(outcome.Stdout), &report); err != nil {
		n.t.Fatalf("swab printed no JSON document: %v\nexit %d\nstdout: %s\nstderr: %s", err, outcome.Code, outcome.Stdout, outcome.Stderr)
	}
	return report
}

// Find gives the finding about one thing, or the zero Finding.
func (r Report) Find(kind, name string) Finding {
	for _, f := range r.Findings {
		if f.Kind == kind && f.Name == name {
			return f
		}
	}
	return Finding{}
}

// Total gives the sum for one kind, or the zero Total.
func (r Report) Total(kind string) Total {
	for _, total := range r.Totals {
		if total.Kind == kind {
			return total
		}
	}
	return Total{}
}
