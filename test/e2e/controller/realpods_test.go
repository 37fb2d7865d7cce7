//go:build linux

package controller

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The Job's first pod succeeds at once. Its second runs until the test ends the Job.
func podsOfARealJobStayUntilItEnds(c cluster) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: batchv1.JobSpec{
		Completions: new(int32(2)), CompletionMode: new(batchv1.IndexedCompletion), Template: corev1.PodTemplateSpec{Spec: podSpec()},
	}}
	pod := &job.Spec.Template.Spec
	pod.RestartPolicy, pod.Containers[0].Command = corev1.RestartPolicyNever, []string{"sh", "-c", `[ "$JOB_COMPLETION_INDEX" = 0 ] || exec sleep 3600`}
	pod.TerminationGracePeriodSeconds = new(int64(1))
	jobs := c.Client.BatchV1().Jobs(c.ns)
	_, err := jobs.Create(c.t.Context(), job, metav1.CreateOptions{})
	c.must(err)
	var names []string
	c.eventually("the Job's second pod", func() error {
		list, err := c.pods().List(c.t.Context(), metav1.ListOptions{})
		c.must(err)
		names = nil
		for _, pod := range list.Items {
			names = append(names, pod.Name)
		}
		return expect(len(names) == 2, "it has the pods %q", names)
	})
	// This one ends after the Job's first pod, so once it has gone that one is old enough too.
	c.makePod("alone", on(node1), func(p *corev1.Pod) {
		p.Spec.RestartPolicy, p.Spec.Containers[0].Command = corev1.RestartPolicyNever, []string{"true"}
	})
	p := c.podGC("--delete-succeeded-after=1ms", "--delete-failed-after=1ms")
	p.leaves(names...)

	_, err = jobs.Patch(c.t.Context(), job.Name, types.MergePatchType, []byte(`{"spec": {"activeDeadlineSeconds": 1}}`), metav1.PatchOptions{})
	c.must(err)
	p.leaves()
}

func podsOfADeadNodeAreCollected(c cluster) {
	c.makePod("terminating", on(node2))
	c.makePod("stranded", on(node2), func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} })
	c.makePod("elsewhere", on(node1))
	c.awaitRunning(3)
	c.must(c.Nodes[1].StopKubelet(c.t.Context()))
	c.deletePods("terminating")
	p := c.podGC("--pod-gc-node-quarantine=100ms").awaitReady()
	c.setTaint(node2, corev1.TaintNodeOutOfService, true)

	// The node controller would take most of a minute to notice.
	_, err := c.Client.CoreV1().Nodes().PatchStatus(c.t.Context(), node2, []byte(`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`))
	c.must(err)
	p.leaves("stranded", "elsewhere")
	c.must(c.Client.CoreV1().Nodes().Delete(c.t.Context(), node2, metav1.DeleteOptions{}))
	p.leaves("elsewhere")
}
