package report

import (
	"iter"
	"slices"
)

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
	// Findings is a sequence, so that its producer can store very many of them compactly. It may be nil.
	Findings iter.Seq[Finding]
	// Examined lists the kinds that were looked at.
	Examined []Examined
	Unseen   []Unseen
}

// Examined counts the things of one kind that gave no finding.
type Examined struct {
	Kind    string
	Healthy int
	// Frees names what each removal gives back one of, in the plural. It may be empty.
	Frees string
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

// ExitCode ranks what is definite above what is doubtful, and is never clean for a blind run.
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
