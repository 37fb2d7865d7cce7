package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/pki"
)

// Files in the lab's directory. A .pem file holds a certificate and its key.
const (
	authorityFile  = "ca.crt"
	servingFile    = "serving.pem"
	adminFile      = "admin.pem"
	signingKeyFile = "service-accounts.key"
)

func (l *Lab) issueCredentials() (err error) {
	if l.authority, err = pki.NewAuthority(); err != nil {
		return err
	}
	serving, servingErr := l.authority.Server("kubernetes.default.svc", "127.0.0.1", l.network.IP, network.ServiceIP)
	admin, adminErr := l.authority.Client("admin", "system:masters")
	_, signingKey, keyErr := pki.NewKey()
	if err := errors.Join(servingErr, adminErr, keyErr); err != nil {
		return err
	}
	l.Kubeconfig = l.path("admin.conf")
	l.Config = &rest.Config{
		Host:            fmt.Sprintf("https://%s:%d", l.network.IP, l.ports.api),
		TLSClientConfig: rest.TLSClientConfig{CAData: l.authority.PEM, CertData: admin, KeyData: admin},
		Dial:            l.network.Dial,
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
		QPS:             -1,
	}
	l.Client, err = kubernetes.NewForConfig(l.Config)
	return errors.Join(err,
		os.WriteFile(l.path(authorityFile), l.authority.PEM, 0o644),
		os.WriteFile(l.path(servingFile), serving, 0o600),
		os.WriteFile(l.path(adminFile), admin, 0o600),
		os.WriteFile(l.path(signingKeyFile), signingKey, 0o600),
		l.writeKubeconfig(l.Kubeconfig, "admin", embedded(admin)))
}

// KubeconfigFor writes a kubeconfig for a user with no grants yet. It works in Command and on nodes.
func (l *Lab) KubeconfigFor(ctx context.Context, user string) (string, error) {
	var path string
	err := l.operate(ctx, func(context.Context) error {
		pair, err := l.authority.Client(user)
		if err != nil {
			return err
		}
		// A new file each time, since a command may be reading the last one.
		file, err := os.CreateTemp(l.Dir, "user-*.conf")
		if err != nil {
			return err
		}
		path = file.Name()
		return errors.Join(file.Close(), l.writeKubeconfig(path, user, embedded(pair)))
	})
	return path, err
}

func embedded(pair []byte) *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{ClientCertificateData: pair, ClientKeyData: pair}
}

func (l *Lab) writeKubeconfig(path, user string, auth *clientcmdapi.AuthInfo) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: l.Config.Host, CertificateAuthorityData: l.authority.PEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: auth},
		Contexts:       map[string]*clientcmdapi.Context{user + "@lab": {Cluster: "lab", AuthInfo: user}},
		CurrentContext: user + "@lab",
	}, path)
}
