// Package lab runs a throwaway Kubernetes cluster on one machine, with no Docker and no image
// registry: etcd, the API server, the controller manager, the scheduler, and nodes that have a
// real kubelet, containerd, runc and CNI plugins.
//
// Nodes need Linux and root, and then nothing in the lab has a route out. Anyone else gets a
// control plane on the loopback interface. Labs run side by side.
//
// CONTRIBUTING.md lists the environment variables that choose its programs and its kind of node.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/pki"
	"github.com/swab-gc/swab/test/lab/internal/vm"
)

// Options say what a lab consists of.
type Options struct {
	Nodes int
	// NoControllers leaves only etcd and the API server.
	NoControllers bool
	// ManagerFlags are added to kube-controller-manager's.
	ManagerFlags []string
	// Audit logs the metadata of every request, for Lab.Requests.
	Audit bool
	// Share lists directories that nodes can read at the same path.
	Share []string
	// Log receives progress.
	Log io.Writer
}

// Lab is a running cluster.
type Lab struct {
	// Dir holds the lab's files and logs. Nodes see it at the same path.
	Dir string
	// Kubeconfig is the administrator's. It works in Command and on nodes.
	Kubeconfig string
	// Config is the administrator's too. It works in this process and has no rate limit.
	Config *rest.Config
	Client kubernetes.Interface
	Nodes  []*Node

	options   Options
	programs  programs
	authority *pki.Authority
	hub       *network.Hub
	ports     ports
	dirLock   *os.File

	// life ends when Close begins, and with it every operation and command.
	life context.Context
	end  context.CancelFunc
	// busy is read-locked by each operation, so that Close can wait them out.
	busy     sync.RWMutex
	teardown func() error

	etcd, apiServer, manager, scheduler component
}

var initialized bool

// Init must be the first call in main or TestMain. A lab executes the running binary again for
// some of its processes, and in those Init does not return.
func Init() {
	machine.Init()
	vm.Init()
	initialized = true
}

// Close stops everything and removes the lab's files. Later calls return the first one's result.
func (l *Lab) Close() error { return l.teardown() }

func (l *Lab) close() error {
	l.end()
	l.busy.Lock()
	defer forget(l)
	defer l.busy.Unlock()

	var errs []error
	for _, c := range []*component{&l.scheduler, &l.manager, &l.apiServer, &l.etcd} {
		errs = append(errs, c.kill())
	}
	for _, node := range l.Nodes {
		errs = append(errs, node.hardware.powerOff())
	}
	if l.hub != nil {
		errs = append(errs, l.hub.Close())
	}
	if l.dirLock != nil {
		errs = append(errs, removeDir(l.Dir), l.dirLock.Close())
	}
	return errors.Join(errs...)
}

var errClosed = errors.New("the lab is closed")

// operate runs something that starts processes or makes files, unless the lab is closed.
func (l *Lab) operate(ctx context.Context, do func(context.Context) error) error {
	l.busy.RLock()
	defer l.busy.RUnlock()
	if l.life.Err() != nil {
		return errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	return do(ctx)
}

func (l *Lab) path(elem ...string) string { return filepath.Join(l.Dir, filepath.Join(elem...)) }

func (l *Lab) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(l.options.Log, "lab: "+format+"\n", args...)
}
