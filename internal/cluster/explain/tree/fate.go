package tree

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Fate is what a delete does to an object.
type Fate string

// The fates.
const (
	Goes     Fate = "goes"
	Blocks   Fate = "blocks" // It is deleted, and held by something outside the cascade.
	Waits    Fate = "waits"  // It goes once what blocks has gone.
	Survives Fate = "survives"
)

// The reasons of a preview's findings.
const (
	WillBlock report.Reason = "WillBlock"
	ClaimGoes report.Reason = "ClaimGoes"
)

func (t *Tree) preview(ctx context.Context, view *survey.View, policy metav1.DeletionPropagation) {
	r := rehearse(ctx, view, t.Nodes[0].object, policy)
	for _, n := range t.Nodes {
		switch o := r.Graph.Get(n.UID); {
		case o == nil:
			n.Fate = Goes
		case o.Terminating() && len(foreignFinalizers(o)) > 0:
			n.Fate, n.Note = Blocks, "until its controller removes "+strings.Join(foreignFinalizers(o), ", ")
		default:
			n.Fate = Waits
		}
	}
	r.finish(ctx)
	for _, n := range t.Nodes {
		isClaim := n.object.Type.GroupResource() == survey.Claims
		if o := r.Graph.Get(n.UID); o != nil && !o.Terminating() {
			n.Fate, n.Note = Survives, survival(o, r.why[n.UID])
			continue
		} else if o != nil && isClaim && len(r.heldBy(o)) > 0 {
			n.Fate, n.Note = Blocks, "while it is used by "+report.Some(r.heldBy(o))
		}
		finding := report.Finding{Kind: n.Kind, Name: survey.Path(n.object), Verdict: report.Stuck, Reason: WillBlock, Message: "will block " + n.Note}
		if n.Fate == Blocks {
			t.Findings = append(t.Findings, finding)
		}
		if isClaim {
			finding.Verdict, finding.Reason, finding.Message = report.Garbage, ClaimGoes, "goes"+volumeFate(ctx, view, n.object)
			t.Findings = append(t.Findings, finding)
		}
	}
}

func survival(o *owners.Object, last owners.Verdict) string {
	switch {
	case len(o.Owners) == 0:
		return "as an orphan"
	case last.Step == owners.Hold:
		return "as " + last.Cause.Problem()
	}
	return "through " + strings.ToLower(o.Owners[0].Kind) + "/" + o.Owners[0].Name
}

func volumeFate(ctx context.Context, view *survey.View, o *owners.Object) string {
	core := view.Client.CoreV1()
	claim, err := core.PersistentVolumeClaims(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	if !view.Saw(o.Type.String(), err) || claim.Spec.VolumeName == "" {
		return ""
	}
	volume, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if !view.Saw("persistentvolumes", err) {
		return ", and its data may go with it"
	}
	return fmt.Sprintf(", and its volume %s has the reclaim policy %s", volume.Name, volume.Spec.PersistentVolumeReclaimPolicy)
}
