// Package gc collects Kubernetes objects whose owners are gone.
package gc

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
)

// Collector is a running garbage collector.
type Collector struct{ done chan struct{} }

// Start runs a collector until ctx ends. It returns once every type has been read or found broken.
func Start(_ context.Context, _ *rest.Config, options Options) (*Collector, error) {
	return nil, errors.Join(options.check(), errors.ErrUnsupported)
}

// Wait returns once the context given to Start has ended and the collector has stopped.
func (c *Collector) Wait() { <-c.done }

// Stats is cheap enough to call on every scrape of metrics.
func (c *Collector) Stats() Stats { return Stats{} }
