package lab

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab/internal/network"
)

// StopEtcd kills etcd. The API server stays up, and stops being ready.
func (l *Lab) StopEtcd() error { return l.etcd.kill() }

// StartEtcd starts etcd again with its data, and waits for a running API server to be ready.
func (l *Lab) StartEtcd(ctx context.Context) error { return l.operate(ctx, l.startEtcd) }

// StopAPIServer kills the API server.
func (l *Lab) StopAPIServer() error { return l.apiServer.kill() }

// StartAPIServer starts the API server again, and waits until it is ready.
func (l *Lab) StartAPIServer(ctx context.Context) error { return l.operate(ctx, l.startAPIServer) }

func (l *Lab) startEtcd(ctx context.Context) error {
	clients, peers := loopbackURL(l.ports.etcd), loopbackURL(l.ports.etcdPeer)
	err := l.launch(&l.etcd, "etcd",
		"--data-dir="+l.path("etcd"),
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers,
		// The only member has nobody to wait for before it elects itself.
		"--heartbeat-interval=20", "--election-timeout=100")
	if err != nil {
		return err
	}
	if err := l.awaitEndpoint(ctx, &l.etcd, "http", l.ports.etcd, "/health"); err != nil || l.apiServer.pid() == 0 {
		return err
	}
	return l.awaitAPIServer(ctx)
}

func (l *Lab) startAPIServer(ctx context.Context) error {
	flags, err := l.auditFlags()
	if err != nil {
		return err
	}
	flags = append(flags, l.servingFlags(l.ports.api)...)
	flags = append(flags,
		"--etcd-servers="+loopbackURL(l.ports.etcd),
		"--advertise-address="+l.hub.IP,
		"--service-cluster-ip-range="+network.ServiceCIDR,
		"--client-ca-file="+l.path(authorityFile),
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+l.path(signingKeyFile),
		"--service-account-signing-key-file="+l.path(signingKeyFile),
		"--kubelet-preferred-address-types=InternalIP",
		"--kubelet-client-certificate="+l.path(adminFile),
		"--kubelet-client-key="+l.path(adminFile))
	if l.hub.Isolated() {
		flags = append(flags, "--bind-address=0.0.0.0")
	} else {
		flags = append(flags, "--endpoint-reconciler-type=none") // A loopback address is no valid endpoint.
	}
	if err := l.launch(&l.apiServer, "kube-apiserver", flags...); err != nil {
		return err
	}
	return l.awaitAPIServer(ctx)
}

func (l *Lab) awaitAPIServer(ctx context.Context) error {
	return l.awaitEndpoint(ctx, &l.apiServer, "https", l.ports.api, "/readyz")
}

func (l *Lab) awaitDefaultNamespace(ctx context.Context) error {
	return l.apiServer.await(ctx, "the default namespace", func(ctx context.Context) error {
		_, err := l.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (l *Lab) servingFlags(port int) []string {
	return []string{
		"--bind-address=127.0.0.1",
		fmt.Sprintf("--secure-port=%d", port),
		"--tls-cert-file=" + l.path(servingFile),
		"--tls-private-key-file=" + l.path(servingFile),
	}
}

func loopbackURL(port int) string { return fmt.Sprintf("http://127.0.0.1:%d", port) }
