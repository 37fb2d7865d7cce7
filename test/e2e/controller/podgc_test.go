//go:build linux

package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab"
)

var outOfService = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}

// Here nothing but swab deletes a pod, and the tests write what kubelets would. TestOnRealNodes has real ones.
func TestOnAnAPIServer(t *testing.T) {
	c := startCluster(t, lab.Options{NoControllers: true, Audit: true})
	c.run("threshold", thresholdTakesEvictedThenOldest)
	c.run("out-of-service", outOfServiceTakesOnlyTerminatingPods)
	c.run("missing-node", missingNodeFailsItsPodsOnce)
	c.run("node-grace", nodeGracePeriodSparesPods)
	c.run("unscheduled", unscheduledPodIsMarkedFailed)
	c.run("age", ageRulesCountFromTheEnd)
	c.run("scope", scopeLimitsEveryRule)
	c.run("cap", capBoundsAPassAndRefusalsStarveNobody)
	c.run("paging", listsLongerThanAPage)
	c.run("lagging-watch", laggingWatchDeletesNothing)
	c.run("namesake", namesakeSurvives)
	c.run("failed-reads", failedReadsKeepPods)
	c.run("no-jobs", unreadableJobsKeepOnlyTheirPods)
	c.run("dry-run", dryRunWritesNothing)
	c.run("owners", ownerCollectorIsWiredUp)
	c.run("handover", standbyTakesOver)
	c.run("no-lease", forbiddenLeaseIsNotReady)
	c.run("outage", outlivesTheAPIServer)
}

// podGC starts a pod collector for the subtest's namespace. Unless the flags say otherwise it has only the documented rights.
func (c cluster) podGC(flags ...string) *process {
	c.t.Helper()
	flags = c.byDefaultAs(flags, "--enable-pod-gc", "--delete-succeeded-after")
	return c.controller(append([]string{"--enable-pod-gc", "--leader-elect=false", "--pod-gc-interval=50ms", "--pod-gc-namespaces=" + c.ns}, flags...)...)
}

// leaves checks that exactly these pods are left, and stay.
func (p *process) leaves(names ...string) {
	p.t.Helper()
	p.awaitPods(names...)
	p.awaitPasses()
	p.must(p.havePods(names...))
}

func thresholdTakesEvictedThenOldest(c cluster) {
	c.makePod("0-kept", succeeded, labelled(keepKey, "true"))
	c.makePod("0-running", running)
	c.makePod("0-pending")
	for _, name := range []string{"a", "b", "c"} {
		c.makePod(name, succeeded)
	}
	c.makePod("d", failed)
	c.makePod("e", evicted)
	p := c.podGC("--terminated-pod-gc-threshold=3")
	p.leaves("0-kept", "0-running", "0-pending", "b", "c", "d")
	c.makePod("f", succeeded)
	p.leaves("0-kept", "0-running", "0-pending", "c", "d", "f")
	p.awaitMetric(`swab_podgc_pods_total{reason="OverThreshold",result="deleted"}`, 3)
	p.awaitMetric("swab_podgc_finished_pods", 3)
	p.Stop()

	c.podGC("--terminated-pod-gc-threshold=-1").awaitReady().leaves("0-kept", "0-running", "0-pending", "c", "d", "f")
}

func outOfServiceTakesOnlyTerminatingPods(c cluster) {
	down, kept := c.makeNode("down", corev1.ConditionUnknown, outOfService), c.makeNode("kept", corev1.ConditionFalse, outOfService)
	c.keepNode(kept)
	c.makePod("goes", running, on(down))
	c.makePod("not-terminating", running, on(down))
	c.makePod("kept", running, on(down), annotated(keepKey, "true"))
	c.makePod("node-kept", running, on(kept))
	c.makePod("node-ready", running, on(c.makeNode("ready", corev1.ConditionTrue, outOfService)))
	c.makePod("node-untainted", running, on(c.makeNode("untainted", corev1.ConditionFalse)))
	c.deletePods("goes", "kept", "node-kept", "node-ready", "node-untainted")
	c.podGC().leaves("not-terminating", "kept", "node-kept", "node-ready", "node-untainted")
	path := "/api/v1/namespaces/out-of-service/pods/goes"
	if diff := cmp.Diff([]string{"patch " + path + "/status", "delete " + path}, c.writes("/namespaces/"+c.ns+"/")); diff != "" {
		c.t.Error(diff)
	}
}

