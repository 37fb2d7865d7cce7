package controller

import (
	"context"
	"log/slog"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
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
	// One hung request must leave time for another before the term is over.
	config.Timeout, config.QPS = options.Duration/3, -1
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	lock := &resourcelock.LeaseLock{Client: client, LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}}
	lock.LeaseMeta.Namespace, lock.LeaseMeta.Name = options.Namespace, options.Name
	return &election{lease: &lease{Interface: lock}, duration: options.Duration, log: log}, nil
}

// run calls lead for each term that this replica wins, until ctx ends. After losing the lease it stands again,
// so an outage of the API server needs no restart.
func (e *election) run(ctx context.Context, lead func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := e.term(ctx, lead); err != nil {
			return err
		}
	}
	// Only now that the work has stopped. client-go's own release would come before that.
	if err := e.release(context.WithoutCancel(ctx)); err != nil {
		e.log.Warn("could not give up the lease; the next leader waits for it to expire", "error", err)
	}
	return nil
}

func (e *election) term(ctx context.Context, lead func(context.Context) error) error {
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: e.lease, LeaseDuration: e.duration, RenewDeadline: e.duration * 2 / 3, RetryPeriod: e.duration * 2 / 15,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	// The lease is renewed for as long as the work takes to stop.
	campaign, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	over := make(chan struct{})
	go func() {
		defer close(over)
		elector.Run(campaign)
	}()
	defer func() {
		withdraw()
		<-over
	}()

	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		work, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(term, func() {
			stop()
			e.log.Warn("lost the lease; standing by", "lease", e.Describe())
		})()
		return lead(work)
	}
}
