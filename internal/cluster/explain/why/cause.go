// Package why follows an object to the root causes of its still being there, and says what to do about each.
package why

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// The reasons, which docs/reasons.md describes. Those for owner references are the collector's.
const (
	ControllerDown        report.Reason = "ControllerDown"
	ControllerMissing     report.Reason = "ControllerMissing"
	FinalizerPending      report.Reason = "FinalizerPending"
	APIServiceUnavailable report.Reason = "APIServiceUnavailable"
	TypeUnreadable        report.Reason = "TypeUnreadable"
	WebhookDown           report.Reason = "WebhookDown"
	WebhookSuspected      report.Reason = "WebhookSuspected"
	DependentRecreated    report.Reason = "DependentRecreated"
	DeletionCycle         report.Reason = "DeletionCycle"
	CollectorPending      report.Reason = "CollectorPending"
	CleanupPending        report.Reason = "CleanupPending"
	ClaimInUse            report.Reason = "ClaimInUse"
	VolumeBound           report.Reason = "VolumeBound"
	KubeletSilent         report.Reason = "KubeletSilent"
	PodNotStopping        report.Reason = "PodNotStopping"
	NodeGone              report.Reason = "NodeGone"
	GracePeriod           report.Reason = "GracePeriod"
	LeftOnNode            report.Reason = "LeftOnNode"
	OwnerRecreated        report.Reason = "OwnerRecreated"
	OwnerRing             report.Reason = "OwnerRing"
	NotDeleted            report.Reason = "NotDeleted"
	Unreadable            report.Reason = "Unreadable"
	PolicySuspected       report.Reason = "PolicySuspected"
	AttachedToGoneNode    report.Reason = "AttachedToGoneNode"
	DetachFailed          report.Reason = "DetachFailed"
	StillAttached         report.Reason = "StillAttached"
	ReportStale           report.Reason = "ReportStale"
	NodePaused            report.Reason = "NodePaused"
)

// Step is something that a person can do.
type Step struct {
	Do string `json:"do"`
	// Command is empty if what to run depends on how the cluster was set up.
	Command    string `json:"command,omitempty"`
	Risk       string `json:"risk"`
	LastResort bool   `json:"lastResort,omitempty"`
	// Then says that the step comes after the one before it, and not in its place.
	Then bool `json:"then,omitempty"`
	// Change is what the command does, if swab fix can do the same.
	Change *Change `json:"-"`
}

// Hop is one statement on the way to a cause.
type Hop struct {
	Object    string `json:"object"`
	Namespace string `json:"namespace,omitempty"`
	Says      string `json:"says"`
}

// Cause is a finding of why or scan. Its kind and name are those of the thing at fault, so equal findings are one cause.
type Cause struct {
	report.Finding
	// Steps has the safest first.
	Steps []Step `json:"steps"`
	// Chain, which why sets, leads here from the object in question.
	Chain []Hop `json:"chain,omitzero"`
	// Affects, which scan sets, has the objects that it holds up. The steps are for the first.
	Affects []string `json:"affects,omitempty"`
	// Since is when the oldest deletion that it holds up began.
	Since time.Time `json:"since,omitzero"`
	// Accepted, which scan sets, is why the ignore file accepts the finding.
	Accepted string `json:"accepted,omitempty"`
	// Alike, which why sets, has the same cause as it was found for other objects, with the steps for those.
	Alike []*Cause `json:"-"`
}

// Key is the same for causes that one remedy clears.
func (c Cause) Key() string { return fmt.Sprintf("%q %q %q %q", c.Kind, c.Name, c.Reason, c.Message) }

// SameRemedy reports whether two causes end in the same command.
func (c Cause) SameRemedy(other *Cause) bool {
	if len(c.Steps) == 0 || len(other.Steps) == 0 {
		return false
	}
	command := c.Steps[len(c.Steps)-1].Command
	return command != "" && command == other.Steps[len(other.Steps)-1].Command
}

// Findings gives the causes without their steps.
func Findings(causes []*Cause) iter.Seq[report.Finding] {
	return func(yield func(report.Finding) bool) {
		for _, cause := range causes {
			if !yield(cause.Finding) {
				return
			}
		}
	}
}

// NewCause makes a cause of any kind.
func NewCause(kind, name string, verdict report.Verdict, reason report.Reason, message string, steps ...Step) *Cause {
	return &Cause{Finding: report.Finding{Kind: kind, Name: name, Verdict: verdict, Reason: reason, Message: message}, Steps: append([]Step{}, steps...)}
}

func causeAt(o *owners.Object, verdict report.Verdict, reason report.Reason, message string, steps ...Step) *Cause {
	return NewCause(view.Kind(o.Type), view.Key(o), verdict, reason, message, steps...)
}

// OnlyReads is the risk of a step that changes nothing.
const OnlyReads = "none, it only reads"

func justGone(o *owners.Object) *Cause {
	return causeAt(o, report.Keep, GracePeriod, "it has just gone")
}

func unreadable(o *owners.Object, what string) *Cause {
	return causeAt(o, report.Unknown, Unreadable, what+" could not be read, so the cause is not known")
}

// What fits on a screen. The document has it all.
const shownCauses, shownAtEachEnd = 5, 4

// Lines words the causes for a person. The lines are not yet printable.
func Lines(all []*Cause) (lines []string) {
	for i, cause := range all[:min(len(all), shownCauses)] {
		if i > 0 {
			lines = append(lines, "")
		}
		if len(all) > 1 {
			lines = append(lines, fmt.Sprintf("Cause %d of %d:", i+1, len(all)))
		}
		lines = append(lines, cause.chainLines()...)
		for j, step := range cause.Steps {
			label := "Next"
			switch {
			case step.Then:
				label = "Then"
			case step.LastResort:
				label = "Last resort"
			case j > 0:
				label = "Or"
			}
			if lines = append(lines, "", label+": "+step.Do+"."); step.Command != "" {
				lines = append(lines, "    "+step.Command)
			}
			lines = append(lines, "  Risk: "+step.Risk+".")
		}
	}
	if more := len(all) - shownCauses; more > 0 {
		lines = append(lines, "", fmt.Sprintf("-o json lists %s.", report.Count(more, "more cause")))
	}
	return lines
}

func (c *Cause) chainLines() (lines []string) {
	namespace := ""
	for _, hop := range c.Chain {
		if hop.Namespace != "" && hop.Namespace != namespace {
			hop.Object, namespace = hop.Object+" in "+hop.Namespace, hop.Namespace
		}
		lines = append(lines, hop.Object+" "+hop.Says)
	}
	if hidden := len(lines) - 2*shownAtEachEnd; hidden > 1 {
		lines = slices.Replace(lines, shownAtEachEnd, shownAtEachEnd+hidden, fmt.Sprintf("(%d more, which -o json lists)", hidden))
	}
	lines = append(lines, fmt.Sprintf("%s [%s]", c.Message, c.Reason))
	for i := 1; i < len(lines); i++ {
		lines[i] = "  → " + lines[i]
	}
	return lines
}
