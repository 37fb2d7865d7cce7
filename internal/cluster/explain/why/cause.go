// Package why follows an object to the root causes of its still being there, and says what to do about each.
package why

import (
	"fmt"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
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
	GracePeriod           report.Reason = "GracePeriod"
	LeftOnNode            report.Reason = "LeftOnNode"
	OwnerRecreated        report.Reason = "OwnerRecreated"
	OwnerRing             report.Reason = "OwnerRing"
	NotDeleted            report.Reason = "NotDeleted"
	Unreadable            report.Reason = "Unreadable"
)

// Step is something that a person can do.
type Step struct {
	Do string `json:"do"`
	// Command is empty if what to run depends on how the cluster was set up.
	Command    string `json:"command,omitempty"`
	Risk       string `json:"risk"`
	LastResort bool   `json:"lastResort,omitempty"`
}

// Cause is the end of a chain. Its kind and name are those of the thing at fault, so equal findings are one cause.
type Cause struct {
	report.Finding
	// Steps has the safest first.
	Steps []Step `json:"steps"`
}

// Key is the same for causes that one remedy clears.
func (c Cause) Key() string { return fmt.Sprintf("%q %q %q %q", c.Kind, c.Name, c.Reason, c.Message) }

// NewCause makes a cause of any kind.
func NewCause(kind, name string, verdict report.Verdict, reason report.Reason, message string, steps ...Step) *Cause {
	return &Cause{report.Finding{Kind: kind, Name: name, Verdict: verdict, Reason: reason, Message: message}, append([]Step{}, steps...)}
}

func causeAt(o *owners.Object, verdict report.Verdict, reason report.Reason, message string, steps ...Step) *Cause {
	return NewCause(survey.Kind(o.Type), survey.Path(o), verdict, reason, message, steps...)
}

// OnlyReads is the risk of a step that changes nothing.
const OnlyReads = "none, it only reads"
