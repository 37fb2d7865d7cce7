//go:build linux && soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/kube/backoff"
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

// surging has the counts of the Deployments whose budgets require every replica, so that only a surge moves them.
var surging = map[string]int32{"single": 1, "pair": 2}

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

func (s *soak) startLongRunning() {
	w := fixture.Workloads{T: s.t, Lab: s.Lab, Namespace: metav1.NamespaceDefault}
	w.Replicas(guarded, guardedReplicas, steady, fixture.Priority("10"))
	w.Replicas(expendable, 2, steady, withScratch)
	w.Replicas("crashing", 1, runs("sleep 2; exit 1"))
	w.Daemons("host-network", steady, onHostNetwork)
	w.Daemons(check.HostPort, steady, withHostPort)
	// In an earlier wave, a surge that is slow under the faults would keep every drain from reaching the guarded pods.
	for name, replicas := range surging {
		_, err := s.deployments().Create(s.t.Context(), deployment(name, replicas, steady, fixture.Priority("10"), fixture.Annotated("swab.dev/surge", "true")), metav1.CreateOptions{})
		s.must(err)
		w.Budget(name, fixture.MinAvailable(name, replicas), replicas)
	}
	s.startStatefulSet()
	for _, n := range s.nodes {
		n.StartStatic(n.Pod(check.Permanent, func(pod *corev1.Pod) { pod.Spec.Containers[0].Name = check.Steady }))
	}
	w.Budget(guarded, fixture.MinAvailable(guarded, guardedMinimum), guardedReplicas)
	w.Running("app=stateful", len(s.nodes))
}

func (s *soak) deployments() appsv1client.DeploymentInterface {
	return s.Client.AppsV1().Deployments(metav1.NamespaceDefault)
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

const (
	churners = 8
	// churnPrefix begins the name of all that must be gone in the end.
	churnPrefix = "churn-"
	// churnTimeout ends a workload that a fault holds up.
	churnTimeout = 15 * time.Second
	// mostStopping pauses the churn. A kubelet that has fallen behind would otherwise never catch up.
	mostStopping = 30
)

// churn starts one short workload after another.
func (s *soak) churn(ctx context.Context, churner int, r *rand.Rand) {
	apps, batch := s.deployments(), s.Client.BatchV1().Jobs(metav1.NamespaceDefault)
	for round := 0; ctx.Err() == nil; round++ {
		if s.stopping.Load() > mostStopping {
			backoff.Sleep(ctx, time.Second)
			continue
		}
		name, changes := fmt.Sprintf("%s%d-%d", churnPrefix, churner, round), []fixture.PodChange{}
		switch r.IntN(8) {
		case 0:
			name, changes = name+"-"+check.Scratch, append(changes, withScratch)
		case 1, 2:
			changes = append(changes, onHostNetwork)
		}
		policy := []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground}[r.IntN(2)]
		switch choice := r.IntN(20); {
		case choice == 0:
			s.cycleStaticPod(ctx, s.nodes[r.IntN(len(s.nodes))], fmt.Sprint("static-", churner))
		case choice == 1:
			_ = s.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(ctx, fmt.Sprint("stateful-", r.IntN(len(s.nodes))), metav1.DeleteOptions{})
		case choice < 11:
			runWorkload(ctx, apps, deployment(name, 2, append(changes, steady)...), policy, func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas == 2 })
		default:
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{
				Completions: new(int32(2)), Parallelism: new(int32(2)), Template: fixture.Template(name, append(changes, runs(fmt.Sprint("sleep ", r.IntN(2))))...),
			}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			runWorkload(ctx, batch, job, policy, func(j *batchv1.Job) bool { return j.Status.Succeeded == 2 })
		}
	}
}

func (s *soak) countStopping(ctx context.Context) {
	for backoff.Sleep(ctx, 2*time.Second) {
		if pods, err := s.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{ResourceVersion: "0"}); err == nil {
			s.stopping.Store(int64(len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }))))
		}
	}
}

type workloads[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// runWorkload makes a workload, waits for it, and deletes it whatever happens. Its pods are swab's to collect.
func runWorkload[T metav1.Object](ctx context.Context, client workloads[T], workload T, policy metav1.DeletionPropagation, done func(T) bool) {
	always := context.WithoutCancel(ctx)
	_, _ = client.Create(always, workload, metav1.CreateOptions{})
	waiting, cancel := context.WithTimeout(ctx, churnTimeout)
	defer cancel()
	for backoff.Sleep(waiting, time.Second/2) {
		if current, err := client.Get(waiting, workload.GetName(), metav1.GetOptions{}); err == nil && done(current) || apierrors.IsNotFound(err) {
			break
		}
	}
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(time.Second / 2) {
		if err := client.Delete(always, workload.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}); err == nil || apierrors.IsNotFound(err) {
			return
		}
	}
}

// cycleStaticPod ignores errors, since the node may be off. The next round on that node tidies up.
func (s *soak) cycleStaticPod(ctx context.Context, n *node, name string) {
	path := "/etc/kubernetes/manifests/" + name + ".yaml"
	if manifest, err := yaml.Marshal(n.Pod(name)); err == nil && os.WriteFile(n.Path(path), manifest, 0o644) == nil {
		backoff.Sleep(ctx, 4*time.Second)
		_ = os.Remove(n.Path(path))
	}
}
