// Package webhook holds back the evictions that others ask for on a marked node, until the drain's order and its surges allow them.
// Whenever it cannot tell, it lets the eviction pass.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// Path is where the API server posts its reviews.
	Path = "/evictions"
	// markDelay is how long the watch on Nodes gets to show a mark. kubectl drain evicts within milliseconds of its cordon.
	markDelay = 400 * time.Millisecond
	// maxReviewSize is far more than an Eviction needs.
	maxReviewSize = 1 << 20
	requestLimit  = 10 * time.Second
)

// Options say where the webhook listens, and what it may hold.
type Options struct {
	Address, CertDir string
	// MaxHold is how long after the first held eviction from a node every eviction from it passes.
	MaxHold    time.Duration
	KubeSystem bool

	Drain  plan.Options
	DryRun bool
	Log    *slog.Logger
}

// Webhook runs on every replica, whether it leads or not.
type Webhook struct {
	Options
	drainer drain.Drainer
	caches  *caches
	held    *prometheus.CounterVec
	changed backoff.Wakeup

	mu sync.Mutex
	// heldSince is this replica's own record for each node, which it copies to the node for the others.
	heldSince    map[string]time.Time
	dryRunsSince map[string]time.Time
}

// New makes a webhook and registers its metric.
func New(client kube.Client, options Options, registry prometheus.Registerer) *Webhook {
	w := &Webhook{Options: options, drainer: drain.Drainer{Client: client}, changed: backoff.NewWakeup(), heldSince: map[string]time.Time{}, dryRunsSince: map[string]time.Time{}}
	w.held = promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "swab_drain_evictions_held_total", Help: "Evictions that the webhook answered with 429, by reason: NotItsTurn or Surges.",
	}, []string{"reason"})
	return w
}

// certificate is read for each connection, so that a new one needs no restart. The API server keeps its connections open.
func (w *Webhook) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(w.CertDir, corev1.TLSCertKey), filepath.Join(w.CertDir, corev1.TLSPrivateKeyKey))
	return &pair, err
}

// Start returns once it listens, and serves until stop is called.
func (w *Webhook) Start(ctx context.Context) (stop func(), err error) {
	if _, err := w.certificate(nil); err != nil {
		return nil, fmt.Errorf("the webhook's certificate: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", w.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the webhook: %w", err)
	}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	w.caches = watch(ctx, &running, w.drainer.Client, &w.Drain, w.changed.Wake)
	running.Go(func() { w.keepRecords(ctx) })

	routes := http.NewServeMux()
	routes.HandleFunc("POST "+Path, w.review)
	server := &http.Server{
		Handler: routes, TLSConfig: &tls.Config{GetCertificate: w.certificate, MinVersion: tls.VersionTLS12},
		ReadTimeout: requestLimit, WriteTimeout: requestLimit, IdleTimeout: time.Hour, ErrorLog: slog.NewLogLogger(w.Log.Handler(), slog.LevelWarn),
	}
	running.Go(func() {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			w.Log.Error("stopped serving", "address", listener.Addr().String(), "error", err)
		}
	})
	w.Log.Info("serving", "path", Path, "address", listener.Addr().String())
	return func() {
		_ = server.Close() // The API server lets an eviction pass that gets no answer.
		cancel()
		running.Wait()
	}, nil
}

// Ready says why the webhook would let every eviction pass.
func (w *Webhook) Ready() error {
	if err := w.caches.err(); err != nil {
		return fmt.Errorf("the eviction webhook: %w", err)
	}
	return nil
}

func (w *Webhook) review(out http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(out, r.Body, maxReviewSize)).Decode(&review); err != nil || review.Request == nil {
		http.Error(out, fmt.Sprint("that is no AdmissionReview: ", cmp.Or(err, errors.New("it has no request"))), http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if cause := w.judge(r.Context(), review.Request); cause != "" {
		response.Allowed, response.Result = false, &metav1.Status{Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: cause}
	}
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}) // The API server has its own time-out.
}

