//go:build linux && soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/soak/check"
)

const (
	churners = 8
	// churnPrefix begins the name of all that must be gone in the end.
	churnPrefix = "churn-"
	// churnPatience ends a workload that a fault holds up.
	churnPatience = 15 * time.Second
)

// churn starts one short workload after another.
func (s *soak) churn(ctx context.Context, churner int, r *rand.Rand) {
	apps, batch := s.Client.AppsV1().Deployments(metav1.NamespaceDefault), s.Client.BatchV1().Jobs(metav1.NamespaceDefault)
	for round := 0; ctx.Err() == nil; round++ {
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
			s.flickerStaticPod(ctx, s.nodes[r.IntN(len(s.nodes))], fmt.Sprint("static-", churner))
		case choice == 1:
			_ = s.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(ctx, fmt.Sprint("stateful-", r.IntN(len(s.nodes))), metav1.DeleteOptions{})
		case choice < 11:
			live(ctx, apps, deployment(name, 2, append(changes, steady)...), policy, func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas == 2 })
		default:
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{
				Completions: new(int32(2)), Parallelism: new(int32(2)), Template: fixture.Template(name, append(changes, runs(fmt.Sprint("sleep ", r.IntN(2))))...),
			}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			live(ctx, batch, job, policy, func(j *batchv1.Job) bool { return j.Status.Succeeded == 2 })
		}
	}
}

type workloads[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// live makes a workload, waits for it, and deletes it whatever happens. Its pods are swab's to collect.
func live[T metav1.Object](ctx context.Context, client workloads[T], workload T, policy metav1.DeletionPropagation, done func(T) bool) {
	always := context.WithoutCancel(ctx)
	_, _ = client.Create(always, workload, metav1.CreateOptions{})
	waiting, cancel := context.WithTimeout(ctx, churnPatience)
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

// flickerStaticPod ignores errors, since the node may be off. The next round on that node tidies up.
func (s *soak) flickerStaticPod(ctx context.Context, n *node, name string) {
	path := "/etc/kubernetes/manifests/" + name + ".yaml"
	if manifest, err := yaml.Marshal(n.Pod(name)); err == nil && os.WriteFile(n.Path(path), manifest, 0o644) == nil {
		backoff.Sleep(ctx, 4*time.Second)
		_ = os.Remove(n.Path(path))
	}
}
