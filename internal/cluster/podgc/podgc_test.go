package podgc

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube"
)

const (
	podList  = "GET /api/v1/namespaces/shop/pods"
	jobList  = "GET /apis/batch/v1/namespaces/shop/jobs"
	nodeList = "GET /api/v1/nodes"

	getPod    = podList + "/web"
	getJob    = jobList + "/batch"
	getNode   = nodeList + "/a"
	patchPod  = "PATCH /api/v1/namespaces/shop/pods/web/status"
	deletePod = "DELETE /api/v1/namespaces/shop/pods/web"
)

// replies are the answers of an API server, by method and path. Its watches show nothing.
type replies map[string]runtime.Object

func failure(code int32) runtime.Object {
	return &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code}
}

func absent(resource, name string) runtime.Object {
	status := apierrors.NewNotFound(corev1.Resource(resource), name).ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	return &status
}

// web is a pod of a Job, on node a.
func web(phase corev1.PodPhase, changes ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "a"}, Status: corev1.PodStatus{Phase: phase}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "web", UID: "1", ResourceVersion: "7", CreationTimestamp: metav1.NewTime(now),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "batch", UID: "2"}},
	}}
	for _, change := range changes {
		change(p)
	}
	return p
}

// server answers with replies, and notes the method of each write.
type server struct {
	t       *testing.T
	replies replies

	mu     sync.Mutex
	writes []string
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if r.URL.Query().Has("watch") {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	}
	if body, _ := io.ReadAll(r.Body); r.Method != http.MethodGet {
		if !strings.Contains(string(body), map[string]string{http.MethodPatch: `"resourceVersion":"7"`, http.MethodDelete: `"preconditions":{"uid":"1"}`}[r.Method]) {
			s.t.Errorf("a %s has no precondition: %s", r.Method, body)
		}
		s.mu.Lock()
		s.writes = append(s.writes, r.Method)
		s.mu.Unlock()
	}
	reply := s.replies[r.Method+" "+r.URL.Path]
	if status, failed := reply.(*metav1.Status); failed {
		w.WriteHeader(int(status.Code))
	}
	_ = json.NewEncoder(w).Encode(reply) // The collector may have stopped.
}

