//go:build linux

// Package agent is the node's daemon: it sweeps on a timer, repairs miswired pods, and publishes what it finds.
package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/daemon"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
)

// Options is the agent's settings.
type Options struct {
	Mode                                       Mode
	Interval, StartupDelay, Timeout, Heartbeat time.Duration

	Node      node.Options
	Sweep     sweep.Options
	Repair    cnirepair.Options
	Endpoints daemon.Endpoints
	Log       *slog.Logger
	// Warnings are logged once the process is on the node, since getting there starts it over.
	Warnings []string
}

type agent struct {
	Options
	gate      gate
	metrics   *metrics
	publisher *publisher
	// passEnded asks CNI repair for a round, in which it sees a changed mode.
	passEnded chan struct{}
	// overdue is when the next pass must have ended, as Unix nanoseconds, or zero before the node is found.
	overdue atomic.Int64
}

// jitter spreads the passes of nodes that started together.
const jitter = 0.1

// Run works until the context ends. Only a listener that cannot be opened makes it fail.
func Run(ctx context.Context, options Options) error {
	registry := daemon.NewRegistry()
	a := &agent{Options: options, metrics: newMetrics(registry, options.Sweep.Kinds), passEnded: make(chan struct{}, 1)}
	a.gate.flag, a.gate.seed = options.Mode, maphash.MakeSeed()
	a.Sweep.Gate = &a.gate
	// This comes before the listeners, because it may start the program over.
	api, err := a.findNode(ctx)

	var stop func()
	a.Endpoints.Metrics, a.Endpoints.Live, a.Endpoints.Ready = registry, a.live, a.ready
	// Probes and scrapes go to the pod's address, which need not be the node's.
	if err := host.InOrigin(func() (err error) { stop, err = daemon.Serve(ctx, a.Log, a.Endpoints); return err }); err != nil {
		return err
	}
	defer stop()
	for _, warning := range a.Warnings {
		a.Log.Warn(warning)
	}
	for ; err != nil; api, err = a.findNode(ctx) {
		a.skipped(report.Blind("node", err))
		if !backoff.Sleep(ctx, min(a.Interval, 10*time.Second)) {
			return nil
		}
	}
	a.Log.Info("started", "node", api.Name, "mode", a.Mode, "interval", a.Interval, "cniRepair", a.Repair.Mode)
	a.publisher = newPublisher(api, a.Options)
	a.work(ctx, api)
	return nil
}

func (a *agent) findNode(ctx context.Context) (*node.Node, error) {
	options := a.Node
	options.WithoutRuntime = true
	return node.Open(ctx, options)
}

// connect detects the node anew each time, so that the agent follows a restart of the kubelet or the runtime.
func (a *agent) connect(ctx context.Context) (*node.Node, error) { return node.Open(ctx, a.Node) }

func (a *agent) work(ctx context.Context, api *node.Node) {
	var repairing sync.WaitGroup
	defer repairing.Wait()
	if a.Repair.Mode != cnirepair.Off {
		log := repairLog{agent: a}
		repairer := cnirepair.Repairer{
			Options: a.Repair, Dirs: a.Sweep.Dirs.CNI, OwnPodUID: host.OwnPodUID(), Connect: a.connect, Publish: log.record,
			MayAct: func(node *corev1.Node) bool {
				mode, _ := modeOn(node, a.Mode)
				// A drain has its own order, and its taint would keep a DaemonSet's pod from coming back.
				return mode == Remove && !object.HasDrainTaint(node)
			},
		}
		repairing.Go(func() { repairer.Run(ctx, api, a.passEnded) })
	}
	for delay := a.StartupDelay; ; delay = time.Duration(float64(a.Interval) * (1 + jitter*(2*rand.Float64()-1))) {
		a.overdue.Store(time.Now().Add(delay + 2*a.Timeout + time.Minute).UnixNano())
		if !backoff.Sleep(ctx, delay) {
			return
		}
		a.pass(ctx)
		select {
		case a.passEnded <- struct{}{}:
		default:
		}
	}
}

// live does not fail for a blind agent: a restart would not bring back the API server or the runtime.
func (a *agent) live() error {
	if overdue := a.overdue.Load(); overdue != 0 && time.Now().UnixNano() > overdue {
		return fmt.Errorf("a pass should have ended by %s", time.Unix(0, overdue).Format(time.RFC3339))
	}
	return nil
}

// ready stops a rollout whose agents lack the privileges to find their nodes.
func (a *agent) ready() error {
	if a.overdue.Load() == 0 {
		return errors.New("the node has not been found yet; see the log")
	}
	return nil
}
