// Package controller drains the nodes that an admin or an autoscaler has marked, and tidies up when the mark goes.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/kube"
)

// Options say which nodes are drained, and how.
type Options struct {
	Marks []Mark
	// Drain is used for each node. Its hooks are replaced.
	Drain drain.Options
	// MaxDrains is how many nodes may have pods leaving at once.
	MaxDrains int

	DryRun bool
	Log    *slog.Logger
}

// Controller watches the nodes.
type Controller struct {
	Options
	client  kube.Client
	metrics metrics
	current atomic.Pointer[term]
}

// New makes a controller and registers its metrics.
func New(config *rest.Config, options Options, registry prometheus.Registerer) (*Controller, error) {
	if options.DryRun {
		// A dry run starts the real drain to see its verdicts, and that would leave Events.
		config = rest.CopyConfig(config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	}
	client, err := kube.New(config, config.RateLimiter)
	if err != nil {
		return nil, err
	}
	return &Controller{Options: options, client: client, metrics: newMetrics(registry)}, nil
}

// Run works until ctx ends, and leaves the nodes as they are for the next leader. It can be called again after that.
func (c *Controller) Run(ctx context.Context) {
	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	if !c.DryRun {
		events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: c.client.CoreV1().Events("")})
	}
	t := &term{
		Controller: c, slots: newSlots(c.MaxDrains), workers: map[string]*worker{},
		events: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "swab"}),
		nodes:  kube.NewCache("nodes", kube.SourceOf[*corev1.Node](c.client.CoreV1().Nodes()), c.facts),
	}
	t.nodes.Changed = func() { t.assign(ctx) }
	c.current.Store(t)
	defer c.current.Store(nil)
	t.nodes.Run(ctx)
	t.running.Wait()
}

// Ready says why the nodes cannot be seen.
func (c *Controller) Ready() error {
	t := c.current.Load()
	if t == nil {
		return errors.New("drain on cordon: not running")
	}
	if err := t.nodes.Err(); err != nil {
		return fmt.Errorf("drain on cordon: %w", err)
	}
	return nil
}

func (c *Controller) facts(n *corev1.Node) node { return nodeFacts(n, c.Marks, time.Now()) }

type readOnly struct{ next http.RoundTripper }

func (r readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return r.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, errors.New("a dry run writes nothing")
}
