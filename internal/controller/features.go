package controller

import (
	"cmp"
	"math"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/podgc"
)

func (c *controller) addFeatures(config *rest.Config, registry prometheus.Registerer) error {
	if c.Owners != nil {
		options := *c.Owners
		options.DryRun, options.QPS, options.Burst = c.DryRun, c.QPS, c.Burst
		options.Logger = c.Log.With("feature", "gc")
		c.features = append(c.features, newOwnerCollector(config, options, registry))
	}
	if c.Pods != nil {
		client, err := c.newClient(config)
		if err != nil {
			return err
		}
		options := *c.Pods
		options.DryRun, options.Log = c.DryRun, c.Log.With("feature", "pod-gc")
		c.features = append(c.features, podgc.New(client, options, registry))
	}
	return nil
}

// newClient gives a feature a limit of its own, so that a long collection cannot hold up a drain.
func (c *controller) newClient(config *rest.Config) (kubernetes.Interface, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	if c.QPS > 0 {
		config.QPS, config.Burst = c.QPS, cmp.Or(c.Burst, int(math.Ceil(min(float64(c.QPS), math.MaxInt32))))
	}
	return kubernetes.NewForConfig(config)
}
