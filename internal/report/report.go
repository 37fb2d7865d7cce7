// Package report holds what swab found, and renders it for people and programs.
package report

import (
	"errors"
	"iter"
	"slices"
)

// Verdict is what a judge made of one thing. Healthy things have none: they are only counted.
type Verdict string

// The verdicts.
const (
	// Garbage is safe to remove.
	Garbage Verdict = "garbage"
	// Keep looked like garbage and is fine: too young, opted out, or someone else's.
	Keep Verdict = "keep"
	// Stuck should be gone and needs a person.
	Stuck Verdict = "stuck"
	// Unknown could not be judged.
	Unknown Verdict = "unknown"
)

// Compare puts the verdict that needs a person most last.
func (v Verdict) Compare(other Verdict) int {
	order := []Verdict{Keep, Garbage, Unknown, Stuck}
	return slices.Index(order, v) - slices.Index(order, other)
}

// Result is what became of garbage. A run that only looks leaves it empty.
type Result string

// The results.
const (
	// Removed was removed by this run.
	Removed Result = "removed"
	// Gone went away between being judged and being removed.
	Gone Result = "gone"
	// Failed could not be removed; the finding's Error says why.
	Failed Result = "failed"
	// Capped was left because the run had removed as many as it may.
	Capped Result = "capped"
	// Deferred was left for a later pass to confirm.
	Deferred Result = "deferred"
	// Skipped was left because the run ended, or was paused, first.
	Skipped Result = "skipped"
	// Paused was left because the node is marked swab.dev/keep.
	Paused Result = "paused"
	// Excluded was left because --remove does not cover it.
	Excluded Result = "excluded"
)

// Reason is a stable code for why a verdict was given. Each has an entry in docs/reasons.md.
type Reason string

// Finding is the verdict on one thing.
type Finding struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Pod is the namespace and name of the pod that the thing was made for, where that is known.
	Pod     string  `json:"pod,omitempty"`
	Verdict Verdict `json:"verdict"`
	Reason  Reason  `json:"reason"`
	Message string  `json:"message"`
	// Bytes is the disk space that removing the thing gives back.
	Bytes  int64  `json:"bytes,omitempty"`
	Result Result `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
	// Owner tells apart things that have the same name one after another, such as two reservations of one address.
	Owner string `json:"-"`
}

// Remains reports whether the finding is something definite that is still there.
func (f Finding) Remains() bool {
	return f.Verdict == Stuck || f.Verdict == Garbage && f.Result != Removed && f.Result != Gone
}

// Detail is the message, followed by the error if there is one.
func (f Finding) Detail() string {
	if f.Error != "" {
		return f.Message + ": " + f.Error
	}
	return f.Message
}

// The exit codes of every command.
const (
	ExitClean   = 0
	ExitFailed  = 1
	ExitUsage   = 2
	ExitRemains = 3
)

// Report is the outcome of one run.
type Report struct {
	Node string
	// Outcome says how a drain ended.
	Outcome string
	// Detected is set by a pass that has found its node.
	Detected *Detected
	// Findings is a sequence, so that its producer can store very many of them compactly. It may be nil.
	Findings iter.Seq[Finding]
	// Examined lists the kinds that were looked at.
	Examined []Examined
	Unseen   []Unseen
}

// Examined counts the things of one kind that gave no finding.
type Examined struct {
	Kind    string `json:"kind"`
	Healthy int    `json:"healthy"`
	// Frees names what each removal gives back one of, in the plural. It may be empty.
	Frees string `json:"frees,omitempty"`
	// Excluded counts the garbage that a sweep removes only once --remove names the kind.
	Excluded int `json:"excluded,omitempty"`
}

// Total sums up one kind.
type Total struct {
	Kind    string `json:"kind"`
	Healthy int    `json:"healthy"`
	Garbage int    `json:"garbage"`
	Keep    int    `json:"keep"`
	Stuck   int    `json:"stuck"`
	Unknown int    `json:"unknown"`
	// Removed is the part of Garbage that this run removed.
	Removed      int   `json:"removed"`
	GarbageBytes int64 `json:"garbageBytes"`
	RemovedBytes int64 `json:"removedBytes"`
}

// All yields the findings in order.
func (r Report) All() iter.Seq[Finding] {
	if r.Findings == nil {
		return slices.Values([]Finding(nil))
	}
	return r.Findings
}

// ExitCode ranks what is definite above what is unknown, and is never clean if something is unseen.
func (r Report) ExitCode() int {
	code := ExitClean
	if len(r.Unseen) > 0 {
		code = ExitFailed
	}
	for f := range r.All() {
		if f.Remains() {
			return ExitRemains
		}
		if f.Verdict == Unknown {
			code = ExitFailed
		}
	}
	return code
}

// Totals sums up each examined kind.
func (r Report) Totals() []Total {
	totals := make([]Total, len(r.Examined))
	byKind := map[string]*Total{}
	for i, e := range r.Examined {
		totals[i] = Total{Kind: e.Kind, Healthy: e.Healthy}
		byKind[e.Kind] = &totals[i]
	}
	for f := range r.All() {
		if total := byKind[f.Kind]; total != nil {
			total.add(f)
		}
	}
	return totals
}

func (t *Total) add(f Finding) {
	switch f.Verdict {
	case Garbage:
		t.Garbage++
		t.GarbageBytes += f.Bytes
	case Keep:
		t.Keep++
	case Stuck:
		t.Stuck++
	case Unknown:
		t.Unknown++
	}
	if f.Result == Removed {
		t.Removed++
		t.RemovedBytes += f.Bytes
	}
}

// Unseen is a source that could not be read. Nothing that depends on it was judged.
type Unseen struct {
	Source string `json:"source"`
	Error  string `json:"error"`
	Remedy string `json:"remedy,omitempty"`
}

// UnseenError is a failure to see a source, with what a person can do about it.
type UnseenError struct {
	Source string
	Err    error
	Remedy string
}

func (e *UnseenError) Error() string { return e.Source + ": " + e.Err.Error() }

func (e *UnseenError) Unwrap() error { return e.Err }

// UnseenFrom describes err. The source is used unless err names its own.
func UnseenFrom(source string, err error) Unseen {
	if unseen, ok := errors.AsType[*UnseenError](err); ok {
		return Unseen{Source: unseen.Source, Error: unseen.Err.Error(), Remedy: unseen.Remedy}
	}
	return Unseen{Source: source, Error: err.Error()}
}

// NothingSeen is the report of a run that could see nothing.
func NothingSeen(source string, err error) Report {
	return Report{Unseen: []Unseen{UnseenFrom(source, err)}}
}
