//go:build linux

package drain

import (
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func (w *env) job(name string, backoffLimit int32, policy ...batchv1.PodFailurePolicyRule) {
	w.Helper()
	job := &batchv1.Job{ObjectMeta: named(name), Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit, Template: fixture.Template(name, w.here)}}
	if job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever; len(policy) > 0 {
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: policy}
	}
	w.ok(w.client.BatchV1().Jobs(w.Namespace).Create(w.ctx, job, metav1.CreateOptions{}))
	w.Running("app="+name, 1)
}

func (w *env) jobStatus(name string) batchv1.JobStatus {
	w.Helper()
	job, err := w.client.BatchV1().Jobs(w.Namespace).Get(w.ctx, name, metav1.GetOptions{})
	w.must(err)
	return job.Status
}

// localVolume makes a bound claim whose volume is on the test's first node.
func (w *env) localVolume() fixture.PodChange {
	w.Helper()
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	here := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{w.node}}
	w.ok(w.client.CoreV1().PersistentVolumes().Create(w.ctx, &corev1.PersistentVolume{ObjectMeta: named(w.Namespace), Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/data"}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{here}}}}},
	}}, metav1.CreateOptions{}))
	w.ok(w.client.CoreV1().PersistentVolumeClaims(w.Namespace).Create(w.ctx, &corev1.PersistentVolumeClaim{ObjectMeta: named("data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: w.Namespace,
	}}, metav1.CreateOptions{}))
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	}
}

// replicas makes a ReplicaSet on the test's nodes, and waits until its status counts them as ready.
func (w *env) replicas(name string, count int32, changes ...fixture.PodChange) {
	w.Helper()
	w.Replicas(name, count, append(changes, w.here)...)
	w.awaitReplicas(name, count)
}

// awaitReplicas waits for a ReplicaSet's status, from which a drain learns how many ready pods to wait for.
func (w *env) awaitReplicas(name string, count int32) {
	w.Helper()
	w.eventually("the replicas of "+name, func() bool {
		set, err := w.client.AppsV1().ReplicaSets(w.Namespace).Get(w.ctx, name, metav1.GetOptions{})
		return err == nil && set.Status.ObservedGeneration == set.Generation && set.Status.ReadyReplicas == count
	})
}

func TestAPlanSaysWhatTheDrainWillCost(t *testing.T) {
	w := newEnv(t)
	// A lab may have no real nodes, and the other tests may have cordoned all of theirs, which is one more warning.
	newNamespace(t).addNode("other", corev1.ConditionTrue)
	w.job("fragile", 0)
	w.job("patient", 1)
	w.replicas("single", 1)
	w.replicas("guarded", 2)
	w.Budget("guarded", fixture.MinAvailable("guarded", 1), 2)
	w.pod("db", w.here, w.localVolume())
	w.drain("--dry-run", "--pod-selector=app=patient").exits(0).warns("TiedToNode by its node selector")
	spare := w.addNode("spare", corev1.ConditionTrue)
	w.cordon(spare, true)
	w.drain("--dry-run", "--pod-selector=app=patient").exits(0).warns("NoSchedulableNode leaves no")
	w.swab("drain", w.node, "--dry-run", "--pod-selector=app=patient", "-o", "wide").exits(0).says("leaves no").says("This was a dry run")
	// The cordon's taint could otherwise arrive after the wait for the taints to go.
	w.eventually("the spare node to get the taint of its cordon", func() bool {
		return slices.ContainsFunc(w.nodeNamed(spare).Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
	})
	w.cordon(spare, false)

	costs := []string{"JobWillFail Job " + w.Namespace + "/fragile", "NoReadyReplica ReplicaSet " + w.Namespace + "/single", "TiedToNode by its volume " + w.Namespace}
	w.eventually("the spare node to lose the taint of a new one", func() bool { return len(w.nodeNamed(spare).Spec.Taints) == 1 })
	w.drain("--dry-run").exits(0).warns(costs...)
	w.swab("drain", w.node, "--dry-run", "--strict").exits(3).prints("warning: Job " + w.Namespace + "/fragile fails for good")
	p := w.drain("--strict", w.cluster()).exits(3).ends("refused").warns(costs...)
	w.wantNode(w.node, false, false)

	p.follow("drain without --strict").says("warning: ReplicaSet " + w.Namespace + "/single loses every ready replica").exits(0).warns(costs...)
	w.eventually("the Jobs to count their failures", func() bool { return len(w.jobStatus("fragile").Conditions) > 0 && w.jobStatus("patient").Failed == 1 })
	if fragile, patient := w.jobStatus("fragile"), w.jobStatus("patient"); fragile.Conditions[0].Reason != batchv1.JobReasonBackoffLimitExceeded || len(patient.Conditions) > 0 {
		t.Errorf("only the first should have failed: %+v and %+v", fragile, patient)
	}
}

func TestABudgetNamesTheReplacementThatIsPending(t *testing.T) {
	w := newEnv(t)
	w.replicas("web", 2)
	w.Budget("web", fixture.MinAvailable("web", 1), 2)
	p := w.drain().says("is Pending: 0/").says("were unschedulable")
	w.addNode("spare", corev1.ConditionTrue)
	p.exits(0)
	w.wantEvents("DrainBlocked")
}

func TestTheNextWaveAndTheNextNodeWaitForReplacements(t *testing.T) {
	w := newEnv(t)
	w.replicas("web", 1, fixture.Priority("1"))
	w.pod("last")
	second := w.addNode("b", corev1.ConditionTrue)
	w.pod("queued", on(second))
	p := w.drain(second, "--wait-for-replacements", w.cluster()).says("has 0 of 1 pods ready; the replacement web-")
	p.interrupt().exits(3).reports("replicaset/web", "garbage AwaitsReplacement").follow("See why the replacement").exits(0).prints("Pending")
	w.wantUntouched("last", "queued")

	w.swab("undrain", w.node).exits(0)
	w.Running("app=web", 1)
	w.awaitReplicas("web", 1)
	w.remove("last")
	p = w.drain(second, "--wait-for-replacements").says("has 0 of 1 pods ready")
	w.wantUntouched("queued")
	w.addNode("spare", corev1.ConditionTrue)
	p.exits(0).reports("queued", removed)
	w.Running("app=web", 1)
}
