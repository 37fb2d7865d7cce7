// Package lab runs a throwaway Kubernetes cluster on one machine, with no Docker and no image
// registry: etcd, the API server, the controller manager, the scheduler, and nodes that have a
// real kubelet, containerd or CRI-O, runc and CNI plugins.
//
// Nodes need Linux and root, and then nothing in the lab has a route out. Anyone else gets a
// control plane on the loopback interface. Labs run side by side.
//
// CONTRIBUTING.md lists the environment variables that choose its programs and its kind of node.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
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
	// Shape is that of every node. If it is empty, SWAB_LAB_SHAPE chooses, and the default is Kubeadm.
	Shape Shape
	// NoControllers leaves only etcd and the API server.
	NoControllers bool
	// ManagerFlags are added to kube-controller-manager's.
	ManagerFlags []string
	// Admission is the API server's AdmissionConfiguration, if it is to have one.
	Admission string
	// ReadyMade compiles no program if an older build can be downloaded. The nodes then have no crictl.
	ReadyMade bool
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
	network   *network.Network
	ports     ports
	dirLock   *os.File
	// auditReaders has an *auditReader for each prefix that Requests was given.
	auditReaders sync.Map

	// ctx ends when Close begins, and with it every operation and command.
	ctx    context.Context
	cancel context.CancelFunc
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
	l.cancel()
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
	if l.network != nil {
		errs = append(errs, l.network.Close())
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
	if l.ctx.Err() != nil {
		return errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	return do(ctx)
}

func (l *Lab) path(elem ...string) string { return filepath.Join(l.Dir, filepath.Join(elem...)) }

func (l *Lab) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(l.options.Log, "lab: "+format+"\n", args...)
}

// Start returns a lab that is ready for pods in the default namespace. ctx bounds the start only:
// the lab runs until Close, or until this process is interrupted or ends.
func Start(ctx context.Context, options Options) (*Lab, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	if options.Log == nil {
		options.Log = io.Discard
	}
	options.Shape = options.Shape.resolve()
	l := &Lab{options: options}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.teardown = sync.OnceValue(l.close)
	if err := closeOnInterrupt(l); err != nil {
		return nil, err
	}
	if err := l.operate(ctx, l.start); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (o Options) check() error {
	switch {
	case o.Nodes < 0 || o.Nodes > network.MaxNodes:
		return fmt.Errorf("a lab has 0 to %d nodes, not %d", network.MaxNodes, o.Nodes)
	case o.Nodes == 0:
		return nil
	case o.NoControllers:
		return errors.New("nodes need the controllers: without them a node stays tainted and no pod is admitted")
	case !initialized:
		return errors.New("nodes need a call to lab.Init at the start of main or TestMain")
	}
	return cmp.Or(o.Shape.check(), CanRunNodes())
}

func (l *Lab) start(ctx context.Context) (err error) {
	if l.programs, err = findPrograms(ctx, l.options); err != nil {
		return err
	}
	began := time.Now()
	if _, err := Clean(); err != nil {
		l.logf("could not clear what an earlier lab left: %v", err)
	}
	if l.Dir, l.dirLock, err = makeDir(); err != nil {
		return err
	}
	l.logf("starting in %s", l.Dir)
	for _, step := range []func(context.Context) error{l.makeNetwork, l.writeFiles, l.startParts} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	l.logf("ready after %.1f s", time.Since(began).Seconds())
	return nil
}

func (l *Lab) writeFiles(ctx context.Context) error {
	if err := errors.Join(l.programs.link(l.path("bin")), l.issueCredentials()); err != nil || l.options.Nodes == 0 {
		return err
	}
	return writeImage(ctx, l.path(imageFile), l.programs.paths["busybox"])
}

func (l *Lab) startParts(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	controlPlane := sync.OnceValue(func() error {
		if err := l.startEtcd(ctx); err != nil {
			return err
		}
		return l.startAPIServer(ctx)
	})
	group.Go(func() error {
		if err := controlPlane(); err != nil {
			return err
		}
		if l.options.NoControllers {
			return l.awaitDefaultNamespace(ctx)
		}
		return l.startControllers(ctx)
	})
	for i := range l.options.Nodes {
		node := l.newNode(i + 1)
		l.Nodes = append(l.Nodes, node)
		group.Go(func() error {
			if err := node.install(ctx); err != nil {
				return err
			}
			// A kubelet that starts before the API server backs off, and joins later for it.
			if err := controlPlane(); err != nil {
				return err
			}
			return node.join(ctx)
		})
	}
	return group.Wait()
}
