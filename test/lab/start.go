package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/swab-gc/swab/test/lab/internal/network"
)

// Start returns a lab that is ready for pods in the default namespace. ctx bounds the start only:
// the lab runs until Close, or until this process is interrupted or ends.
func Start(ctx context.Context, options Options) (*Lab, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	if options.Log == nil {
		options.Log = io.Discard
	}
	l := &Lab{options: options}
	l.life, l.end = context.WithCancel(context.Background())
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
	return CanRunNodes()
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
	for _, step := range []func(context.Context) error{l.makeHub, l.furnish, l.startParts} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	l.logf("ready after %.1f s", time.Since(began).Seconds())
	return nil
}

func (l *Lab) furnish(ctx context.Context) error {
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
