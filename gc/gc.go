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
	"net"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

// Collector is a running garbage collector.
type Collector struct {
	options Options
	ignored owners.Ignored
	log     *slog.Logger
	api     *clients

	objects, namespaces queue
	// orphaning and waiting hold the owners whose dependents must be verified before their finalizer is removed.
	orphaning, waiting workqueue.TypedInterface[types.UID]

	breaker    breaker
	eventLimit flowcontrol.PassiveRateLimiter
	lookups    singleflight.Group
	refreshes  chan refresh
	// One of these holds a token for each page of a watch's list that is being read.
	listing, slowListing chan struct{}
	// apisChanged has discovery run soon, and once more after discoveryLag.
	apisChanged backoff.Wakeup
	running     sync.WaitGroup
	done        chan struct{}

	// mu guards all below, and is never held across a request.
	mu      sync.Mutex
	ready   bool
	judge   owners.Judge
	watches map[schema.GroupResource]*typeWatch
	// written is the version of each object that has been acted on, until the watch brings the next.
	written map[types.UID]string
	held    map[types.UID]holdReport
	// verified is the finalizer that may be removed from each owner once the graph holds no dependent of it.
	verified map[types.UID]string
	// confirmed is when each owner was last read live and found in foreground deletion.
	confirmed map[types.UID]time.Time
	// leaseless is when each deleted pod's node was first seen to have no Lease.
	leaseless map[types.UID]time.Time
}

type queue = workqueue.TypedRateLimitingInterface[types.UID]

// Start runs a collector until ctx ends. It returns once every type has been read or found broken,
// and fails if the server cannot be asked what it serves.
func Start(ctx context.Context, config *rest.Config, options Options) (_ *Collector, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start the garbage collector: %w", err)
		}
	}()
	if config == nil {
		return nil, errors.New("the rest.Config is nil")
	}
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
		c.orphaning.ShutDown()
		c.waiting.ShutDown()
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
	newQueue := func(maxDelay time.Duration) queue {
		return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](50*time.Millisecond, maxDelay))
	}
	c := &Collector{
		options: options, ignored: slices.Clone(options.IgnoreResources), api: api,
		log:     cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		objects: newQueue(2 * time.Minute), namespaces: newQueue(5 * time.Second),
		eventLimit: flowcontrol.NewTokenBucketPassiveRateLimiter(eventsPerSecond, eventBurst),
		refreshes:  make(chan refresh), apisChanged: backoff.NewWakeup(), done: make(chan struct{}), listing: make(chan struct{}, listsAtOnce),
		slowListing: make(chan struct{}, slowListsAtOnce),
		judge: owners.Judge{
			Graph: owners.NewGraph(), Catalog: &owners.Catalog{}, Reads: map[owners.Address]owners.Read{},
			CollectUnserved: options.CollectUnservedReferences,
		},
		watches: map[schema.GroupResource]*typeWatch{},
		written: map[types.UID]string{}, held: map[types.UID]holdReport{}, verified: map[types.UID]string{}, confirmed: map[types.UID]time.Time{},
		orphaning: workqueue.NewTyped[types.UID](), waiting: workqueue.NewTyped[types.UID](), leaseless: map[types.UID]time.Time{},
	}
	c.breaker = breaker{requeue: c.objects.Add, circuits: map[circuitKey]*circuit{}}
	c.running.Add(1) // For begin, so that nothing is started after the end.
	return c
}

