package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/node/host"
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
	// The server's cache will do, since nothing is removed on this evidence. After a restart of the server, every agent lists at once.
	pods.FieldSelector, pods.ResourceVersion = onNode(n.Name), "0"
	return kube.NewCache("pods", pods, transform)
}

// RemovePod evicts a pod that has just been read, or deletes it whatever its PodDisruptionBudget says.
func (n *Node) RemovePod(ctx context.Context, pod *corev1.Pod, ignoreBudget bool) eviction.Result {
	// The chart's admission policy needs the label.
	evictor, options := kube.NewEvictor(n.api.client.RESTClient()), kube.EvictOptions{SkipLookup: true, Labels: map[string]string{"swab.dev/agent": "true"}}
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

const serviceAccount = "the pod's ServiceAccount"

// credentials is a way to reach the API server, and where it came from.
type credentials struct {
	config *rest.Config
	origin string
	// kubelets is set if they are the kubelet's own.
	kubelets bool
}

// findCredentials takes the first of: the given kubeconfig, KUBECONFIG, the pod's ServiceAccount, the kubelet's kubeconfig.
func findCredentials(given, kubeletKubeconfig string) (credentials, error) {
	var found credentials
	err := host.InOrigin(func() (err error) {
		if found, err = callersCredentials(given); err != nil || found.config == nil || !host.Entered() {
			return err
		}
		return makePortable(found.config)
	})
	if err != nil || found.config != nil && found.origin != serviceAccount {
		return found, err
	}
	kubelets, err := kubeletCredentials(kubeletKubeconfig)
	if found.config == nil {
		return kubelets, err
	}
	if err == nil {
		// Where this cannot be set up, the Service address is all there is.
		_ = addFailover(found.config, kubelets.config, &serviceFailed)
	}
	return found, nil
}

func kubeletCredentials(kubeconfig string) (credentials, error) {
	if kubeconfig == "" {
		return credentials{}, errors.New("the kubelet's kubeconfig was not found")
	}
	found, err := loadKubeconfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}, "the kubelet's kubeconfig "+kubeconfig)
	found.kubelets = true
	return found, err
}

func callersCredentials(given string) (credentials, error) {
	if given != "" {
		return loadKubeconfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: given}, "--kubeconfig "+given)
	}
	if list := os.Getenv(clientcmd.RecommendedConfigPathEnvVar); list != "" {
		return loadKubeconfig(&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(list)}, "KUBECONFIG="+list)
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) || errors.Is(err, fs.ErrNotExist) {
		return credentials{}, nil
	}
	return credentials{config: config, origin: serviceAccount}, err
}

// loadKubeconfig falls back on nothing: not on localhost, and not on the pod's ServiceAccount.
func loadKubeconfig(rules *clientcmd.ClientConfigLoadingRules, origin string) (credentials, error) {
	file, err := rules.Load()
	if err != nil {
		return credentials{}, fmt.Errorf("%s: %w", origin, err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it is missing, empty or has no current context")
	}
	if err != nil {
		return credentials{}, fmt.Errorf("%s: %w", origin, err)
	}
	return credentials{config: config, origin: origin}, nil
}

// makePortable makes a configuration work from the node's mount namespace, where its files are not.
func makePortable(config *rest.Config) (err error) {
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	if config.BearerTokenFile != "" {
		// A token is replaced from time to time, so it cannot be read just once.
		config.BearerTokenFile, err = host.PortablePath(config.BearerTokenFile)
	}
	return err
}

// checkCluster proves that credentials other than the kubelet's lead to the kubelet's cluster. A machine that
// has moved leaves a Node behind in its old cluster, and that Node matches it in every other way.
func (n *Node) checkCluster(ctx context.Context, node *corev1.Node) error {
	if n.api.kubelets || n.Kubelet.Kubeconfig == "" {
		return nil
	}
	kubelets, err := kubeletCredentials(n.Kubelet.Kubeconfig)
	if err == nil && shareAuthority(n.api.config, kubelets.config) {
		return nil
	}
	if err == nil {
		err = n.compareNode(ctx, kubelets, node)
	}
	if err != nil {
		return unseen("node", fmt.Errorf("%s may be for another cluster than this kubelet's: %w", n.api.origin, err),
			"use the kubelet's own credentials, or a kubeconfig that has the same certificate authority")
	}
	return nil
}

func (n *Node) compareNode(ctx context.Context, kubelets credentials, node *corev1.Node) error {
	api, err := newAPIServer(kubelets, n.api.limit)
	if err != nil {
		return err
	}
	own, err := api.node(ctx, n.Name)
	if err == nil && own.UID != node.UID {
		return errors.New("the two have different Node objects")
	}
	return err
}

func shareAuthority(a, b *rest.Config) bool {
	others := authorities(b)
	return slices.ContainsFunc(authorities(a), func(c *x509.Certificate) bool { return slices.ContainsFunc(others, c.Equal) })
}

func authorities(config *rest.Config) []*x509.Certificate {
	certificates, err := cert.ParseCertsPEM(config.CAData)
	if err != nil {
		certificates, _ = cert.CertsFromFile(config.CAFile)
	}
	return certificates
}
