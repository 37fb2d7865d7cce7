package portmap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/swab-gc/swab/internal/kube/backoff"
)

// Read gives portmap's rules in this network namespace. It asks the kernel itself, because a node need not have
// iptables or nft, and because those programs load modules, create tables, and print every Service's rules too.
func Read(ctx context.Context) (all []Mapping, err error) {
	err = retryIfChanged(ctx, func() error {
		var found mappings
		err := errors.Join(found.readLegacy(), found.readNFTables())
		all = found
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the host port rules: %w", err)
	}
	return all, nil
}

// retryIfChanged repeats a read of something that changed meanwhile, and so may have been read only in part.
func retryIfChanged(ctx context.Context, read func() error) error {
	const tries = 20
	delays := backoff.New(time.Millisecond, 200*time.Millisecond)
	for try := 1; ; try++ {
		err := read()
		changed := errors.Is(err, nl.ErrDumpInterrupted) || errors.Is(err, unix.EAGAIN)
		if !changed || try == tries || !backoff.Sleep(ctx, delays.Step()) {
			return err
		}
	}
}
