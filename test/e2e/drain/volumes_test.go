//go:build linux

package drain

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
)

// attach stands in for a CSI driver: it makes a claim, its volume, and an attachment to the node that stays until detach.
func (w *env) attach(claim string) fixture.PodChange {
	w.Helper()
	volume, core := w.Namespace+"-"+claim, w.client.CoreV1()
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	w.ok(core.PersistentVolumes().Create(w.ctx, &corev1.PersistentVolume{ObjectMeta: named(volume), Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.example.com", VolumeHandle: volume}},
	}}, metav1.CreateOptions{}))
	w.ok(core.PersistentVolumeClaims(w.Namespace).Create(w.ctx, &corev1.PersistentVolumeClaim{ObjectMeta: named(claim), Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: volume, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}, metav1.CreateOptions{}))
	w.ok(w.client.StorageV1().VolumeAttachments().Create(w.ctx, &storagev1.VolumeAttachment{ObjectMeta: named(volume), Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "disk.example.com", NodeName: w.node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
	}}, metav1.CreateOptions{}))
	return func(pod *corev1.PodTemplateSpec) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
}

func (w *env) detach(claim string) {
	w.Helper()
	w.must(w.client.StorageV1().VolumeAttachments().Delete(w.ctx, w.Namespace+"-"+claim, metav1.DeleteOptions{}))
}

func TestVolumesDetachBeforeTheirDriverGoes(t *testing.T) {
	w := newEnv(t)
	w.pod("db", w.attach("data"))
	w.pod("stays", w.attach("kept"))
	w.Daemons("driver", w.here, fixture.Priority("-1"))
	driver := w.Running("app=driver", 1)[0].Name
	p := w.drain("--pod-selector=app!=stays", "--volume-timeout=1h").says("volume " + w.Namespace + "-data: is still attached").says(driver + ": waits for volumes")
	w.wantUntouched(driver)
	w.detach("data")
	p.exits(0).reports(driver, removed)
	w.drained("--pod-selector=app!=stays").exits(0)
}

func TestTheWaitForVolumesIsBounded(t *testing.T) {
	w := newEnv(t)
	w.pod("db", w.attach("data"))
	p := w.drain("--volume-timeout=1ms", w.cluster()).exits(3).reports("db", removed).reports(w.Namespace+"-data", "stuck VolumeAttached")
	p.follow("See which volumes").exits(0).prints(w.Namespace + "-data")
	w.drained().exits(3).reports(w.Namespace+"-data", "stuck VolumeAttached")
	w.drain("--wait-for-volumes=false").exits(0)
	w.drained("--wait-for-volumes=false").exits(0)
}

func TestVolumesAreSeenInTheNodesStatusWithoutAccessToAttachments(t *testing.T) {
	w := newEnv(t)
	w.pod("stays", w.attach("kept"))
	w.cordon(w.node, true)
	const prefix = "kubernetes.io/csi/disk.example.com^"
	list := func(handle string) {
		patch := fmt.Appendf(nil, `{"status": {"volumesAttached": [{"name": %q, "devicePath": ""}]}}`, prefix+handle)
		w.ok(w.client.CoreV1().Nodes().Patch(w.ctx, w.node, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))
	}
	user := w.as("node", allow("persistentvolumeclaims", "get"), allow("persistentvolumes", "get"))
	list("left-behind")
	w.drained(user, "--pod-selector=app!=stays").exits(3).reports(prefix+"left-behind", "stuck VolumeAttached")
	list(w.Namespace + "-kept")
	w.drained(user, "--pod-selector=app!=stays").exits(0)
	w.drained(w.as("reader"), "--pod-selector=app!=stays").exits(1).reports(prefix+w.Namespace+"-kept", "unknown VolumeAttached")
}
