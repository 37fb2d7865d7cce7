package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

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
