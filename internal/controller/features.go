package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
)

func (c *controller) addFeatures(config *rest.Config, registry prometheus.Registerer) error {
	if c.Owners != nil {
		options := *c.Owners
		options.DryRun, options.QPS, options.Burst = c.DryRun, c.QPS, c.Burst
		options.Logger = c.Log.With("feature", "gc")
		c.features = append(c.features, newOwnerCollector(config, options, registry))
	}
	return nil
}
