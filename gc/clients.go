package gc

import (
	"cmp"
	"net"
	"time"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
)

// clients share one rate limit.
type clients struct {
	*metaclient.Client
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
	return &clients{metaclient.New(reads), reads.Metadata, writes.Metadata, reads.CoreV1(), reads.CoordinationV1(), dialer.CloseAll}, nil
}

func (c *clients) resourceOf(o *owners.Object) metadata.ResourceInterface {
	return c.writes.Resource(o.Type.GroupVersionResource).Namespace(o.Namespace)
}
