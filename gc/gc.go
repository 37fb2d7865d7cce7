// Package gc collects Kubernetes objects whose owners are gone, as kube-controller-manager does.
//
// It gives cascading deletion, in background, foreground and orphan mode, to an API server that has
// no controller manager, such as envtest's. It can also run beside the built-in collector.
package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Collector is a running garbage collector.
type Collector struct {
	options Options
	ignored owners.Ignored
	log     *slog.Logger
	api     *clients

	objects, namespaces queue
	lanes               lanes
	eventLimit          flowcontrol.PassiveRateLimiter
	finding             singleflight.Group
	refreshes           chan refresh
	apisChanged         signal
	running             sync.WaitGroup
	done                chan struct{}

	// mu guards all below, and is never held across a request.
	mu      sync.Mutex
	ready   bool
	judge   owners.Judge
	watches map[schema.GroupResource]*typeWatch
	// expiry says until when each of the judge's reads may be used.
	expiry map[owners.Address]time.Time
	// written is the version of each object that has been acted on, until the watch brings the next.
	written map[types.UID]string
	held    map[types.UID]hold
	// An owner is released only once it is cleared, and these two hold those that wait for that.
	orphaning, waiting backlog
	cleared            map[types.UID]string
	// confirmed is when each owner was last read live and found in foreground deletion.
	confirmed map[types.UID]time.Time
}

type queue = workqueue.TypedRateLimitingInterface[types.UID]

// Start runs a collector until ctx ends. It returns once every type has been read or found broken,
// and fails if the server cannot be asked what it serves.
func Start(ctx context.Context, config *rest.Config, options Options) (*Collector, error) {
	if config == nil {
		return nil, errors.New("start the garbage collector: the rest.Config is nil")
	}
	c, err := start(ctx, config, options)
	if err != nil {
		return nil, fmt.Errorf("start the garbage collector: %w", err)
	}
	return c, nil
}

func start(ctx context.Context, config *rest.Config, options Options) (*Collector, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	api, err := connect(config, options)
	if err != nil {
		return nil, err
	}
	c := newCollector(api, options)
	// client-go logs through the context. Its notes on retries are for debugging.
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.FromSlogHandler(c.log.Handler()).V(1)))
	go func() {
		defer close(c.done)
		defer cancel()
		<-ctx.Done()
		c.objects.ShutDown()
		c.namespaces.ShutDown()
		c.running.Wait()
		api.close()
	}()
	err = c.begin(ctx)
	c.running.Done()
	if err != nil {
		cancel()
		c.Wait()
		return nil, err
	}
	return c, nil
}

func newCollector(api *clients, options Options) *Collector {
	options.Workers = cmp.Or(options.Workers, DefaultWorkers)
	newQueue := func(longestPause time.Duration) queue {
		return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](50*time.Millisecond, longestPause))
	}
	c := &Collector{
		options: options, ignored: slices.Clone(options.IgnoreResources), api: api,
		log:     cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		objects: newQueue(2 * time.Minute), namespaces: newQueue(5 * time.Second),
		eventLimit: flowcontrol.NewTokenBucketPassiveRateLimiter(eventsPerSecond, eventBurst),
		refreshes:  make(chan refresh), apisChanged: newSignal(), done: make(chan struct{}),
		judge: owners.Judge{
			Graph: owners.NewGraph(), Catalog: &owners.Catalog{}, Reads: map[owners.Address]owners.Read{},
			CollectUnserved: options.CollectUnservedReferences,
		},
		watches: map[schema.GroupResource]*typeWatch{}, expiry: map[owners.Address]time.Time{},
		written: map[types.UID]string{}, held: map[types.UID]hold{}, cleared: map[types.UID]string{}, confirmed: map[types.UID]time.Time{},
		orphaning: newBacklog(), waiting: newBacklog(),
	}
	c.lanes.resume = c.objects.Add
	c.running.Add(1) // For begin, so that nothing is started after the end.
	return c
}

func (c *Collector) begin(ctx context.Context) error {
	if err := c.discover(ctx, true); err != nil {
		return err
	}
	c.warnOfIdleIgnores()
	c.running.Go(func() { c.followDiscovery(ctx) })
	if err := c.awaitWatches(ctx); err != nil {
		return err
	}
	c.review()
	for _, loop := range []func(context.Context){c.dispatch, c.clearOrphaning, c.clearWaiting, c.reviewRegularly} {
		c.running.Go(func() { loop(ctx) })
	}
	if c.options.FinishNamespaces {
		for range min(namespaceWorkers, c.options.Workers) {
			c.running.Go(func() { c.finishNamespaces(ctx) })
		}
	}
	stats := c.Stats()
	c.log.Info("the garbage collector is ready", "types", stats.Types, "objects", stats.Objects, "broken", stats.Broken, "dryRun", c.options.DryRun)
	return nil
}

// Wait returns once the context given to Start has ended and the collector has stopped.
func (c *Collector) Wait() { <-c.done }
