// Package podgc removes pods that have finished, and pods that no kubelet will ever finish.
package podgc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/kube"
)

// Options adjust the collector.
type Options struct {
	Rules
	// Namespaces and Selector limit every rule. No namespace means all; the selector must not be nil.
	Namespaces []string
	Selector   labels.Selector
	// Interval is the time between passes, and MaxDeletions the cap on each, or 0 for none.
	Interval     time.Duration
	MaxDeletions int
	// Quarantine is how long a node must have been missing before its pods are garbage.
	Quarantine time.Duration

	DryRun bool
	Log    *slog.Logger
}

// Collector removes pods in passes. Watches nominate them, and live reads confirm each one.
type Collector struct {
	Options
	client  kube.Client
	metrics metrics
	view    atomic.Pointer[view]
}

// New makes a collector and registers its metrics.
func New(client kube.Client, options Options, registry prometheus.Registerer) *Collector {
	return &Collector{Options: options, client: client, metrics: newMetrics(registry)}
}

// Run collects until ctx ends. It can be called again after that, and then starts afresh.
func (c *Collector) Run(ctx context.Context) {
	v := newView(c.client, c.Options)
	var watching sync.WaitGroup
	defer watching.Wait()
	v.watch(ctx, &watching)
	c.view.Store(v)
	defer c.view.Store(nil)
	defer c.metrics.idle()

	ticker := time.NewTicker(c.Interval)
	defer ticker.Stop()
	// The first pass comes as soon as all is listed.
	listed := v.listed
	for tried := (attempts{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-listed:
			listed = nil
		case <-ticker.C:
		}
		tried = c.pass(ctx, v, tried)
	}
}

// Ready says what the collector cannot see.
func (c *Collector) Ready() error {
	v := c.view.Load()
	if v == nil {
		return errors.New("pod collector: not running")
	}
	if err := v.err(); err != nil {
		return fmt.Errorf("pod collector: %w", err)
	}
	return nil
}
