package lab

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
