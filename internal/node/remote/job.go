package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
)

const (
	// startTime leaves room to pull the image.
	startTime    = 2 * time.Minute
	pollInterval = 250 * time.Millisecond
	// keptSeconds is how long a Job whose pod has ended stays, so that the cause can be read.
	keptSeconds = 10
)

// newJob puts the pod in a Job, because the cluster then removes it even if this process is killed.
func (o Options) newJob() *batchv1.Job {
	lifetime := startTime + o.Limit + stopTime
	meta := metav1.ObjectMeta{GenerateName: "swab-node-", Labels: map[string]string{"app.kubernetes.io/name": "swab", "app.kubernetes.io/component": "node-command"}}
	return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		ActiveDeadlineSeconds: new(int64(lifetime.Seconds())), TTLSecondsAfterFinished: new(int32(keptSeconds)), BackoffLimit: new(int32(0)),
		Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{
			NodeName: o.Node, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, RestartPolicy: corev1.RestartPolicyNever,
			// It must start on a node whose CNI is broken. Without a token, swab uses the kubelet's credentials.
			HostPID: true, HostNetwork: true, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Containers: []corev1.Container{{
				Name: "swab", Image: o.Image, Command: []string{program, "node", "wait", lifetime.String()},
				SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true)},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		}},
	}}
}

func (p *Pod) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTime, fmt.Errorf("it has not started within %s", startTime))
	defer cancel()
	if err := p.checkNode(ctx); err != nil {
		return err
	}
	// Otherwise only the Job's controller would learn that admission refuses the pod.
	job := p.newJob()
	pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	_, err := p.client.CoreV1().Pods(p.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		// An interrupt must not lose the name of what was created.
		creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
		defer cancel()
		job, err = p.client.BatchV1().Jobs(p.Namespace).Create(creating, job, metav1.CreateOptions{})
	}
	if err != nil {
		return unseen("pod", err, "choose a namespace with -n that allows privileged pods, and in which you may create Jobs and pods")
	}
	p.job = &job.ObjectMeta
	p.Say(fmt.Sprintf("%s, so the Job %s/%s starts a pod there", p.noAgent(), job.Namespace, job.Name))
	return p.awaitStart(ctx)
}

func (p *Pod) noAgent() string {
	if p.lookedOnlyInNamespace {
		return fmt.Sprintf("you may not list pods everywhere, and no agent of the namespace %s runs on node %s", p.Namespace, p.Node)
	}
	return "no agent runs on node " + p.Node
}

func (p *Pod) checkNode(ctx context.Context) error {
	node, err := p.client.CoreV1().Nodes().Get(ctx, p.Node, metav1.GetOptions{})
	switch {
	case object.Absent(err, p.Node):
		return unseen("node", err, "")
	case p.Image == "" && p.lookedOnlyInNamespace:
		return unseen("agent", errors.New(p.noAgent()), "name swab's namespace with -n, or add --image with swab's image")
	case p.Image == "":
		return unseen("agent", errors.New(p.noAgent()), "add --image with swab's image, to use a short-lived pod")
	case apierrors.IsForbidden(err):
		return nil
	case err != nil:
		return unseen("api", err, "")
	case cmp.Or(node.Labels[corev1.LabelOSStable], "linux") != "linux":
		return unseen("node", fmt.Errorf("node %s does not run Linux", p.Node), "")
	}
	return nil
}

func (p *Pod) awaitStart(ctx context.Context) error {
	ofJob := metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(p.job.UID)}
	state := "the Job has not created it"
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (running bool, _ error) {
		pods, err := p.client.CoreV1().Pods(p.Namespace).List(ctx, ofJob)
		if err != nil || len(pods.Items) == 0 {
			return false, err
		}
		pod := &pods.Items[0]
		p.namespace, p.name, p.container, state = pod.Namespace, pod.Name, pod.Spec.Containers[0].Name, "it is still "+string(pod.Status.Phase)
		return started(pod)
	})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w: %s", context.Cause(ctx), state)
	}
	if err != nil {
		return unseen("pod", err, "check that the node's kubelet is up, and that --image is a current image of swab that the node can pull")
	}
	return nil
}

// hopeless are the reasons for which a container waits that no quick retry clears.
var hopeless = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}

// started gives an error for a pod that will not.
func started(pod *corev1.Pod) (bool, error) {
	for _, status := range pod.Status.ContainerStatuses {
		switch state := status.State; {
		case status.Name != pod.Spec.Containers[0].Name:
		case state.Running != nil:
			return true, nil
		case state.Terminated != nil && pod.Status.Reason == "":
			return false, fmt.Errorf("its container has exited with %d: %s", state.Terminated.ExitCode, strings.TrimSpace(state.Terminated.Message))
		case state.Waiting != nil && slices.Contains(hopeless, state.Waiting.Reason):
			return false, errors.New(state.Waiting.Reason + ": " + state.Waiting.Message)
		}
	}
	if object.Finished(pod) {
		return false, errors.New(pod.Status.Reason + ": " + pod.Status.Message)
	}
	return false, nil
}

// Close removes the short-lived pod, if there is one, and waits for it to go. It does so even if ctx has ended.
func (p *Pod) Close(ctx context.Context) {
	if p.job == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	jobs, options := p.client.BatchV1().Jobs(p.job.Namespace), metav1.NewPreconditionDeleteOptions(string(p.job.UID))
	options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	err := jobs.Delete(ctx, p.job.Name, *options)
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
			_, err := jobs.Get(ctx, p.job.Name, metav1.GetOptions{})
			return false, err
		})
	}
	if !object.Absent(err, p.job.Name) {
		p.Say(fmt.Sprintf("warning: the Job %s/%s has not gone yet (%v); it has a deadline, after which the cluster removes it", p.job.Namespace, p.job.Name, err))
	}
}
