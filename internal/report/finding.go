// Package report holds what swab found, and renders it for people and programs.
package report

import "slices"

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
}

// Remains reports whether the finding is something definite that is still there.
func (f Finding) Remains() bool {
	return f.Verdict == Stuck || f.Verdict == Garbage && f.Result != Removed && f.Result != Gone
}
