package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/subprocess"
)

// A component is one program of the control plane.
type component struct {
	mu      sync.Mutex
	process *subprocess.Process
	log     string
}

// launch starts a component in the lab's network, unless it is running.
func (l *Lab) launch(c *component, name string, flags ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil && !ended(c.process.Done()) {
		return nil
	}
	c.log = l.path(name + ".log")
	log, err := openLog(c.log)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	// Little of the caller's environment: proxy settings and ETCD_ variables would misdirect them.
	env := []string{"PATH=" + os.Getenv("PATH")}
	if name == "etcd" {
		env = append(env, "ETCD_UNSUPPORTED_ARCH="+runtime.GOARCH) // 3.4 refuses arm64 without it.
	}
	c.process, err = subprocess.Start(l.network.Enter(append([]string{l.path("bin", name)}, flags...)...), env, log)
	return err
}

func (c *component) kill() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		return nil
	}
	return c.process.Kill()
}

// pid is 0 unless the component is running.
func (c *component) pid() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil || ended(c.process.Done()) {
		return 0
	}
	return c.process.PID()
}

func (c *component) await(ctx context.Context, what string, check func(context.Context) error) error {
	c.mu.Lock()
	program := watched{log: c.log, done: c.process.Done()}
	c.mu.Unlock()
	return program.await(ctx, what, check)
}

// awaitEndpoint waits for a health endpoint of a component, at a URL on the lab's loopback address.
func (l *Lab) awaitEndpoint(ctx context.Context, c *component, scheme string, port int, path string) error {
	transport, err := rest.TransportFor(l.Config)
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s://127.0.0.1:%d%s", scheme, port, path)
	return c.await(ctx, url, answers(transport, url))
}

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
		"--advertise-address="+l.network.IP,
		"--service-cluster-ip-range="+network.ServiceCIDR,
		// The lab has no kube-proxy, so the API server has to reach a webhook's pods directly.
		"--enable-aggregator-routing",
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
	if l.options.Admission != "" {
		if err := os.WriteFile(l.path("admission.yaml"), []byte(l.options.Admission), 0o644); err != nil {
			return err
		}
		flags = append(flags, "--admission-control-config-file="+l.path("admission.yaml"))
	}
	if l.network.Isolated() {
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

// RestartManager replaces kube-controller-manager with one that has flags in place of
// Options.ManagerFlags, and waits until it is healthy. Its caches may still be filling.
func (l *Lab) RestartManager(ctx context.Context, flags ...string) error {
	if l.options.NoControllers {
		return errors.New("this lab has no controllers")
	}
	return l.operate(ctx, func(ctx context.Context) error {
		if err := l.manager.kill(); err != nil {
			return err
		}
		return l.startManager(ctx, flags)
	})
}

// ManagerPID returns the process id of kube-controller-manager, or 0 if it is not running.
func (l *Lab) ManagerPID() int { return l.manager.pid() }

func (l *Lab) startControllers(ctx context.Context) error {
	flags := append(l.controllerFlags(l.ports.scheduler), "--kube-api-qps=500", "--kube-api-burst=1000")
	if err := l.launch(&l.scheduler, "kube-scheduler", flags...); err != nil {
		return err
	}
	if err := l.startManager(ctx, l.options.ManagerFlags); err != nil {
		return err
	}
	if err := l.awaitEndpoint(ctx, &l.scheduler, "https", l.ports.scheduler, "/healthz"); err != nil {
		return err
	}
	return l.manager.await(ctx, "what pods in the default namespace need", func(ctx context.Context) error {
		core := l.Client.CoreV1()
		_, accountErr := core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		_, authorityErr := core.ConfigMaps(metav1.NamespaceDefault).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(accountErr, authorityErr)
	})
}

// startManager leaves the rate limit alone: benchmarks compare with the garbage collector's default.
func (l *Lab) startManager(ctx context.Context, extra []string) error {
	flags := slices.Concat(l.controllerFlags(l.ports.manager), []string{
		"--root-ca-file=" + l.path(authorityFile),
		"--service-account-private-key-file=" + l.path(signingKeyFile),
		// It would create the default directory, under the machine's /usr.
		"--flex-volume-plugin-dir=" + l.path("flex-volumes"),
	}, extra)
	if err := l.launch(&l.manager, "kube-controller-manager", flags...); err != nil {
		return err
	}
	return l.awaitEndpoint(ctx, &l.manager, "https", l.ports.manager, "/healthz")
}

func (l *Lab) controllerFlags(port int) []string {
	return append(l.servingFlags(port), "--kubeconfig="+l.Kubeconfig, "--leader-elect=false")
}
