//go:build linux

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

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
		return carryFiles(found.config)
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

// carryFiles makes a configuration work from the node's mount namespace, where its files are not.
func carryFiles(config *rest.Config) error {
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	if config.BearerTokenFile == "" {
		return nil
	}
	carried, known := carriedTokens.Load(config.BearerTokenFile)
	if !known {
		dir, name := filepath.Split(config.BearerTokenFile)
		fd, err := unix.Open(filepath.Clean(dir), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return &os.PathError{Op: "open", Path: dir, Err: err}
		}
		carried = fmt.Sprintf("/proc/self/fd/%d/%s", fd, name)
		carriedTokens.Store(config.BearerTokenFile, carried)
	}
	config.BearerTokenFile = carried.(string)
	return nil
}

// carriedTokens maps a token's path to one through its directory's descriptor. A token is replaced from
// time to time, so that stays open for as long as the process lives.
var carriedTokens sync.Map
