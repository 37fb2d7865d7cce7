package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// Attachments says which volumes are attached.
type Attachments struct {
	Items []*storagev1.VolumeAttachment
	// InNodeStatus is for callers who may not list VolumeAttachments, as a kubelet may not.
	// The Node's status lists the same volumes, but drops each as its detachment begins.
	InNodeStatus bool
	// Err says why Items may be out of date.
	Err error
}

// PVC names a PersistentVolumeClaim whose volume is wanted.
type PVC struct {
	Namespace, Name string
	// InNodeStatus asks for the volume's name in a Node's status, and not for that of the PersistentVolume.
	InNodeStatus bool
}

// pvcRead is what is known of a claim's volume.
type pvcRead struct {
	volume string
	err    error
	// at is zero until the first reply.
	at       time.Time
	inFlight bool
}

// NameInNodeStatus gives the name under which a Node's status lists a volume.
func NameInNodeStatus(pv *corev1.PersistentVolume) (string, error) {
	switch spec := pv.Spec; {
	case spec.CSI != nil:
		return "kubernetes.io/csi/" + spec.CSI.Driver + "^" + spec.CSI.VolumeHandle, nil
	case spec.HostPath == nil && spec.Local == nil && spec.NFS == nil:
		return "", fmt.Errorf("the Node's status has a name of its own for %s, which is no CSI volume", pv.Name)
	}
	return pv.Name, nil
}

// leftAttached gives the volumes that are attached to the node, and that none of the pods uses. known is false until the
// pods' claims have been read. If one cannot be, the volumes are called unknown, and err says why.
func (s *step) leftAttached(node *corev1.Node, pods []*corev1.Pod) (items []Item, known bool, err error) {
	if items = s.Attachments.on(node); len(items) == 0 {
		return nil, true, nil
	}
	known = true
	for _, pod := range pods {
		for _, name := range claimsOf(pod) {
			read := s.volumeOf(node.Name, PVC{pod.Namespace, name, s.Attachments.InNodeStatus})
			if known = known && !read.at.IsZero(); read.err != nil && !apierrors.IsNotFound(read.err) {
				err = fmt.Errorf("finding the volumes of pod %s: %w", nameOf(pod), read.err)
			}
			items = slices.DeleteFunc(items, func(item Item) bool { return item.Name == read.volume })
		}
	}
	if !known || len(items) == 0 {
		return nil, known, nil
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Compare(a.Name, b.Name) })
	for i := range items {
		if err != nil {
			items[i].Verdict, items[i].Message, items[i].Error = report.Unknown, "is attached, perhaps for a pod that stays", err.Error()
		}
	}
	return items, true, err
}

// volumeOf asks for the claim to be read, until it is known to be bound.
func (s *step) volumeOf(node string, pvc PVC) pvcRead {
	read := s.pvcs[pvc]
	if read.volume == "" && !read.inFlight && s.reached(read.at.Add(recheckDelay)) {
		read.inFlight = true
		s.pvcs[pvc] = read
		s.act(Request{Verb: ReadPVC, Node: node, PVC: pvc})
	}
	return read
}

func (a *Attachments) on(node *corev1.Node) (items []Item) {
	add := func(name, failure string) {
		items = append(items, Item{Node: node.Name, Finding: report.Finding{
			Kind: KindVolume, Name: name, Verdict: report.Stuck, Reason: VolumeAttached, Message: "is still attached", Error: failure,
		}})
	}
	if a.InNodeStatus {
		for _, volume := range node.Status.VolumesAttached {
			add(string(volume.Name), "")
		}
	}
	for _, one := range a.Items {
		if one.Spec.NodeName == node.Name {
			add(*cmp.Or(one.Spec.Source.PersistentVolumeName, &one.Name), cmp.Or(one.Status.DetachError, &storagev1.VolumeError{}).Message)
		}
	}
	return items
}

// claimsOf gives none for a finished pod, whose volumes are detached although it stays.
func claimsOf(pod *corev1.Pod) (claims []string) {
	if object.Finished(pod) {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			claims = append(claims, pod.Name+"-"+volume.Name)
		}
	}
	return claims
}