// judge gives the cause for which an eviction has to wait, or nothing.
func (w *Webhook) judge(ctx context.Context, request *admissionv1.AdmissionRequest) (cause string) {
	var eviction policyv1.Eviction
	if request.SubResource != "eviction" || json.Unmarshal(request.Object.Raw, &eviction) != nil || eviction.Annotations[kube.OwnEvictionKey] != "" {
		return ""
	}
	pod, known := w.caches.pods.Get(request.Namespace, request.Name)
	if !known || w.caches.err() != nil || w.exempt(pod) {
		return ""
	}
	reason, cause, node := w.admit(ctx, pod)
	if reason == "" {
		return ""
	}
	options := cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	dryRun := request.DryRun != nil && *request.DryRun || len(options.DryRun) > 0
	until := w.noteHold(node, dryRun).Add(w.MaxHold)
	switch {
	case !time.Now().Before(until):
		return ""
	case w.DryRun:
		w.Log.Info("would hold an eviction", "pod", pod.Namespace+"/"+pod.Name, "node", node.Name, "reason", string(reason))
		return ""
	case !dryRun:
		w.held.WithLabelValues(string(reason)).Inc()
	}
	return fmt.Sprintf("%s; swab holds it until %s at the latest", cause, until.UTC().Format(time.RFC3339))
}

func (w *Webhook) exempt(pod *corev1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem && !w.KubeSystem || pod.Labels["app.kubernetes.io/name"] == "swab"
}

// admit gives a reason only for a pod on a marked node. It waits for the mark only where that would make a difference.
func (w *Webhook) admit(ctx context.Context, pod *corev1.Pod) (reason report.Reason, cause string, node *corev1.Node) {
	judge := func() {
		e := w.caches.eviction(pod)
		if reason, cause, node = "", "", e.Node; node != nil {
			reason, cause = plan.Admit(w.Drain, e, time.Now())
		}
	}
	if judge(); reason == "" || plan.Triggered(node, w.Drain.Triggers) {
		return reason, cause, node
	}
	for deadline := time.Now().Add(markDelay); time.Now().Before(deadline) && backoff.Sleep(ctx, markDelay/4); {
		if latest, known := w.caches.nodes.Get("", node.Name); known && plan.Triggered(latest, w.Drain.Triggers) {
			judge()
			return reason, cause, node
		}
	}
	return "", "", nil
}

// noteHold gives the time of the first hold on the node. Dry runs have a clock of their own, which real evictions do not go by.
func (w *Webhook) noteHold(node *corev1.Node, dryRun bool) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	since := cmp.Or(w.heldSince[node.Name], time.Now())
	if recorded := plan.HeldSince(node); !recorded.IsZero() && recorded.Before(since) {
		since = recorded
	}
	if dryRun {
		w.dryRunsSince[node.Name] = slices.MinFunc([]time.Time{since, cmp.Or(w.dryRunsSince[node.Name], since)}, time.Time.Compare)
		return w.dryRunsSince[node.Name]
	}
	w.heldSince[node.Name] = since
	w.changed.Wake()
	return since
}

// keepRecords writes the time of the first hold on each marked node, and removes it once the mark has gone.
func (w *Webhook) keepRecords(ctx context.Context) {
	for backoff.Sleep(ctx, markDelay) {
		failed := false
		for name, since := range w.wrongRecords() {
			if err := w.drainer.ChangeNode(ctx, name, func(live *corev1.Node) {
				if plan.Triggered(live, w.Drain.Triggers) != since.IsZero() {
					plan.SetHeldSince(live, since)
				}
			}); err != nil && ctx.Err() == nil {
				failed = true
				w.Log.Warn("could not record when evictions were first held", "node", name, "error", err)
			}
		}
		if failed {
			backoff.Sleep(ctx, requestLimit)
			continue
		}
		select {
		case <-ctx.Done():
		case <-w.changed:
		}
	}
}

// wrongRecords gives the time that each such node should have, and forgets the nodes that are no longer marked.
func (w *Webhook) wrongRecords() map[string]time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	wrong, marked := map[string]time.Time{}, map[string]time.Time{}
	for _, node := range w.caches.nodes.All() {
		own, recorded := w.heldSince[node.Name], plan.HeldSince(node)
		switch triggered := plan.Triggered(node, w.Drain.Triggers); {
		case !triggered && !recorded.IsZero():
			wrong[node.Name] = time.Time{}
		case triggered && !own.IsZero():
			if marked[node.Name] = own; recorded.IsZero() {
				wrong[node.Name] = own
			}
		}
	}
	maps.DeleteFunc(w.dryRunsSince, func(name string, _ time.Time) bool {
		node, known := w.caches.nodes.Get("", name)
		return !known || !plan.Triggered(node, w.Drain.Triggers)
	})
	if w.heldSince = marked; w.DryRun {
		return nil
	}
	return wrong
}
