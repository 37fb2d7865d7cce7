package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	requestLimit  = 30 * time.Second
	idleLimit     = 2 * time.Minute
	shutdownLimit = 2 * time.Second
)

// Check answers a probe at once: nil, or what is wrong. A nil Check always passes.
type Check func() error

// Endpoints is what a daemon serves. The two addresses may be the same.
type Endpoints struct {
	MetricsAddress, ProbeAddress Address
	Metrics                      prometheus.Gatherer
	// Live is /healthz. It should fail only when a restart would help.
	Live Check
	// Ready is /readyz.
	Ready Check
}

// NewRegistry makes a registry that holds the metrics of the Go runtime and of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Serve returns once it listens, and serves until stop is called. It logs each address, so port 0 is usable.
func Serve(ctx context.Context, log *slog.Logger, endpoints Endpoints) (stop func(), err error) {
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	routes := []struct {
		address Address
		path    string
		handler http.Handler
	}{
		// A gzip writer takes a megabyte, which is more than the page that it would shrink.
		{endpoints.MetricsAddress, "/metrics", promhttp.HandlerFor(endpoints.Metrics, promhttp.HandlerOpts{ErrorLog: errorLog, DisableCompression: true})},
		{endpoints.ProbeAddress, "/healthz", endpoints.Live},
		{endpoints.ProbeAddress, "/readyz", endpoints.Ready},
	}
	sites := map[Address]*site{}
	closeAll := func() {
		for _, s := range sites {
			s.close()
		}
	}
	for _, route := range routes {
		if route.address == Off || route.address == "" {
			continue
		}
		if sites[route.address] == nil {
			s, err := listen(ctx, log, route.address)
			if err != nil {
				closeAll()
				return nil, fmt.Errorf("cannot serve %s: %w", route.path, err)
			}
			sites[route.address] = s
		}
		sites[route.address].mux.Handle("GET "+route.path, route.handler)
		log.Info("serving", "path", route.path, "address", sites[route.address].address)
	}
	return closeAll, nil
}

func (c Check) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if c != nil {
		if err := c(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}

// site is one listener.
type site struct {
	address string
	mux     http.ServeMux
	server  *http.Server
	serving sync.WaitGroup
}

func listen(ctx context.Context, log *slog.Logger, address Address) (*site, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(address))
	if err != nil {
		return nil, err
	}
	s := &site{address: listener.Addr().String()}
	s.server = &http.Server{
		Handler: &s.mux, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: requestLimit, WriteTimeout: requestLimit, IdleTimeout: idleLimit,
	}
	s.serving.Go(func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving", "address", s.address, "error", err)
		}
	})
	return s, nil
}

func (s *site) close() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownLimit)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close()
	}
	s.serving.Wait()
}
