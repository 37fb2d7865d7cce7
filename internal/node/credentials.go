package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/swab-gc/swab/internal/node/host"
)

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
	if err != nil || found.config != nil {
		return found, err
	}
	return kubeletCredentials(kubeletKubeconfig)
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
