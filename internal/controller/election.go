package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"github.com/swab-gc/swab/internal/kube"
)

// Election names the Lease that replicas compete for.
type Election struct {
	Namespace, Name string
	// Duration is how long the others wait for a leader that has gone silent.
	Duration time.Duration
}

type election struct {
	*lease
	duration time.Duration
	log      *slog.Logger
}

func newElection(config *rest.Config, options Election, log *slog.Logger) (*election, error) {
	config = rest.CopyConfig(config)
	// One hung request must leave time for another before the lease is lost.
	config.Timeout = options.Duration / 3
	client, err := kube.New(config, nil)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	lock := &resourcelock.LeaseLock{Client: client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}}
	lock.LeaseMeta.Namespace, lock.LeaseMeta.Name = options.Namespace, options.Name
	return &election{lease: &lease{Interface: lock}, duration: options.Duration, log: log}, nil
}

// run calls lead each time that this replica gets the lease, until ctx ends. After losing the lease it tries again,
// so an outage of the API server needs no restart.
func (e *election) run(ctx context.Context, lead func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := e.leadOnce(ctx, lead); err != nil {
			return err
		}
	}
	// Only now that the work has stopped. client-go's own release would come before that.
	if err := e.release(context.WithoutCancel(ctx)); err != nil {
		e.log.Warn("could not give up the lease; the next leader waits for it to expire", "error", err)
	}
	return nil
}

func (e *election) leadOnce(ctx context.Context, lead func(context.Context) error) error {
	acquired := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: e.lease, LeaseDuration: e.duration, RenewDeadline: e.duration * 2 / 3, RetryPeriod: e.duration * 2 / 15,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(leading context.Context) { acquired <- leading }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	// The lease is renewed for as long as the work takes to stop.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(electing)
	}()
	defer func() {
		stopElecting()
		<-stopped
	}()

	select {
	case <-ctx.Done():
		return nil
	case leading := <-acquired:
		work, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(leading, func() {
			stop()
			e.log.Warn("lost the lease; standing by", "lease", e.Describe())
		})()
		return lead(work)
	}
}

// lease is a lock that remembers how its last calls went, which client-go only logs.
type lease struct {
	resourcelock.Interface

	mu                sync.Mutex
	holder            string
	readErr, writeErr error
	// held is whether this replica has ever written its name.
	held bool
}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder, l.readErr = "", err
	if err == nil {
		l.holder = record.HolderIdentity
	}
	return record, raw, err
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.wrote(record, l.Interface.Create(ctx, record))
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.wrote(record, l.Interface.Update(ctx, record))
}

func (l *lease) wrote(record resourcelock.LeaderElectionRecord, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writeErr = err; err == nil {
		l.holder, l.held = record.HolderIdentity, true
	}
	return err
}

// standingBy passes while another replica is seen to hold the lease.
func (l *lease) standingBy() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holder != "" && l.holder != l.Identity() {
		return nil
	}
	// Each try begins with a read, so its error is the fresher. That there is no Lease yet is none.
	cause := l.readErr
	if cause == nil || apierrors.IsNotFound(cause) {
		cause = cmp.Or(l.writeErr, errors.New("nobody leads yet"))
	}
	return fmt.Errorf("lease %s: %w", l.Describe(), cause)
}

// release lets the next replica take over at once. The elector must have stopped.
func (l *lease) release(ctx context.Context) error {
	if !l.held {
		return nil
	}
	// A renewal that was cut short may still land in between.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := l.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity, record.RenewTime = "", metav1.Now()
		return l.Update(ctx, *record)
	})
}
