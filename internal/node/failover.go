package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// connectLimit is how long a Service address may take to accept a connection. With no kube-proxy its packets are often just dropped.
	connectLimit = 3 * time.Second
	// avoidFor is how long the kubelet's server is tried first after that. It must end, since that server may refuse the pod's token.
	avoidFor = time.Minute
)

// serviceFailed is when the Service address last did not answer. It outlives the clients, which CNI repair makes anew every few seconds.
var serviceFailed atomic.Pointer[time.Time]

// addFailover lets a pod's configuration use the kubelet's server when the Service address does not answer.
// Of the kubelet's configuration only the address and the certificate authority are used, and not the credentials.
func addFailover(pod, kubelet *rest.Config, serviceFailed *atomic.Pointer[time.Time]) error {
	anonymous := rest.AnonymousClientConfig(kubelet)
	if !rest.IsConfigTransportTLS(*anonymous) || anonymous.Insecure {
		return errors.New("the kubelet does not verify its server, so no token may be sent there")
	}
	server, _, err := rest.DefaultServerUrlFor(anonymous)
	if err != nil {
		return err
	}
	direct, err := rest.TransportFor(anonymous)
	if err != nil {
		return err
	}
	pod.Wrap(func(service http.RoundTripper) http.RoundTripper {
		return &failover{service: service, direct: direct, server: server, serviceFailed: serviceFailed}
	})
	return nil
}

type failover struct {
	service, direct http.RoundTripper
	server          *url.URL
	serviceFailed   *atomic.Pointer[time.Time]
}

// RoundTrip tries the other address only if it got no connection, so no request can arrive twice.
func (f *failover) RoundTrip(request *http.Request) (*http.Response, error) {
	failed := f.serviceFailed.Load()
	direct := failed != nil && time.Since(*failed) < avoidFor
	response, connected, firstErr := f.send(request, direct, connectLimit)
	if firstErr == nil || connected || request.Context().Err() != nil {
		return response, firstErr
	}
	again := request.Clone(request.Context())
	if request.GetBody != nil {
		var err error
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, connected, err := f.send(again, !direct, 10*connectLimit)
	if !connected && err != nil {
		return nil, fmt.Errorf("neither the Service address nor the kubelet's server %s answers: %w; %w", f.server.Host, firstErr, err)
	}
	if direct {
		f.serviceFailed.Store(nil)
	} else {
		f.serviceFailed.Store(new(time.Now()))
	}
	return response, err
}

func (f *failover) send(request *http.Request, direct bool, limit time.Duration) (_ *http.Response, connected bool, _ error) {
	// The response's body needs this context, so it ends with the request's own.
	ctx, cancel := context.WithCancelCause(request.Context())
	timeout := time.AfterFunc(limit, func() { cancel(fmt.Errorf("no connection within %s", limit)) })
	defer timeout.Stop()
	var got atomic.Bool
	request = request.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		got.Store(true)
		timeout.Stop()
	}}))
	transport := f.service
	if direct {
		transport, request.Host, request.URL.Host = f.direct, "", f.server.Host
		request.URL.Path = path.Join("/", f.server.Path, request.URL.Path)
	}
	response, err := transport.RoundTrip(request)
	return response, got.Load(), err
}
