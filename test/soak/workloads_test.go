//go:build linux && soak

package soak

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/soak/check"
)

// The workloads that last the whole run.
const (
	guarded                         = "guarded"
	guardedReplicas, guardedMinimum = 4, 3
	// expendable pods are force-deleted while their node cannot hear of it.
	expendable = "expendable-" + check.Scratch
	volumeDir  = "/mnt/volume"
)

func steady(pod *corev1.PodTemplateSpec) {
	pod.Spec.Containers[0].Name, pod.Spec.TerminationGracePeriodSeconds = check.Steady, new(int64(2))
}

func runs(script string) fixture.PodChange {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Command, pod.Spec.TerminationGracePeriodSeconds = []string{"sh", "-c", script}, new(int64(1))
	}
}

func onHostNetwork(pod *corev1.PodTemplateSpec) { pod.Spec.HostNetwork = true }

// withScratch has an init container fill an emptyDir. The token gives the pod's directory a mount.
func withScratch(pod *corev1.PodTemplateSpec) {
	mounts := []corev1.VolumeMount{{Name: check.Scratch, MountPath: "/scratch"}}
	pod.Spec.AutomountServiceAccountToken = nil
	pod.Spec.Volumes = []corev1.Volume{{Name: check.Scratch, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	pod.Spec.Containers[0].VolumeMounts = mounts
	pod.Spec.InitContainers = []corev1.Container{{
		Name: "init", Image: lab.Image, VolumeMounts: mounts,
		Command: []string{"sh", "-c", fmt.Sprintf(`cd /scratch; [ -e data ] || { yes "$POD" | head -n %d >new; mv new data; }`, check.ContentLines)},
		Env:     []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}}}},
	}}
}

func deployment(name string, replicas int32, changes ...fixture.PodChange) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: fixture.App(name), Template: fixture.Template(name, changes...)},
	}
}

func (s *soak) startResidents() {
	w := fixture.Workloads{T: s.t, Lab: s.Lab, Namespace: metav1.NamespaceDefault}
	w.Replicas(guarded, guardedReplicas, steady, fixture.Priority("10"))
	w.Replicas(expendable, 2, steady, withScratch)
	w.Replicas("crashing", 1, runs("sleep 2; exit 1"))
	w.Daemons("host-network", steady, onHostNetwork)
	s.startStatefulSet()
	for _, n := range s.nodes {
		n.StartStatic(n.Pod(check.Permanent, func(pod *corev1.Pod) { pod.Spec.Containers[0].Name = check.Steady }))
	}
	w.Budget(guarded, fixture.MinAvailable(guarded, guardedMinimum), guardedReplicas)
	w.Running("app=stateful", len(s.nodes))
}

// startStatefulSet uses local volumes, which the kubelet mounts inside the pod's directory.
func (s *soak) startStatefulSet() {
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	for _, n := range s.nodes {
		here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.Name}}
		_, err := s.Client.CoreV1().PersistentVolumes().Create(s.t.Context(), &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name},
			Spec: corev1.PersistentVolumeSpec{
				Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: volumeDir}},
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
					NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
				}},
			},
		}, metav1.CreateOptions{})
		s.must(err)
	}
	template := fixture.Template("stateful", steady)
	template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	_, err := s.Client.AppsV1().StatefulSets(metav1.NamespaceDefault).Create(s.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "stateful"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(len(s.nodes))), Selector: fixture.App("stateful"), Template: template, PodManagementPolicy: appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data"},
				Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
			}},
		},
	}, metav1.CreateOptions{})
	s.must(err)
}
