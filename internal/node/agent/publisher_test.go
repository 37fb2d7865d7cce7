package agent

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/node"
)

// reportServer stores one NodeReport, and can fail the request that reads it. TestAgent runs against a real API server.
type reportServer struct {
	mutex     sync.Mutex
	stored    []byte
	readFails bool
}

func (s *reportServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case request.Header.Get("Content-Type") == string(types.ApplyPatchType):
		s.stored, _ = io.ReadAll(request.Body)
	case s.readFails:
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case s.stored == nil:
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_, _ = w.Write(s.stored)
}

func (s *reportServer) failReads(fail bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.readFails = fail
}

// status is empty if nothing has been written.
func (s *reportServer) status() v1alpha1.NodeReportStatus {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var r v1alpha1.NodeReport
	_ = json.Unmarshal(s.stored, &r)
	return r.Status
}

// startAgent gives the publish method of a new agent on the Node with this UID.
func (s *reportServer) startAgent(t *testing.T, uid types.UID) func(part int, s summary) {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: uid}}
	p := newPublisher(corev1client.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), func(context.Context) (*corev1.Node, error) { return n, nil },
		Options{Mode: Remove, Heartbeat: time.Hour, Log: slog.New(slog.DiscardHandler), Node: node.Options{CallLimit: time.Minute}})
	return func(part int, s summary) { p.publish(t.Context(), part, s, nil) }
}

func removed(count int) summary {
	return summary{count: count, totals: []v1alpha1.Total{{Kind: "k", Garbage: count, Removed: count, RemovedBytes: 10 * int64(count)}}}
}

func TestTheRunningTotal(t *testing.T) {
	var server reportServer
	expect := func(when string, total int64) {
		t.Helper()
		if got := server.status().Removals; got.Total != total || got.Bytes != 10*total || (got.LastTime != nil) != (total > 0) || got.Since.IsZero() {
			t.Errorf("%s: got %+v, want a total of %d", when, got, total)
		}
	}
	publish := server.startAgent(t, "first")
	publish(sweepPart, removed(0))
	expect("before any removal", 0)
	publish(sweepPart, removed(2))
	publish(repairPart, removed(1))
	publish(sweepPart, removed(2))
	expect("after two passes and a repair", 5)

	publish = server.startAgent(t, "first")
	server.failReads(true)
	publish(sweepPart, removed(1))
	expect("while a restarted agent cannot read the total", 5)
	server.failReads(false)
	publish(sweepPart, removed(1))
	publish(sweepPart, removed(0))
	expect("once it can", 7)

	server.startAgent(t, "second")(sweepPart, removed(0))
	expect("on a new Node of the same name", 0)
}

func TestAReportBeforeTheFirstPassIsNotClean(t *testing.T) {
	var server reportServer
	publish := server.startAgent(t, "uid")
	if publish(repairPart, summary{totals: []v1alpha1.Total{{Kind: "cni", Healthy: 3}}}); server.status().Mode != "" {
		t.Errorf("with nothing to say, it wrote %+v", server.status())
	}
	for _, waiting := range []string{"the CNI's pod to be ready", ""} {
		publish(repairPart, summary{waiting: waiting})
		if s := server.status(); s.CNIRepairWaiting != waiting || len(s.Unseen) != 1 || s.Unseen[0].Source != "sweep" {
			t.Errorf("waiting for %q, it wrote %+v", waiting, s)
		}
	}
	if publish(sweepPart, summary{}); len(server.status().Unseen) > 0 {
		t.Errorf("after the first pass, it wrote %+v", server.status())
	}
}

func TestTheHeartbeatFollowsAShortInterval(t *testing.T) {
	for interval, want := range map[time.Duration]time.Duration{
		time.Second: time.Minute, time.Minute: 6 * time.Minute, 5 * time.Minute: 30 * time.Minute, 24 * time.Hour: 30 * time.Minute,
	} {
		if got := DefaultHeartbeat(interval); got != want {
			t.Errorf("an interval of %s gives %s, want %s", interval, got, want)
		}
	}
}
