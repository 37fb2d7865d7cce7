// Package remote runs swab on a node through the API server: in the node's agent, or else in a short-lived pod.
package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// program is where swab's image has it.
	program       = "/swab"
	agentSelector = "app.kubernetes.io/name=swab,app.kubernetes.io/component=agent"
	// stopTime is how long swab gets to report what it has done, after an interrupt or its own time limit.
	stopTime = 45 * time.Second
)

// Options say where to run swab.
type Options struct {
	Node string
	// Namespace is for the short-lived pod. The agent is looked for there only if the user may not look everywhere.
	Namespace string
	// Image is for the short-lived pod. Without one, only an agent will do.
	Image string
	// Limit is the longest that one run of swab may take.
	Limit time.Duration
	// Say receives progress.
	Say func(string)
}

// Pod is a container on the node in which swab can be run.
type Pod struct {
	Options
	config *rest.Config
	client kube.Client

	namespace, name, container string
	lookedOnlyInNamespace      bool
	// job is the short-lived pod's, and nil for an agent.
	job *metav1.ObjectMeta
}

// Open finds or starts a pod. Its errors are UnseenErrors. If there is none, Close must follow.
func Open(ctx context.Context, config *rest.Config, options Options) (*Pod, error) {
	client, err := kube.New(config, nil)
	if err != nil {
		return nil, unseen("kubeconfig", err, "")
	}
	p := &Pod{Options: options, config: config, client: client}
	found, err := p.findAgent(ctx)
	if err == nil && !found {
		err = p.start(ctx)
	}
	if err != nil {
		p.Close(ctx)
		return nil, err
	}
	return p, nil
}

func unseen(source string, err error, remedy string) error {
	return &report.UnseenError{Source: source, Err: err, Remedy: remedy}
}

func (p *Pod) findAgent(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	agents := metav1.ListOptions{LabelSelector: agentSelector, FieldSelector: fields.OneTermEqualSelector("spec.nodeName", p.Node).String()}
	pods, err := p.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, agents)
	if p.lookedOnlyInNamespace = apierrors.IsForbidden(err); p.lookedOnlyInNamespace {
		if pods, err = p.client.CoreV1().Pods(p.Namespace).List(ctx, agents); apierrors.IsForbidden(err) {
			return false, unseen("agent", err, "name swab's namespace with -n, and ask for list on pods and create on pods/exec there")
		}
	}
	if err != nil {
		return false, unseen("api", err, "")
	}
	i := slices.IndexFunc(pods.Items, isRunningAgent)
	if i < 0 {
		return false, nil
	}
	p.namespace, p.name, p.container = pods.Items[i].Namespace, pods.Items[i].Name, "agent"
	p.Say(fmt.Sprintf("using the agent %s/%s", p.namespace, p.name))
	return true, nil
}

// isRunningAgent does not go by labels alone, or anyone who may create a pod could answer for the node.
func isRunningAgent(pod corev1.Pod) bool {
	privileged := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == "agent" && c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
	})
	return privileged && pod.Spec.HostPID && pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == "agent" && s.State.Running != nil })
}

// Reply is what a run of swab printed, and its exit code.
type Reply struct {
	Stdout, Stderr bytes.Buffer
	Code           int
}

// Run runs swab. When ctx ends, it closes swab's standard input, and still waits for its report.
func (p *Pod) Run(ctx context.Context, args []string) (*Reply, error) {
	if ctx.Err() != nil {
		return nil, unseen("node", context.Cause(ctx), "")
	}
	executor, err := p.executor(args)
	if err != nil {
		return nil, unseen("kubeconfig", err, "")
	}
	stream, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), p.Limit+stopTime, errors.New("it has not answered within its --timeout"))
	defer cancel()
	stdin, hangUp := io.Pipe()
	defer hangUp.Close()
	defer context.AfterFunc(ctx, func() {
		_ = hangUp.Close()
		time.AfterFunc(stopTime, cancel)
	})()
	var reply Reply
	err = executor.StreamWithContext(stream, remotecommand.StreamOptions{Stdin: stdin, Stdout: &reply.Stdout, Stderr: &reply.Stderr})
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		reply.Code, err = exit.Code, nil
	}
	if err != nil {
		if stream.Err() != nil {
			err = context.Cause(stream)
		}
		return nil, unseen("node", fmt.Errorf("running swab in pod %s/%s: %w", p.namespace, p.name, err),
			"this needs create on pods/exec, and a kubelet that answers; a sweep that had begun may have removed some garbage")
	}
	return &reply, nil
}

// executor prefers WebSockets, as kubectl exec does.
func (p *Pod) executor(args []string) (remotecommand.Executor, error) {
	url := p.client.CoreV1().RESTClient().Post().Namespace(p.namespace).Resource("pods").Name(p.name).SubResource("exec").VersionedParams(&corev1.PodExecOptions{
		Container: p.container, Command: append([]string{program}, args...), Stdin: true, Stdout: true, Stderr: true,
	}, scheme.ParameterCodec).URL()
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(p.config, http.MethodGet, url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(p.config, http.MethodPost, url)
	if err := errors.Join(webSocketErr, spdyErr); err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
}
