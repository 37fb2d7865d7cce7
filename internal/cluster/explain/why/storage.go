package why

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const dataRisk = "the volume's data goes too if its reclaim policy is Delete"

func (t *Tracer) claim(ctx context.Context, o *owners.Object) (traces []*Trace) {
	users := t.UsersOf(ctx, o)
	if users == nil {
		return via(o, "is being deleted, and is protected while a pod uses it", ends(unreadable(o, "the pods")))
	}
	for _, pod := range users {
		if pod.Terminating() {
			traces = append(traces, t.Follow(ctx, pod)...)
			continue
		}
		risk := "the pod stops, and " + dataRisk
		if len(pod.Owners) > 0 {
			risk += "; " + pod.Owners[0].Kind + " " + pod.Owners[0].Name + " may make a new pod that needs the claim"
		}
		traces = append(traces, ends(causeAt(pod, report.Stuck, ClaimInUse, view.Name(pod)+" uses the claim, and has not been deleted",
			Step{Do: "Delete the pod", Command: t.Kubectl("delete", pod, "--wait=false"), Risk: risk}))...)
	}
	if len(traces) == 0 {
		return t.finalizer(ctx, o, ClaimProtection)
	}
	return via(o, "is being deleted, and is protected while a pod uses it", traces)
}

func (t *Tracer) volume(ctx context.Context, o *owners.Object) []*Trace {
	const says = "is being deleted, and is protected while a claim is bound to it"
	volume, _ := view.Read[corev1.PersistentVolume](ctx, t.View, view.Volumes, "", o.Name)
	var claim *owners.Object
	var err error
	if volume != nil && volume.Spec.ClaimRef != nil {
		claim, err = t.Get(ctx, t.Type(view.Claims), volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name)
	}
	switch {
	case volume == nil || !t.CheckRead(view.Claims.String(), err):
		return via(o, says, ends(unreadable(o, "its claim")))
	case claim == nil || claim.UID != volume.Spec.ClaimRef.UID:
		return t.finalizer(ctx, o, volumeProtection)
	case claim.Terminating():
		return via(o, says, t.Follow(ctx, claim))
	}
	return via(o, says, ends(causeAt(claim, report.Stuck, VolumeBound, view.NameFrom("", claim)+" is bound to it, and has not been deleted",
		Step{Do: "Delete the claim", Command: t.Kubectl("delete", claim, "--wait=false"), Risk: dataRisk})))
}
