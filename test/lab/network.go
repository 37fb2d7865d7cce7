package lab

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/subprocess"
)

type ports struct{ api, etcd, etcdPeer, manager, scheduler int }

func (l *Lab) makeNetwork(ctx context.Context) (err error) {
	if network.Check() == nil {
		// 443 is where pods look for the "kubernetes" Service.
		l.ports = ports{api: 443, etcd: 2379, etcdPeer: 2380, manager: 10257, scheduler: 10259}
		l.network, err = network.Isolate()
		return err
	}
	l.network = network.Loopback()
	free, err := l.network.FreePorts(ctx, 5)
	if err != nil {
		return err
	}
	l.ports = ports{api: free[0], etcd: free[1], etcdPeer: free[2], manager: free[3], scheduler: free[4]}
	return nil
}

// Command returns a command that runs on this machine, but where the API server is reachable.
// KUBECONFIG is the administrator's, and the lab's programs come first on PATH. Close kills it.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	if _, ours := l.programs.paths[name]; ours {
		name = l.path("bin", name)
	}
	argv := l.network.Enter(append([]string{name}, args...)...)
	cmd := exec.CommandContext(l.bound(ctx), argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+l.Kubeconfig,
		// Labs share an address, so they must not share kubectl's discovery cache.
		"KUBECACHEDIR="+l.path("kube-cache"),
		"PATH="+l.path("bin")+string(filepath.ListSeparator)+os.Getenv("PATH"),
		"NO_PROXY=*", "no_proxy=*")
	subprocess.KillWithParent(cmd)
	return cmd
}

// Listen opens a TCP port that nodes, Command and Config.Dial can reach.
func (l *Lab) Listen() (net.Listener, error) { return l.network.Listen(l.ctx) }

// bound returns a context that also ends with the lab.
func (l *Lab) bound(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.ctx, cancel)
	context.AfterFunc(ctx, func() { stop() })
	if l.ctx.Err() != nil {
		cancel()
	}
	return ctx
}
