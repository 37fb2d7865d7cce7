package scan

// This file has what a user can leave out of a scan, or accept in it.

import (
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

// Reasons has every reason that a finding of a scan can have.
var Reasons = slices.Sorted(slices.Values([]report.Reason{
	FinishedPods, TaintLeft, SurgeLeft, DrainUnfinished, ReportMissing, CNIRepairWaiting, VolumeReleased, VolumeOnGoneNode, ReleasePending,
	why.ControllerDown, why.ControllerMissing, why.FinalizerPending, why.APIServiceUnavailable, why.TypeUnreadable, why.WebhookDown, why.WebhookSuspected,
	why.PolicySuspected, why.DependentRecreated, why.DeletionCycle, why.CollectorPending, why.CleanupPending, why.ClaimInUse, why.VolumeBound,
	why.AttachedToGoneNode, why.DetachFailed, why.StillAttached, why.KubeletSilent, why.PodNotStopping, why.NodeGone, why.LeftOnNode, why.ReportStale,
	why.NodePaused, why.OwnerRecreated, why.Unreadable,
	owners.OwnersGone, owners.OwnerWaiting, owners.StaleReferences, owners.Orphaned, owners.OwnerUnknown, owners.OwnerUnserved, owners.OwnerReplaced, owners.InvalidNamespace,
	plan.BudgetNeverAllows, plan.BudgetUnhealthy, plan.BudgetBroken, plan.MultipleBudgets, plan.NamespaceGone,
}))

// CheckReason refuses a misspelt reason, which would otherwise match nothing and let a gate pass.
func CheckReason(reason report.Reason) error {
	if slices.Contains(Reasons, reason) {
		return nil
	}
	var names []string
	for _, known := range Reasons {
		names = append(names, string(known))
	}
	return fmt.Errorf("a scan has no reason %.60q%s", reason, report.Suggest(string(reason), names))
}

// An Acceptance is an entry of the ignore file.
type Acceptance struct {
	Reason report.Reason
	// Kind and Name match any if they are empty. Name is a pattern for path.Match.
	Kind, Name string
	Because    string
	// Expires is zero for never.
	Expires time.Time
}

// Expired reports whether the entry has stopped accepting findings.
func (a Acceptance) Expired(now time.Time) bool { return !a.Expires.IsZero() && !now.Before(a.Expires) }

func (a Acceptance) matches(f report.Finding) bool {
	named, _ := path.Match(a.Name, f.Name) // Whoever reads the file checks the pattern.
	return a.Reason == f.Reason && (a.Kind == "" || a.Kind == f.Kind) && (a.Name == "" || named)
}

func (o Options) reports(reason report.Reason) bool {
	return (len(o.Only) == 0 || slices.Contains(o.Only, reason)) && !slices.Contains(o.Skip, reason)
}

// accept leaves a finding in the result, where it no longer counts for the exit code.
func (o Options) accept(cause *why.Cause, now time.Time) {
	if i := slices.IndexFunc(o.Accepted, func(a Acceptance) bool { return a.matches(cause.Finding) && !a.Expired(now) }); i >= 0 {
		cause.Verdict, cause.Accepted = report.Keep, o.Accepted[i].Because
	}
}
