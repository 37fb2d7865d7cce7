// Package daemon holds what the long-running commands share: logs, metrics and probes.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/swab-gc/swab/internal/report"
)

// StartLog makes the process's logger and sends client-go's lines there too. Call it before starting any client.
// Both formats escape control characters.
func StartLog(out io.Writer, asJSON bool, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(out, options))
	if asJSON {
		log = slog.New(slog.NewJSONHandler(printableJSON{out}, options))
	}
	klog.SetSlogLogger(log)
	return log
}

// printableJSON gets a whole record in each write.
type printableJSON struct{ io.Writer }

func (p printableJSON) Write(record []byte) (int, error) {
	_, err := p.Writer.Write(report.PrintableJSON(record))
	return len(record), err
}

// Address is where to listen, as host:port or :port.
type Address string

// Off is the address that turns a listener off, as the empty one does.
const Off Address = "0"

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
	servers := map[Address]*http.Server{}
	var serving sync.WaitGroup
	stop = func() {
		for _, server := range servers {
			shutDown(server)
		}
		serving.Wait()
	}
	for _, route := range routes {
		if route.address == Off || route.address == "" {
			continue
		}
		server := servers[route.address]
		if server == nil {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(route.address))
			if err != nil {
				stop()
				return nil, fmt.Errorf("cannot serve %s: %w", route.path, err)
			}
			server = &http.Server{
				Addr: listener.Addr().String(), Handler: http.NewServeMux(), ErrorLog: errorLog,
				ReadTimeout: requestLimit, WriteTimeout: requestLimit, IdleTimeout: idleLimit,
			}
			servers[route.address] = server
			serving.Go(func() {
				if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
					log.Error("stopped serving", "address", server.Addr, "error", err)
				}
			})
		}
		server.Handler.(*http.ServeMux).Handle("GET "+route.path, route.handler)
		log.Info("serving", "path", route.path, "address", server.Addr)
	}
	return stop, nil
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

func shutDown(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownLimit)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}