func missingNodeFailsItsPodsOnce(c cluster) {
	c.makePod("goes", running, on("nowhere"))
	c.makePod("held", running, on("nowhere"), finalized)
	c.makePod("held-succeeded", succeeded, on("nowhere"), finalized)
	c.makePod("kept", running, on("nowhere"), labelled(keepKey, "true"))
	c.makePod("housed", running, on(c.makeNode("there", corev1.ConditionUnknown)))
	// A second process knows nothing of what the first one did.
	for range 2 {
		p := c.podGC("--pod-gc-node-quarantine=100ms")
		p.awaitMetric("swab_podgc_held_pods", 2)
		p.leaves("held", "held-succeeded", "kept", "housed")
		p.Stop()
	}
	if writes := c.writes("/namespaces/" + c.ns + "/"); len(writes) != 5 {
		c.t.Errorf("want two patches and three deletes, got %q", writes)
	}
	status := c.pod("held").Status
	if status.Phase != corev1.PodFailed || !slices.ContainsFunc(status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue && condition.Reason == "DeletionByPodGC"
	}) {
		c.t.Errorf("the status is %+v", status)
	}
	if phase := c.pod("held-succeeded").Status.Phase; phase != corev1.PodSucceeded {
		c.t.Errorf("a pod that had succeeded is now %s", phase)
	}
}

func nodeGracePeriodSparesPods(c cluster) {
	c.makePod("waits", running, on("nowhere"))
	c.podGC("--pod-gc-node-quarantine=1h").awaitReady().leaves("waits")
}

func unscheduledPodIsMarkedFailed(c cluster) {
	c.makePod("terminating", finalized)
	c.makePod("waiting", finalized)
	c.deletePods("terminating")
	p := c.podGC()
	p.awaitMetric(`swab_podgc_pods_total{reason="NeverScheduled",result="marked-failed"}`, 1)
	p.leaves("terminating", "waiting")
	if terminating, waiting := c.pod("terminating").Status.Phase, c.pod("waiting").Status.Phase; terminating != corev1.PodFailed || waiting != corev1.PodPending {
		c.t.Errorf("the terminating pod is %s, and the waiting one %s", terminating, waiting)
	}
	if writes := c.writes("/namespaces/" + c.ns + "/"); len(writes) != 1 {
		c.t.Errorf("want one patch, got %q", writes)
	}
}

func (c cluster) makeJob(name string) *batchv1.Job {
	c.t.Helper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: podSpec()}}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job, err := c.Client.BatchV1().Jobs(c.ns).Create(c.t.Context(), job, metav1.CreateOptions{})
	c.must(err)
	return job
}

func ownedBy(job *batchv1.Job) podChange {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	}
}

func ageRulesCountFromTheEnd(c cluster) {
	job := c.makeJob("active")
	former := job.DeepCopy()
	former.UID = "a-job-of-the-same-name"
	c.makePod("succeeded", succeeded)
	c.makePod("failed", failed)
	c.makePod("running", running)
	c.makePod("of-active-job", succeeded, ownedBy(job))
	c.makePod("of-former-job", succeeded, ownedBy(former))
	c.makePod("ends-later", succeeded, func(p *corev1.Pod) {
		ended := &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(time.Now().Add(time.Hour))}
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: ended}}}
	})
	p := c.podGC("--delete-succeeded-after=1ms", "--delete-failed-after=1h")
	p.leaves("failed", "running", "of-active-job", "ends-later")
	p.Stop()
	c.podGC("--delete-failed-after=1ms").leaves("running", "of-active-job", "ends-later")
}

func scopeLimitsEveryRule(c cluster) {
	second, outside := c, c
	second.ns, outside.ns = "scope-second", "scope-outside"
	c.makeNamespace(second.ns)
	c.makeNamespace(outside.ns)
	for _, in := range []cluster{c, second, outside} {
		in.makePod("picked", succeeded, labelled("tier", "batch"))
		in.makePod("picked-nodeless", running, on("nowhere"), labelled("tier", "batch"))
		in.makePod("other", succeeded)
		in.makePod("other-nodeless", running, on("nowhere"))
	}
	p := c.podGC("--pod-gc-namespaces="+second.ns, "--pod-gc-selector=tier=batch", "--delete-succeeded-after=1ms", "--pod-gc-node-quarantine=0")
	second.awaitPods("other", "other-nodeless")
	p.leaves("other", "other-nodeless")
	c.must(outside.havePods("picked", "picked-nodeless", "other", "other-nodeless"))
}

func listsLongerThanAPage(c cluster) {
	const count = 520
	for i := range count {
		c.makePod(fmt.Sprintf("a-%03d", i))
	}
	c.makePod("z-1", succeeded)
	c.makePod("z-2", succeeded)
	c.podGC("--terminated-pod-gc-threshold=1").AwaitText(`"pod":"paging/z-1"`)
	requests, err := c.Requests("swab")
	c.must(err)
	if !slices.ContainsFunc(requests, func(r lab.Request) bool { return strings.Contains(r.URI, "/paging/pods?continue=") }) {
		c.t.Error("the list was not read in pages")
	}
}
