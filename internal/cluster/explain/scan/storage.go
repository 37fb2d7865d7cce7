package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
)

// readVolumes comes before the list of nodes, so that a node which joins in between is seen.
func (s *scanner) readVolumes(ctx context.Context) (volumes []*corev1.PersistentVolume) {
	_ = view.Each(ctx, s.View, view.Volumes.WithVersion("v1"), "", "", func(volume *corev1.PersistentVolume) {
		if volume.DeletionTimestamp == nil && s.wanted(volume.UID) && (unclaimed(volume) || len(nodeLabelsOf(volume)) > 0) {
			volume.Annotations, volume.ManagedFields = nil, nil
			volumes = append(volumes, volume)
		}
	})
	return volumes
}

func unclaimed(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased || volume.Status.Phase == corev1.VolumeFailed
}

// A label is one of a node's.
type label struct{ key, value string }

// namesOneNode knows the host name, and the keys of local CSI drivers such as TopoLVM and OpenEBS. A zone is different: it may get nodes again.
func namesOneNode(key string) bool {
	return key == corev1.LabelHostname || strings.HasSuffix(key, "/node") || strings.HasSuffix(key, "/nodename")
}

// nodeLabelsOf gives the labels of which a node must have one to use the volume. It gives none unless each of them names a single node.
func nodeLabelsOf(volume *corev1.PersistentVolume) (labels []label) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		i := slices.IndexFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && namesOneNode(r.Key)
		})
		if i < 0 {
			return nil
		}
		for _, value := range term.MatchExpressions[i].Values {
			labels = append(labels, label{term.MatchExpressions[i].Key, value})
		}
	}
	return labels
}

// volumes suggests no deletion, since a volume may hold the only copy of someone's data.
func (s *scanner) volumes(volumes []*corev1.PersistentVolume) {
	for _, volume := range volumes {
		if cause := s.volumeCause(volume); cause != nil {
			cause.Bytes = volume.Spec.Capacity.Storage().Value()
			cause.Steps = []why.Step{{Do: "See what it is, and decide whether its data is still needed", Command: s.Command("kubectl", "", "describe", "persistentvolume/"+volume.Name), Risk: why.OnlyReads}}
			s.add(cause, "persistentvolume/"+volume.Name)
		}
	}
}

func (s *scanner) volumeCause(volume *corev1.PersistentVolume) *why.Cause {
	subject, claim := "this volume of "+volume.Spec.Capacity.Storage().String(), "its claim"
	if ref := volume.Spec.ClaimRef; ref != nil {
		claim += " " + ref.Namespace + "/" + ref.Name
	}
	if labels := nodeLabelsOf(volume); len(labels) > 0 && s.nodeLabels != nil && !slices.ContainsFunc(labels, func(l label) bool { return s.nodeLabels[l] }) {
		message := fmt.Sprintf("%s is on the node %s, which does not exist", subject, labels[0].value)
		if volume.Status.Phase == corev1.VolumeBound {
			message += ", so no pod that uses " + claim + " can start"
		}
		return why.NewCause("persistentvolume", volume.Name, report.Stuck, VolumeOnGoneNode, message)
	}
	if !unclaimed(volume) {
		return nil
	}
	cause := why.NewCause("persistentvolume", volume.Name, report.Keep, VolumeReleased, subject+" has outlived "+claim)
	if at := volume.Status.LastPhaseTransitionTime; at != nil {
		cause.Since = at.UTC()
	}
	switch {
	case volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
		cause.Message += ", and its reclaim policy Retain keeps it until someone deletes it"
	case s.Now.Sub(cause.Since) < s.StuckAfter:
		return nil
	default:
		cause.Verdict = report.Stuck
		cause.Message += strings.TrimSuffix(fmt.Sprintf(", and its reclaim policy %s has not been carried out: %.300s", volume.Spec.PersistentVolumeReclaimPolicy, volume.Status.Message), ": ")
	}
	return cause
}

// attachments leaves one that is only slow to objects, which knows how long that may take.
func (s *scanner) attachments(ctx context.Context) {
	all, _ := s.Attachments(ctx) // The view has noted them as unseen.
	for _, a := range all {
		lost := s.nodeNames != nil && !s.nodeNames[a.Spec.NodeName]
		if !s.wanted(a.UID) || !lost && a.Status.DetachError == nil {
			continue
		}
		if cause := s.AttachmentCause(ctx, a); cause.Reason == why.AttachedToGoneNode || cause.Reason == why.DetachFailed {
			s.add(cause, view.Kind(s.ClusterType(view.Attachments, "VolumeAttachment"))+"/"+a.Name)
		}
	}
}
