// Package controller wires up the cluster daemon: its features, its lease, its metrics and its probes.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/cluster/podgc"
	"github.com/swab-gc/swab/internal/daemon"
	draincontroller "github.com/swab-gc/swab/internal/drain/controller"
	"github.com/swab-gc/swab/internal/drain/webhook"
	"github.com/swab-gc/swab/internal/kube"
)

// Options say what to run. A feature that is nil is off.
type Options struct {
	Owners *gc.Options
	Pods   *podgc.Options
	Drain  *draincontroller.Options
	// Webhook needs Drain.
	Webhook *webhook.Options

	// DryRun holds for every feature.
	DryRun bool
	// QPS and Burst limit each feature's requests, if QPS is above zero.
	QPS   float32
	Burst int

	// Election is nil for a controller that acts without a lease.
	Election  *Election
	Endpoints daemon.Endpoints
	Log       *slog.Logger
}

// A feature runs each time that this replica becomes the leader, and keeps nothing from the time before.
type feature interface {
	// Run returns once ctx has ended and the feature has stopped.
	Run(ctx context.Context)
	// Ready says why the feature cannot do its work yet.
	Ready() error
}

type controller struct {
	Options
	features []feature
	election *election
	// webhook answers on every replica, so it is no feature.
	webhook *webhook.Webhook
	leading atomic.Bool
}

// Run runs the controller until ctx ends, which is no error.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	c := &controller{Options: options}
	registry := daemon.NewRegistry()
	if err := c.assemble(config, registry); err != nil {
		return err
	}
	if c.webhook != nil {
		stop, err := c.webhook.Start(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	c.Endpoints.Metrics, c.Endpoints.Ready = registry, c.ready
	stopServing, err := daemon.Serve(ctx, c.Log, c.Endpoints)
	if err != nil {
		return err
	}
	defer stopServing()

	if c.election == nil {
		err = c.lead(ctx)
	} else {
		err = c.election.run(ctx, c.lead)
	}
	if err == nil {
		c.Log.Info("stopped")
	}
	return err
}

func (c *controller) assemble(config *rest.Config, registry prometheus.Registerer) (err error) {
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "swab_controller_leader", Help: "1 while this replica is the one that acts.",
	}, func() float64 {
		if c.leading.Load() {
			return 1
		}
		return 0
	}))
	// A dry run that held the lease would keep the real controller from working.
	if c.Election != nil && !c.DryRun {
		if c.election, err = newElection(config, *c.Election, c.Log); err != nil {
			return err
		}
	}
	return c.addFeatures(config, registry)
}

// stopLimit is within a pod's default grace period, with time left to give up the lease.
const stopLimit = 20 * time.Second

// lead runs the features until ctx ends. If they then take too long to stop, only the end of the process can stop them.
func (c *controller) lead(ctx context.Context) error {
	c.Log.Info("starting", "dryRun", c.DryRun)
	var running sync.WaitGroup
	for _, f := range c.features {
		running.Go(func() { f.Run(ctx) })
	}
	c.leading.Store(true)
	<-ctx.Done()
	c.leading.Store(false)

	stopped := make(chan struct{})
	go func() {
		running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-time.After(stopLimit):
		return fmt.Errorf("the controller's work did not stop within %s", stopLimit)
	}
}

// ready passes on a standby too, or a rolling update would wait for a lease that the old pod still holds.
func (c *controller) ready() error {
	if c.webhook != nil && c.webhook.Ready() != nil {
		return c.webhook.Ready()
	}
	if !c.leading.Load() {
		if c.election == nil {
			return errors.New("not running")
		}
		return c.election.standingBy()
	}
	var errs []error
	for _, f := range c.features {
		errs = append(errs, f.Ready())
	}
	return errors.Join(errs...)
}

func (c *controller) addFeatures(config *rest.Config, registry prometheus.Registerer) error {
	if c.Owners != nil {
		options := *c.Owners
		options.DryRun, options.QPS, options.Burst = c.DryRun, c.QPS, c.Burst
		options.Logger = c.Log.With("feature", "gc")
		c.features = append(c.features, newOwnerCollector(config, options, registry))
	}
	// Each has a limit of its own, so that a long collection cannot hold up a drain.
	podsClient, podsErr := kube.New(config, kube.RateLimit(c.QPS, c.Burst))
	drainClient, drainErr := kube.New(config, kube.RateLimit(c.QPS, c.Burst))
	// Bad certificates and the like are no reason to retry, whichever features are on.
	if err := cmp.Or(podsErr, drainErr); err != nil {
		return err
	}
	if c.Pods != nil {
		options := *c.Pods
		options.DryRun, options.Log = c.DryRun, c.Log.With("feature", "pod-gc")
		c.features = append(c.features, podgc.New(podsClient, options, registry))
	}
	if c.Drain != nil {
		options := *c.Drain
		options.DryRun, options.Log = c.DryRun, c.Log.With("feature", "drain")
		c.features = append(c.features, draincontroller.New(drainClient, options, registry))
	}
	if c.Webhook != nil {
		options := *c.Webhook
		options.Drain, options.DryRun, options.Log = c.Drain.Drain, c.DryRun, c.Log.With("feature", "webhook")
		c.webhook = webhook.New(drainClient, options, registry)
	}
	return nil
}
