package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// attacherPrefix begins the finalizer that a CSI driver puts on an attachment, and on its volume.
	attacherPrefix = "external-attacher/"
	// detachTime is how long a driver gets to detach a volume, or to say why it cannot.
	detachTime = 30 * time.Second
)

type attachments struct {
	all []*storagev1.VolumeAttachment
	err error
}

// Attachments gives all of the cluster's. After an error it may still give some.
func (t *Tracer) Attachments(ctx context.Context) ([]*storagev1.VolumeAttachment, error) {
	read := t.attachments.get("", func() (read attachments) {
		read.err = view.Each(ctx, t.View, view.Attachments.WithVersion("v1"), "", "", func(a *storagev1.VolumeAttachment) { read.all = append(read.all, a) })
		return read
	})
	return read.all, read.err
}

// attacher explains that finalizer by the attachments, so that --remove-finalizer is no way around --detach.
func (t *Tracer) attacher(ctx context.Context, o *owners.Object, finalizer string) (traces []*Trace) {
	isVolume := o.Type.GroupResource() == view.Volumes
	if !isVolume && o.Type.GroupResource() != view.Attachments {
		return t.finalizer(ctx, o, finalizer)
	}
	says := "is being deleted, and waits for its CSI driver to detach the volume"
	all, err := t.Attachments(ctx)
	if err != nil {
		return via(o, says, ends(unreadable(o, "the attachments")))
	}
	for _, a := range all {
		if volume := a.Spec.Source.PersistentVolumeName; a.UID == o.UID || isVolume && volume != nil && *volume == o.Name {
			traces = append(traces, ends(t.AttachmentCause(ctx, a))...)
		}
	}
	switch {
	case len(traces) > 0:
		return via(o, says, traces)
	case isVolume:
		return t.finalizer(ctx, o, finalizer)
	}
	return ends(justGone(o))
}

// AttachmentCause says why a volume is still attached.
func (t *Tracer) AttachmentCause(ctx context.Context, a *storagev1.VolumeAttachment) *Cause {
	o, name := owners.ObjectOf(t.ClusterType(view.Attachments, "VolumeAttachment"), &a.ObjectMeta), a.Spec.NodeName
	node, gone := view.Read[corev1.Node](ctx, t.View, view.Nodes, "", name)
	if node == nil && !gone {
		return unreadable(o, "node/"+name)
	}
	cause := causeAt(o, report.Stuck, StillAttached, t.attachedVolume(ctx, a)+" is attached to node/"+name, Step{Do: "Read the log of the CSI driver " + a.Spec.Attacher, Risk: OnlyReads})
	if gone {
		cause.Reason, cause.Message = AttachedToGoneNode, cause.Message+", which does not exist"
	}
	if failure := a.Status.DetachError; failure != nil {
		cause.Reason, cause.Message = DetachFailed, fmt.Sprintf("%s, and detaching it fails: %.300s", cause.Message, failure.Message)
	}
	var step Step
	switch i := slices.IndexFunc(a.Finalizers, func(f string) bool { return strings.HasPrefix(f, attacherPrefix) }); {
	case !o.Terminating():
		step = Step{
			Do: "If the machine is off for certain, delete the attachment, so that the driver detaches the volume", Command: t.Kubectl("delete", o, "--wait=false"),
			Risk: "if the machine still runs, it loses the disk in the middle of a write", Change: &Change{Verb: Delete, Object: o},
		}
	case i < 0:
		return cause
	case a.Status.DetachError == nil && t.Now.Sub(o.DeletedAt.Time) < detachTime:
		return causeAt(o, report.Keep, GracePeriod, "its driver has only just been asked to detach it")
	default:
		step = t.removeFinalizer(o, a.Finalizers[i])
		step.Do, step.LastResort = "If the machine is off for certain, remove the attachment without the driver", true
		step.Risk = "the disk may stay attached, and if the machine still runs, two nodes can write to it"
		leases := t.readLeases(ctx)
		if a.Status.DetachError == nil && (leases.err != nil || leases.renewedLike("external-attacher-leader-"+strings.TrimPrefix(a.Finalizers[i], attacherPrefix)) != "") {
			step.Change.Refusal = "its driver may be running, and has reported no failure"
		}
	}
	step.Change.Consent, step.Change.Refusal = Consent{Detach, a.Name}, cmp.Or(t.unlessOff(ctx, name), step.Change.Refusal)
	cause.Steps = append(cause.Steps, step)
	return cause
}

func (t *Tracer) attachedVolume(ctx context.Context, a *storagev1.VolumeAttachment) string {
	name := a.Spec.Source.PersistentVolumeName
	if name == nil {
		return "the volume"
	}
	if volume, _ := view.Read[corev1.PersistentVolume](ctx, t.View, view.Volumes, "", *name); volume != nil {
		return fmt.Sprintf("the volume %s of %s", *name, volume.Spec.Capacity.Storage())
	}
	return "the volume " + *name
}
