//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/swab-gc/swab/internal/kube/backoff"
)

// Lock takes an exclusive flock on a file, which it creates if need be, or on a directory. Closing the result releases it.
func Lock(ctx context.Context, path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if errors.Is(err, unix.EISDIR) {
		file, err = openDir(path)
	}
	if err != nil {
		return nil, err
	}
	err = retryWhile(ctx, unix.EWOULDBLOCK, func() error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = errors.New("another process holds it")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return file, nil
}

// retryWhile repeats a call for as long as it fails with one error and the context lasts.
func retryWhile(ctx context.Context, busy error, call func() error) error {
	for delay := time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		err := call()
		if !errors.Is(err, busy) || !backoff.Sleep(ctx, delay) {
			return err
		}
	}
}
