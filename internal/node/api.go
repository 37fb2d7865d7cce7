package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
)

const apiSource = "API server"

type apiServer struct {
	client corev1client.CoreV1Interface
	credentials
	limit time.Duration
}

func (n *Node) connectAPI(ctx context.Context, options Options) error {
	use := func(found credentials, err error) error {
		if err == nil {
			n.api, err = newAPIServer(found, options.CallLimit)
		}
		if err != nil {
			return unseen(apiSource, err, "give a working kubeconfig with --kubeconfig")
		}
		return nil
	}
	if err := use(findCredentials(options.Kubeconfig, n.Kubelet.Kubeconfig)); err != nil || !options.KubeletFallback || n.api.origin != serviceAccount {
		return err
	}
	if _, err := n.api.node(ctx, n.Name); !apierrors.IsForbidden(err) || n.Kubelet.Kubeconfig == "" {
		return nil
	}
	n.UsedKubeletFallback = true
	return use(kubeletCredentials(n.Kubelet.Kubeconfig))
}

func newAPIServer(c credentials, limit time.Duration) (*apiServer, error) {
	c.config.ContentType = runtime.ContentTypeProtobuf
	client, err := kube.New(c.config, kube.RateLimit(5, 10))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.origin, err)
	}
	return &apiServer{client: client.CoreV1(), credentials: c, limit: limit}, nil
}

var failedCheck = regexp.MustCompile(`\[-\](\S+)`)

// ready matters because a server that is still starting answers from caches and authorizers that are not filled.
func (a *apiServer) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, a.limit)
	defer cancel()
	body, err := a.client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || refusal.Status().Code < http.StatusInternalServerError {
		return a.explain(err)
	}
	cause := fmt.Sprintf("status %d", refusal.Status().Code)
	if checks := failedCheck.FindAllString(string(body), 3); checks != nil {
		cause = strings.ReplaceAll(strings.Join(checks, ", "), "[-]", "") + " failed"
	}
	return unseen(apiSource, fmt.Errorf("%s is not ready: %s", a.config.Host, cause), "try again once 'kubectl get --raw /readyz' says ok")
}

func (a *apiServer) node(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, a.limit)
	defer cancel()
	node, err := a.client.Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, unseen("node", fmt.Errorf("%s has no node %q", a.config.Host, name),
			"check that the credentials are for this node's cluster, and set --node-name if the name is wrong")
	}
	return node, a.explain(err)
}

// pods is one consistent read: no resourceVersion, so that no cache may answer with an older state.
func (a *apiServer) pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, a.limit)
	defer cancel()
	list, err := a.client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: onNode(node)})
	if err != nil {
		return nil, a.explain(err)
	}
	// An empty reply, or one cut short by a proxy, decodes as a list with no pods.
	if list.ResourceVersion == "" || list.Continue != "" {
		return nil, unseen(apiSource, errors.New("the list of pods is incomplete"), "check any proxy between this node and the API server")
	}
	return list.Items, nil
}

func onNode(name string) string { return fields.OneTermEqualSelector("spec.nodeName", name).String() }

// PodCache makes a cache of what transform keeps of this node's pods.
func (n *Node) PodCache(transform func(*corev1.Pod) corev1.Pod) *kube.Cache[corev1.Pod] {
	pods := kube.SourceOf[*corev1.Pod](n.api.client.Pods(metav1.NamespaceAll))
	pods.FieldSelector = onNode(n.Name)
	return kube.NewCache("pods", pods, transform)
}

// RemovePod evicts a pod that has just been read, or deletes it whatever its PodDisruptionBudget says.
func (n *Node) RemovePod(ctx context.Context, pod *corev1.Pod, ignoreBudget bool) eviction.Result {
	evictor, options := kube.NewEvictor(n.api.client.RESTClient()), kube.EvictOptions{SkipLookup: true}
	if ignoreBudget {
		return evictor.Delete(ctx, pod, options)
	}
	return evictor.Evict(ctx, pod, options)
}

func (a *apiServer) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsUnauthorized(err):
		return unseen(apiSource, fmt.Errorf("%s rejected %s: %w", a.config.Host, a.origin, err), "renew the credentials, or give others with --kubeconfig")
	case apierrors.IsForbidden(err):
		return unseen(apiSource, fmt.Errorf("using %s: %w", a.origin, err),
			"grant get on nodes and list on pods, or use the kubelet's kubeconfig, which may read its own node only")
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%s gave no answer in time", a.config.Host)
	}
	return unseen(apiSource, err, "check that the API server is up and that this node can reach it")
}
