// Package agent is the node's daemon: it sweeps on a timer, repairs pods that are on the wrong network, and publishes what it finds.
package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/swab-gc/swab/internal/daemon"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/version"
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
}

// DefaultHeartbeat follows a short interval, so that the report of an agent that passes often also goes stale sooner.
func DefaultHeartbeat(interval time.Duration) time.Duration {
	return max(6*min(interval, 5*time.Minute), time.Minute)
}

// passAllowance is the longest that a working agent takes from the end of one pass to the end of the next, with room
// for a restart in between.
func (o Options) passAllowance() time.Duration { return 2*o.Interval + o.Timeout + o.StartupDelay }

type agent struct {
	Options
	policy    policy
	metrics   *metrics
	publisher *publisher
	logged    loggedFindings
	// passEnded asks CNI repair for a reconcile, in which it sees a changed mode.
	passEnded backoff.Wakeup
	// overdue is when the next pass must have ended, as Unix nanoseconds, or zero before the node is found.
	overdue atomic.Int64
}

// Run works until the context ends. Only a listener that cannot be opened makes it fail.
func Run(ctx context.Context, options Options) error {
	registry := daemon.NewRegistry()
	a := &agent{Options: options, metrics: newMetrics(registry, options.Sweep.Kinds), passEnded: backoff.NewWakeup()}
	a.policy.flag, a.policy.seed = options.Mode, maphash.MakeSeed()
	a.Sweep.Policy, a.logged.identity = &a.policy, a.policy.identity
	// This comes before the listeners, because it may start the program over.
	api, err := a.findNode(ctx)

	var stop func()
	a.Endpoints.Metrics, a.Endpoints.Live, a.Endpoints.Ready = registry, a.live, a.ready
	// Probes and scrapes go to the pod's address, which need not be the node's.
	if err := host.InOrigin(func() (err error) { stop, err = daemon.Serve(ctx, a.Log, a.Endpoints); return err }); err != nil {
		return err
	}
	defer stop()
	for ; err != nil; api, err = a.findNode(ctx) {
		a.skipped(report.NothingSeen("node", err))
		if !backoff.Sleep(ctx, min(a.Interval, 10*time.Second)) {
			return nil
		}
	}
	if warning := a.Sweep.MinAgeWarning(api.Kubelet); warning != "" {
		a.Log.Warn(warning)
	}
	a.Log.Info("started", "node", api.Name, "version", version.Get().Version, "mode", a.Mode, "interval", a.Interval, "cniRepair", a.Repair.Mode)
	a.publisher = newPublisher(api.Core(), api.Object, a.Options)
	a.work(ctx, api)
	return nil
}

func (a *agent) findNode(ctx context.Context) (*node.Node, error) {
	options := a.Node
	options.WithoutRuntime = true
	return node.Open(ctx, options)
}

func (a *agent) work(ctx context.Context, api *node.Node) {
	var repairing sync.WaitGroup
	defer repairing.Wait()
	if a.Repair.Mode != cnirepair.Off {
		repairing.Go(func() { a.repair(ctx, api) })
	}
	// The interval varies by a tenth either way, which spreads the passes of nodes that started together.
	for delay := a.StartupDelay; ; delay = wait.Jitter(a.Interval-a.Interval/10, 2.0/9) {
		a.overdue.Store(time.Now().Add(delay + 2*a.Timeout + time.Minute).UnixNano())
		if !backoff.Sleep(ctx, delay) {
			return
		}
		a.pass(ctx)
		a.passEnded.Wake()
	}
}

// live does not fail for an agent that cannot see: a restart would not bring back the API server or the runtime.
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

func (a *agent) pass(ctx context.Context) {
	// Minutes of idleness follow.
	defer debug.FreeOSMemory()
	started := time.Now()
	a.policy.node.Store(nil)
	r := a.sweep(ctx)
	a.policy.remember(r)
	for f := range r.All() {
		a.logAction(f)
	}
	if ctx.Err() != nil {
		return
	}
	took, node := time.Since(started), a.policy.node.Load()
	a.logged.update(r, a.logFinding)
	if node == nil {
		a.skipped(r)
	} else {
		mode, err := modeOn(node, a.Mode)
		a.metrics.setMode(mode, object.OptedOut(node))
		a.metrics.passEnded(r, took)
		a.metrics.expectPassWithin(a.passAllowance())
		a.logPass(r, took, mode, object.OptedOut(node))
		if err != nil {
			a.Log.Warn("only reporting", "error", err)
		}
	}
	a.publisher.publish(ctx, sweepPart, summarize(r), node)
}

func (a *agent) sweep(ctx context.Context) report.Report {
	ctx, cancel := context.WithTimeoutCause(ctx, a.Timeout, fmt.Errorf("not finished within the --timeout of %s", a.Timeout))
	defer cancel()
	// The node is detected anew each time, so that the agent follows a restart of the kubelet or the runtime.
	n, err := node.Open(ctx, a.Node)
	if err != nil {
		return report.NothingSeen("node", err)
	}
	defer n.Close()
	r := n.Sweep(ctx, a.Sweep)
	if node := a.policy.node.Load(); node != nil {
		a.metrics.setFreeAddresses(n.FreeAddresses(ctx, a.Sweep.Dirs.CNI, node.Spec.PodCIDRs))
	}
	return r
}

func (a *agent) skipped(r report.Report) {
	a.metrics.passes.WithLabelValues("skipped").Inc()
	a.metrics.expectPassWithin(a.passAllowance())
	a.logUnseen("pass skipped", r)
}
