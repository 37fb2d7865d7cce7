//go:build linux

package cnirepair

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/report"
)

// Options is what the user chose.
type Options struct {
	Mode     Mode
	Expected Expected
	// Interval is the least time between two repairs.
	Interval time.Duration
}

// Repairer looks after one node.
type Repairer struct {
	Options
	Dirs      node.CNIDirs
	OwnPodUID string
	// Connect opens the node for one round.
	Connect func(context.Context) (*node.Node, error)
	// MayAct can forbid all changes.
	MayAct func(*corev1.Node) bool
	// Publish receives each round's outcome.
	Publish func(context.Context, Status)

	refusals map[types.UID]refusal
}

const (
	// roundGap gathers a burst of changes into one round.
	roundGap   = 500 * time.Millisecond
	roundLimit = 2 * time.Minute
	// longestPause is where polling, and retrying after errors, slow down to.
	longestPause = 10 * time.Second
)

// Run makes a round whenever one of the node's pods changes or something arrives on nudges, until the context ends.
func (r *Repairer) Run(ctx context.Context, api *node.Node, nudges <-chan struct{}) {
	pods := watchPods(ctx, api)
	due := time.NewTimer(0)
	due.Stop()
	for idleRounds := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-pods.changed:
			idleRounds = 0
		case <-nudges:
		case <-due.C:
		}
		limited, cancel := context.WithTimeout(ctx, roundLimit)
		status, err := r.round(limited, pods.list())
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			status = Status{Report: report.Blind("CNI repair", err), again: longestPause}
		}
		r.Publish(ctx, status)
		// A CNI that has not come up within minutes is not about to.
		if idleRounds++; status.Waiting != "" && idleRounds > 150 {
			status.again = longestPause
		}
		if due.Stop(); status.again > 0 {
			due.Reset(status.again)
		}
		backoff.Sleep(ctx, roundGap)
	}
}