func (c *Collector) begin(ctx context.Context) error {
	if err := c.discover(ctx, true); err != nil {
		return err
	}
	c.warnOfUnservedIgnores()
	c.running.Go(func() { c.runDiscovery(ctx) })
	if err := c.awaitWatches(ctx); err != nil {
		return err
	}
	c.resync()
	c.running.Go(func() { c.dispatch(ctx) })
	c.running.Go(func() { c.inBatches(ctx, c.orphaning, metav1.FinalizerOrphanDependents, c.verifyOrphaning) })
	c.running.Go(func() { c.inBatches(ctx, c.waiting, metav1.FinalizerDeleteDependents, c.verifyWaiting) })
	c.running.Go(func() { c.resyncRegularly(ctx) })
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

// clients share one rate limit.
type clients struct {
	*kube.Clientset
	reader *metaclient.Client
	writes *kube.Clientset
	close  func()
}

func connect(original *rest.Config, options Options) (*clients, error) {
	config := rest.CopyConfig(original)
	config.UserAgent = cmp.Or(config.UserAgent, "swab-gc")
	// Watching every type means watching the deprecated ones, and a time-out would cut each watch short.
	config.WarningHandler, config.WarningHandlerWithContext, config.Timeout = rest.NoWarnings{}, nil, 0
	limiter := kube.RateLimit(options.QPS, options.Burst)
	// Connections of its own, so that the collector can end them and their goroutines.
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	dialer := connrotation.NewDialer(config.Dial)
	config.Dial = dialer.DialContext
	reads, err := kube.New(config, limiter)
	if err != nil {
		return nil, err
	}
	// Each worker gets a connection. An API server spends less on a small request over HTTP/1.1
	// than on a stream of HTTP/2, and a cascade then spreads over the servers behind a load balancer.
	config.NextProtos = []string{"http/1.1"}
	writes, err := kube.New(config, limiter)
	if err != nil {
		return nil, err
	}
	return &clients{reads, metaclient.New(reads), writes, dialer.CloseAll}, nil
}

func (c *clients) resourceOf(o *owners.Object) metadata.ResourceInterface {
	return c.writes.Metadata.Resource(o.Type.GroupVersionResource).Namespace(o.Namespace)
}

// DefaultWorkers is the number of workers when Options leaves it open.
const DefaultWorkers = 20

// Options adjust a collector. The zero value collects as a cluster does, and logs nothing.
type Options struct {
	// Workers is how many objects are handled at once, which bounds the load on the API server.
	Workers int
	// IgnoreResources are never watched or changed. Their objects still count as owners.
	// The resource "*" stands for a whole group. Events are always ignored.
	IgnoreResources []schema.GroupResource
	// DryRun logs what would be done, and writes nothing.
	DryRun bool
	// CollectUnservedReferences collects dependents whose reference names an API that is no longer
	// served, once the owner is found nowhere else. Without it they are only reported.
	CollectUnservedReferences bool
	// FinishNamespaces empties and releases deleted namespaces, standing in for the namespace controller, the
	// kubelet and the protection of PersistentVolumeClaims. It is for API servers that have none of these.
	FinishNamespaces bool
	// QPS limits requests a second if it is above zero. The limit in the rest.Config is not used.
	QPS float32
	// Burst is how many requests may go at once under QPS. By default it is QPS, rounded up.
	Burst int
	// Logger gets changes at level Info, and whatever is held or broken at Warn.
	Logger *slog.Logger
	// OnAction is called after each action, from many goroutines at once. It must not block.
	OnAction func(Action)
}

func (o Options) check() error {
	switch {
	case o.Workers < 0:
		return fmt.Errorf("the number of workers is %d, and cannot be negative", o.Workers)
	case !(o.QPS >= 0) || o.Burst < 0:
		return fmt.Errorf("QPS is %v and Burst is %d, and neither can be negative", o.QPS, o.Burst)
	case o.Burst > 0 && o.QPS == 0:
		return errors.New("a Burst limits nothing without a QPS")
	}
	for _, resource := range o.IgnoreResources {
		if resource.Resource == "" {
			return fmt.Errorf("the resource to ignore in group %q has no name", resource.Group)
		}
	}
	return nil
}

// Action is one thing that the collector did to an object, or declined to do.
type Action struct {
	Resource        schema.GroupResource
	Namespace, Name string
	// Verb is "delete", "patch", or "hold" for an object that is left as it is and reported.
	Verb string
	// Reason is one of a few stable codes, such as "OwnersGone".
	Reason string
	// Result is "done", "dry-run", "conflict" (the object had changed, and is judged again), "gone" or "failed".
	Result string
}

// Stats describe a collector at one moment.
type Stats struct {
	// Objects is how many objects are tracked, and Queued how many wait for a worker.
	Objects, Queued int
	// Held is how many objects are reported and left as they are.
	Held int
	// Types is how many types are watched.
	Types int
	// Broken names the types and API groups that cannot be read, sorted.
	Broken []string
}

// Stats is cheap enough to call on every scrape of metrics.
func (c *Collector) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := Stats{Objects: c.judge.Graph.Len(), Queued: c.objects.Len() + c.breaker.deferredCount(), Held: len(c.held), Types: len(c.watches)}
	for resource, w := range c.watches {
		if w.err != nil {
			stats.Broken = append(stats.Broken, resource.String())
		}
	}
	for api := range c.judge.Catalog.Failed {
		stats.Broken = append(stats.Broken, api.String())
	}
	slices.Sort(stats.Broken)
	return stats
}
