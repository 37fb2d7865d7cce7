package why

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const dataRisk = "the volume's data goes too if its reclaim policy is Delete"

// claim never offers to remove the finalizer while a pod uses the claim.
func (t *Tracer) claim(ctx context.Context, o *owners.Object) (traces []*Trace) {
	const says = "is being deleted, and is protected while a pod uses it"
	switch users := t.UsersOf(ctx, o); {
	case users == nil:
		return via(o, says, ends(unreadable(o, "the pods")))
	case len(users) == 0:
		return t.finalizer(ctx, o, ClaimProtection)
	default:
		for _, pod := range users {
			if pod.Terminating() {
				traces = append(traces, t.Follow(ctx, pod)...)
			} else {
				traces = append(traces, ends(causeAt(pod, report.Stuck, ClaimInUse, view.Name(pod)+" uses the claim, and has not been deleted", t.deletePod(ctx, pod)...))...)
			}
		}
	}
	return via(o, says, traces)
}

func (t *Tracer) deletePod(ctx context.Context, pod *owners.Object) []Step {
	steps := t.retainingData(ctx, Step{
		Do: "Delete the pod", Command: t.Kubectl("delete", pod, "--wait=false"), Risk: "the pod stops",
		Change: &Change{Verb: Delete, Object: pod, Consent: Consent{DeletePod, view.Key(pod)}},
	})
	if len(pod.Owners) > 0 {
		steps[len(steps)-1].Risk += "; " + pod.Owners[0].Kind + " " + pod.Owners[0].Name + " may make a new pod that needs the claim"
	}
	return steps
}

// retainingData takes a step that makes a pod go. It puts before it what protects the data of every deleted claim that waits for that pod.
func (t *Tracer) retainingData(ctx context.Context, last Step) (steps []Step) {
	pod := last.Change.Object
	claims := t.deletedClaims.get(pod.Namespace, func() []*owners.Object {
		all, _ := t.LoadType(ctx, view.Claims, pod.Namespace)
		return slices.DeleteFunc(all, func(claim *owners.Object) bool { return !claim.Terminating() })
	})
	known := t.List(ctx, t.Type(view.Claims), pod.Namespace) == nil
	for _, claim := range claims {
		users := t.UsersOf(ctx, claim)
		if known = known && users != nil; slices.ContainsFunc(users, func(user *owners.Object) bool { return user.UID == pod.UID }) {
			volume, read := t.volumeOf(ctx, claim)
			steps, known = append(steps, t.retain(volume, last.Change.Consent, len(steps) > 0)...), known && read
		}
	}
	switch last.Then = len(steps) > 0; {
	case !known:
		last.Risk, last.Change.Refusal = last.Risk+", and "+dataRisk, cmp.Or(last.Change.Refusal, "the reclaim policy of its volume could not be read")
	case last.Then:
		last.Risk += ", and without the step before, the volume's data is deleted"
	}
	for i := range steps {
		steps[i].LastResort, steps[i].Change.Refusal = last.LastResort, last.Change.Refusal
	}
	return append(steps, last)
}

// volumeOf gives nil for a claim that has none. read is false if that is not known.
func (t *Tracer) volumeOf(ctx context.Context, o *owners.Object) (volume *corev1.PersistentVolume, read bool) {
	claim, absent := view.Read[corev1.PersistentVolumeClaim](ctx, t.View, view.Claims, o.Namespace, o.Name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return nil, claim != nil || absent
	}
	volume, absent = view.Read[corev1.PersistentVolume](ctx, t.View, view.Volumes, "", claim.Spec.VolumeName)
	return volume, volume != nil || absent
}

// retain gives no step for a volume that keeps its data anyway.
func (t *Tracer) retain(volume *corev1.PersistentVolume, consent Consent, then bool) []Step {
	if volume == nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		return nil
	}
	step := t.patchStep(owners.ObjectOf(t.Type(view.Volumes), &volume.ObjectMeta), Operation{"replace", "/spec/persistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimRetain})
	step.Do = "Set the volume " + volume.Name + " to Retain, because its reclaim policy " + string(volume.Spec.PersistentVolumeReclaimPolicy) + " destroys the data with the claim"
	step.Risk, step.Then, step.Change.Consent = "the disk stays, and costs money, until you remove it", then, consent
	return []Step{step}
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
	case claim == nil || volume.Spec.ClaimRef.UID != "" && claim.UID != volume.Spec.ClaimRef.UID:
		return t.finalizer(ctx, o, volumeProtection)
	case claim.Terminating():
		return via(o, says, t.Follow(ctx, claim))
	}
	// swab fix never deletes a claim, so none of these steps has a change.
	steps := t.retain(volume, Consent{}, false)
	last := Step{Do: "Delete the claim", Command: t.Kubectl("delete", claim, "--wait=false"), Risk: "whatever needs the claim can no longer start"}
	if last.Then = len(steps) > 0; last.Then {
		steps[0].Change, last.Risk = nil, last.Risk+", and without the step before, the volume's data is deleted"
	}
	return via(o, says, ends(causeAt(claim, report.Stuck, VolumeBound, view.NameFrom("", claim)+" is bound to it, and has not been deleted", append(steps, last)...)))
}
