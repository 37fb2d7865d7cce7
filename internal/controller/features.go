package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/podgc"
	draincontroller "github.com/swab-gc/swab/internal/drain/controller"
	"github.com/swab-gc/swab/internal/kube"
)

func (c *controller) addFeatures(config *rest.Config, registry prometheus.Registerer) error {
	if c.Owners != nil {
		options := *c.Owners
		options.DryRun, options.QPS, options.Burst = c.DryRun, c.QPS, c.Burst
		options.Logger = c.Log.With("feature", "gc")
		c.features = append(c.features, newOwnerCollector(config, options, registry))
	}
	if c.Pods != nil {
		client, err := kube.New(config, kube.RateLimit(c.QPS, c.Burst))
		if err != nil {
			return err
		}
		options := *c.Pods
		options.DryRun, options.Log = c.DryRun, c.Log.With("feature", "pod-gc")
		c.features = append(c.features, podgc.New(client, options, registry))
	}
	if c.Drain != nil {
		// A limit of its own, so that a long collection cannot hold up a drain.
		client, err := kube.New(config, kube.RateLimit(c.QPS, c.Burst))
		if err != nil {
			return err
		}
		options := *c.Drain
		options.DryRun, options.Log = c.DryRun, c.Log.With("feature", "drain")
		c.features = append(c.features, draincontroller.New(client, options, registry))
	}
	return nil
}
