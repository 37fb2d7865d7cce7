//go:build linux

package collect

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
)

// A fault stands between the collector and the real API server, to which it may pass a request on.
type fault func(r *http.Request, pass http.RoundTripper) (*http.Response, error)

type faultyTransport struct {
	fault fault
	pass  http.RoundTripper
}

func (f faultyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return f.fault(r, f.pass)
}

// collector runs in the test's process, and remembers what it asked and did.
type collector struct {
	*gc.Collector
	stop func()

	mu       sync.Mutex
	requests []string
	actions  []gc.Action
}

func (c cluster) startCollector(options gc.Options, faults ...fault) *collector {
	c.t.Helper()
	running := &collector{}
	config := rest.CopyConfig(c.Config)
	for _, f := range append(faults, running.record) {
		config.Wrap(func(pass http.RoundTripper) http.RoundTripper { return faultyTransport{f, pass} })
	}
	options.Logger = slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	options.OnAction = func(a gc.Action) {
		running.mu.Lock()
		defer running.mu.Unlock()
		running.actions = append(running.actions, a)
	}
	ctx, cancel := context.WithCancel(c.t.Context())
	var err error
	running.Collector, err = gc.Start(ctx, config, options)
	running.stop = func() { cancel(); running.Wait() }
	c.must(err)
	c.t.Cleanup(running.stop)
	return running
}

func (r *collector) record(request *http.Request, pass http.RoundTripper) (*http.Response, error) {
	r.mu.Lock()
	r.requests = append(r.requests, request.Method+" "+request.URL.Path)
	r.mu.Unlock()
	return pass.RoundTrip(request)
}

// methods gives those of the requests so far whose path has this ending.
func (r *collector) methods(pathEnd string) (methods []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.requests {
		if strings.HasSuffix(request, pathEnd) {
			methods = append(methods, strings.Fields(request)[0])
		}
	}
	return methods
}

func (r *collector) did(o object, verb, reason, result string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.actions, gc.Action{Resource: o.kind.GroupResource(), Namespace: o.namespace, Name: o.name, Verb: verb, Reason: reason, Result: result})
}

func (r *collector) isBroken(name string) bool { return slices.Contains(r.Stats().Broken, name) }

func (o object) path() string { return o.namespace + "/" + o.kind.Resource + "/" + o.name }

func isWatchOf(k kind, r *http.Request) bool {
	return r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/"+k.Resource)
}

func reply(code int, contentType string, body []byte) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(bytes.NewReader(body))}
}

// lag keeps back the watch of a kind, and so all its changes since the first list, until end is called.
func lag(k kind) (f fault, end func()) {
	ended := make(chan struct{})
	return func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if isWatchOf(k, r) {
			select {
			case <-ended:
			case <-r.Context().Done():
			}
		}
		return pass.RoundTrip(r)
	}, func() { close(ended) }
}

// staleDiscovery answers discovery as the server did the first time.
func staleDiscovery() fault {
	var first atomic.Pointer[func() *http.Response]
	return func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if r.URL.Path != "/apis" {
			return pass.RoundTrip(r)
		}
		if first.Load() == nil {
			response, err := pass.RoundTrip(r)
			if err != nil {
				return nil, err
			}
			body, err := io.ReadAll(response.Body)
			if err := errors.Join(err, response.Body.Close()); err != nil {
				return nil, err
			}
			first.Store(new(func() *http.Response { return reply(http.StatusOK, response.Header.Get("Content-Type"), body) }))
		}
		return (*first.Load())(), nil
	}
}

// countWatches keeps the number of open watches of a kind.
func countWatches(k kind, open *atomic.Int32) fault {
	return func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		response, err := pass.RoundTrip(r)
		if err == nil && isWatchOf(k, r) {
			open.Add(1)
			response.Body = closeNotifier{response.Body, sync.OnceFunc(func() { open.Add(-1) })}
		}
		return response, err
	}
}

type closeNotifier struct {
	io.ReadCloser
	closed func()
}

func (n closeNotifier) Close() error {
	n.closed()
	return n.ReadCloser.Close()
}
