package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// volumeCheck finds the volumes that are attached to a node, and that none of its pods uses any more.
type volumeCheck struct {
	*Drainer
	// fromStatus is for callers who may not list VolumeAttachments, as a kubelet may not.
	// The Node's status lists the same volumes, but drops each as its detachment begins.
	fromStatus bool
	// bound remembers the volume of each claim.
	bound map[types.NamespacedName]string
}

func (d *Drainer) newVolumeCheck(fromStatus bool) *volumeCheck {
	return &volumeCheck{d, fromStatus, map[types.NamespacedName]string{}}
}

// lingering calls the volumes unknown if it cannot tell whose they are.
func (c *volumeCheck) lingering(ctx context.Context, node *corev1.Node, attachments []*storagev1.VolumeAttachment, pods []*corev1.Pod) ([]Item, error) {
	items := c.attached(node, attachments)
	if len(items) == 0 {
		return nil, nil
	}
	used, err := c.usedBy(ctx, pods)
	items = slices.DeleteFunc(items, func(item Item) bool { return used[item.Name] })
	slices.SortFunc(items, func(a, b Item) int { return cmp.Compare(a.Name, b.Name) })
	if err == nil || len(items) == 0 {
		return items, nil
	}
	for i := range items {
		items[i].Verdict, items[i].Message, items[i].Error = report.Unknown, "is attached, perhaps for a pod that stays", err.Error()
	}
	return items, err
}

func (c *volumeCheck) attached(node *corev1.Node, attachments []*storagev1.VolumeAttachment) (items []Item) {
	add := func(name, failure string) {
		items = append(items, Item{Node: node.Name, Finding: report.Finding{
			Kind: KindVolume, Name: name, Verdict: report.Stuck, Reason: VolumeAttached, Message: "is still attached", Error: failure,
		}})
	}
	if c.fromStatus {
		for _, volume := range node.Status.VolumesAttached {
			add(string(volume.Name), "")
		}
	}
	for _, a := range attachments {
		if a.Spec.NodeName == node.Name {
			add(*cmp.Or(a.Spec.Source.PersistentVolumeName, &a.Name), cmp.Or(a.Status.DetachError, &storagev1.VolumeError{}).Message)
		}
	}
	return items
}

func (c *volumeCheck) usedBy(ctx context.Context, pods []*corev1.Pod) (used map[string]bool, failure error) {
	used = map[string]bool{}
	for _, pod := range pods {
		for _, claim := range claimsOf(pod) {
			volume, err := c.volumeOf(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: claim})
			if err != nil && !apierrors.IsNotFound(err) {
				failure = fmt.Errorf("finding the volumes of pod %s: %w", nameOf(pod), err)
			}
			used[volume] = true
		}
	}
	return used, failure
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

// volumeOf names a claim's volume as attached does.
func (c *volumeCheck) volumeOf(ctx context.Context, name types.NamespacedName) (string, error) {
	if volume, known := c.bound[name]; known {
		return volume, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	claim, err := c.client.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return "", err
	}
	volume := claim.Spec.VolumeName
	if c.fromStatus {
		pv, err := c.client.CoreV1().PersistentVolumes().Get(ctx, volume, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if csi := pv.Spec.CSI; csi != nil {
			volume = "kubernetes.io/csi/" + csi.Driver + "^" + csi.VolumeHandle
		} else if pv.Spec.HostPath == nil && pv.Spec.Local == nil && pv.Spec.NFS == nil {
			return "", fmt.Errorf("the Node's status has a name of its own for %s, which is no CSI volume", volume)
		}
	}
	c.bound[name] = volume
	return volume, nil
}