// runPasses runs a collector for a few passes after its watches have started or failed. It gives the results that were counted, and the writes.
func runPasses(t *testing.T, api replies, dry bool) (results, writes []string) {
	t.Helper()
	s := &server{t: t, replies: api}
	listener := httptest.NewServer(s)
	defer listener.Close()
	client, err := kube.New(&rest.Config{Host: listener.URL, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	selector, err := labels.Parse("!mine")
	if err != nil {
		t.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	c := New(client, Options{
		Rules: Rules{SucceededAfter: time.Hour}, Namespaces: []string{"shop"}, Selector: selector,
		Interval: time.Millisecond, DryRun: dry, Log: slog.New(slog.DiscardHandler),
	}, registry)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	for ctx.Err() == nil && (c.caches.Load() == nil || errors.Is(c.Ready(), kube.ErrNotListed)) {
		time.Sleep(time.Millisecond)
	}
	// The pass under way began too early, and the next one only finds a node missing.
	before, _ := counted(t, registry, "swab_podgc_passes_total")
	for passes := before; ctx.Err() == nil && passes < before+4; time.Sleep(time.Millisecond) {
		passes, _ = counted(t, registry, "swab_podgc_passes_total")
	}
	cancel()
	running.Wait()
	if c.Ready() == nil {
		t.Error("it is ready after it has stopped")
	}
	_, results = counted(t, registry, "swab_podgc_pods_total")
	s.mu.Lock()
	defer s.mu.Unlock()
	return results, slices.Clone(s.writes)
}

// counted gives the sum of a counter, and the label values of its series that are above 0.
func counted(t *testing.T, registry prometheus.Gatherer, name string) (sum float64, series []string) {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if value := metric.GetCounter().GetValue(); family.GetName() == name && value > 0 {
				sum += value
				for _, label := range metric.GetLabel() {
					series = append(series, label.GetValue())
				}
			}
		}
	}
	return sum, series
}

func TestCollector(t *testing.T) {
	const succeeded, running = corev1.PodSucceeded, corev1.PodRunning
	nodeA := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	keptNode := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"swab.dev/keep": "true"}}}
	activeJob := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "batch", UID: "2"}}
	down := failure(http.StatusServiceUnavailable)
	held := func(p *corev1.Pod) {
		p.DeletionTimestamp, p.Finalizers = new(metav1.Now()), []string{"example.com/pin"}
	}
	for name, test := range map[string]struct {
		// A running pod's node is gone, and a pod that has succeeded has no Job any more, unless changes says otherwise.
		phase          corev1.PodPhase
		changes        replies
		dryRun         bool
		result, writes string
	}{
		"deletes a pod that succeeded long ago, once":     {phase: succeeded, result: "SucceededLongAgo deleted", writes: "DELETE"},
		"does not write in a dry run":                     {phase: running, dryRun: true, result: "NodeGone dry-run"},
		"does not delete a new pod with the name":         {phase: succeeded, changes: replies{getPod: web(succeeded, func(p *corev1.Pod) { p.UID = "3" })}, result: "SucceededLongAgo gone"},
		"does not delete a pod that left the selector":    {phase: succeeded, changes: replies{getPod: web(succeeded, func(p *corev1.Pod) { p.Labels = labels.Set{"mine": ""} })}, result: "SucceededLongAgo spared"},
		"does not delete a pod that cannot be read":       {phase: succeeded, changes: replies{getPod: failure(http.StatusNotFound)}, result: "SucceededLongAgo failed"},
		"does not delete from a node that just opted out": {phase: succeeded, changes: replies{getNode: keptNode}, result: "SucceededLongAgo spared"},
		"does not delete a pod of an active Job":          {phase: succeeded, changes: replies{jobList: &batchv1.JobList{Items: []batchv1.Job{*activeJob}}}},
		"does not trust the cache that a Job is gone":     {phase: succeeded, changes: replies{getJob: activeJob}, result: "SucceededLongAgo spared"},
		"does not delete if the Job cannot be read":       {phase: succeeded, changes: replies{getJob: down}, result: "SucceededLongAgo failed"},
		"does not delete if Jobs cannot be listed":        {phase: succeeded, changes: replies{jobList: down}},
		"does not delete if pods cannot be listed":        {phase: succeeded, changes: replies{podList: down}},
		"a pod that went meanwhile is no failure":         {phase: succeeded, changes: replies{deletePod: absent("pods", "web")}, result: "SucceededLongAgo gone", writes: "DELETE"},
		"fails a pod of a missing node, then deletes it":  {phase: running, result: "NodeGone deleted", writes: "PATCH DELETE"},
		"needs no Jobs for a pod of a missing node":       {phase: running, changes: replies{jobList: down}, result: "NodeGone deleted", writes: "PATCH DELETE"},
		"only fails a pod that finalizers hold":           {phase: running, changes: replies{getPod: web(running, held)}, result: "NodeGone marked-failed", writes: "PATCH"},
		"does not delete a pod that changed meanwhile":    {phase: running, changes: replies{patchPod: failure(http.StatusConflict)}, result: "NodeGone spared", writes: "PATCH"},
		"does not delete a pod that it could not fail":    {phase: running, changes: replies{patchPod: down}, result: "NodeGone failed", writes: "PATCH"},
		"does not trust the cache that a node is gone":    {phase: running, changes: replies{getNode: nodeA}, result: "NodeGone spared"},
		"does not take a proxy's 404 for a missing node":  {phase: running, changes: replies{getNode: failure(http.StatusNotFound)}, result: "NodeGone failed"},
		"does not delete if nodes cannot be listed":       {phase: running, changes: replies{nodeList: down}},
	} {
		t.Run(name, func(t *testing.T) {
			p := web(test.phase)
			api := replies{
				podList: &corev1.PodList{Items: []corev1.Pod{*p}}, getPod: p, patchPod: p, deletePod: p,
				nodeList: &corev1.NodeList{}, getNode: absent("nodes", "a"), jobList: &batchv1.JobList{}, getJob: absent("jobs", "batch"),
			}
			if test.phase == succeeded {
				api[nodeList], api[getNode] = &corev1.NodeList{Items: []corev1.Node{*nodeA}}, nodeA
			}
			maps.Copy(api, test.changes)
			results, writes := runPasses(t, api, test.dryRun)
			// A write that failed is tried again in each pass.
			if api[patchPod] != runtime.Object(p) {
				writes = slices.Compact(writes)
			}
			if result, written := strings.Join(results, " "), strings.Join(writes, " "); result != test.result || written != test.writes {
				t.Errorf("got %q with the writes %q, want %q with %q", result, written, test.result, test.writes)
			}
		})
	}
}
