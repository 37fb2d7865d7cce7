package why

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const dataRisk = "the volume's data goes too if its reclaim policy is Delete"

func (t *Tracer) claim(ctx context.Context, o *owners.Object) (trails []*Trail) {
	users := t.UsersOf(ctx, o)
	if users == nil {
		return via(o, "is being deleted, and is protected while a pod uses it", ends(unreadable(o, "the pods")))
	}
	for _, pod := range users {
		if pod.Terminating() {
			trails = append(trails, t.Trace(ctx, pod)...)
			continue
		}
		risk := "the pod stops, and " + dataRisk
		if len(pod.Owners) > 0 {
			risk += "; " + pod.Owners[0].Kind + " " + pod.Owners[0].Name + " may make a new pod that needs the claim"
		}
		trails = append(trails, ends(causeAt(pod, report.Stuck, ClaimInUse, survey.Name(pod)+" uses the claim, and has not been deleted",
			Step{Do: "Delete the pod", Command: t.Kubectl("delete", pod, "--wait=false"), Risk: risk}))...)
	}
	if len(trails) == 0 {
		return t.finalizer(ctx, o, ClaimProtection)
	}
	return via(o, "is being deleted, and is protected while a pod uses it", trails)
}

func (t *Tracer) volume(ctx context.Context, o *owners.Object) []*Trail {
	const says = "is being deleted, and is protected while a claim is bound to it"
	var claim *owners.Object
	volume, err := t.Client.CoreV1().PersistentVolumes().Get(ctx, o.Name, metav1.GetOptions{})
	if t.Saw(o.Type.String(), err) && volume.Spec.ClaimRef != nil {
		claim, err = t.Get(ctx, t.Type(survey.Claims), volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name)
		t.Saw(survey.Claims.String(), err)
	}
	switch {
	case err != nil:
		return via(o, says, ends(unreadable(o, "its claim")))
	case claim == nil || claim.UID != volume.Spec.ClaimRef.UID:
		return t.finalizer(ctx, o, volumeProtection)
	case claim.Terminating():
		return via(o, says, t.Trace(ctx, claim))
	}
	return via(o, says, ends(causeAt(claim, report.Stuck, VolumeBound, survey.NameFrom("", claim)+" is bound to it, and has not been deleted",
		Step{Do: "Delete the claim", Command: t.Kubectl("delete", claim, "--wait=false"), Risk: dataRisk})))
}
