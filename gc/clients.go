package gc

import (
	"cmp"
	"errors"
	"math"
	"net"
	"time"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// clients share one rate limit.
type clients struct {
	*owners.Reader
	metadata metadata.Interface
	writes   metadata.Interface
	core     corev1.CoreV1Interface
	leases   coordinationv1.LeasesGetter
	close    func()
}

func connect(original *rest.Config, options Options) (*clients, error) {
	config := rest.CopyConfig(original)
	config.UserAgent = cmp.Or(config.UserAgent, "swab-gc")
	// Watching every type means watching the deprecated ones, and a time-out would cut each watch short.
	config.WarningHandler, config.WarningHandlerWithContext, config.Timeout = rest.NoWarnings{}, nil, 0
	config.QPS, config.RateLimiter = -1, nil
	if options.QPS > 0 {
		burst := cmp.Or(options.Burst, int(min(math.Ceil(float64(options.QPS)), math.MaxInt32)))
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(options.QPS, burst)
	}
	// Connections of its own, so that the collector can end them and their goroutines.
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	dialer := connrotation.NewDialer(config.Dial)
	config.Dial = dialer.DialContext
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &clients{close: dialer.CloseAll}
	var errs [5]error
	c.Reader, errs[0] = owners.NewReader(config, client)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, client)
	c.core, errs[2] = corev1.NewForConfigAndClient(config, client)
	c.leases, errs[3] = coordinationv1.NewForConfigAndClient(config, client)
	c.writes, errs[4] = connectWrites(config)
	return c, errors.Join(errs[:]...)
}

// connectWrites gives each worker a connection. An API server spends less on a small request over HTTP/1.1
// than on a stream of HTTP/2, and a cascade then spreads over the servers behind a load balancer.
func connectWrites(shared *rest.Config) (metadata.Interface, error) {
	config := rest.CopyConfig(shared)
	config.NextProtos = []string{"http/1.1"}
	return metadata.NewForConfig(config)
}

func (c *clients) resourceOf(o *owners.Object) metadata.ResourceInterface {
	return c.writes.Resource(o.Type.GroupVersionResource).Namespace(o.Namespace)
}
