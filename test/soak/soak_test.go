//go:build linux && soak

// Package soak churns pods on two nodes under faults, with every part of swab at work and a referee watching.
package soak

import (
	"context"
	"flag"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/soak/check"
)

var (
	duration = flag.Duration("duration", 2*time.Minute, "how long pods churn and faults are injected, at least")
	seed     = flag.Uint64("seed", 1, "chooses the workloads, the leaks and the faults")
)

// A slow machine goes on past the duration until it has covered as much as a quick one would.
const (
	lifecyclesPerMinute = 100
	faultsPerMinute     = 5
	longestStretch      = 5
)

func TestMain(m *testing.M) { fixture.Main(m.Run) }

type soak struct {
	t *testing.T
	*lab.Lab
	binary string
	nodes  []*node
	// api is what swab talks to, in place of the API server.
	api        *faultyAPI
	controller *daemon

	record *check.Record
	pods   *check.Pods
	faults counter
	// killedSurges counts the drains that were killed with a count raised.
	killedSurges atomic.Int64
	// stopping counts the pods that are terminating.
	stopping atomic.Int64
	// survivors names the ConfigMaps that still have an owner.
	survivors []string
}

func TestSoak(t *testing.T) {
	s := setUp(t)
	defer s.reportViolations()
	watching, stopWatching := context.WithCancel(t.Context())
	var referees sync.WaitGroup
	defer referees.Wait()
	defer stopWatching()
	referees.Go(func() { s.pods.Follow(watching, s.Client.CoreV1().Pods(metav1.NamespaceDefault)) })
	for _, n := range s.nodes {
		referees.Go(func() { n.referee.Follow(watching) })
	}
	s.startLongRunning()
	began := time.Now()
	s.runUnderFaults()
	t.Logf("seed %d, %s: %d pod lifecycles, %d evictions under the budget, %d faults: %s",
		*seed, time.Since(began).Round(time.Second), s.pods.Lifecycles.Load(), s.pods.Disruptions.Load(), s.faults.sum(), &s.faults)
	s.verify()
}

func setUp(t *testing.T) *soak {
	labtest.RequireNodes(t)
	s := &soak{t: t, binary: fixture.Static(t), record: check.NewRecord()}
	s.pods = &check.Pods{Record: s.record, Guarded: guarded, MinAvailable: guardedMinimum}
	s.Lab = labtest.Start(t, lab.Options{Nodes: 2, ManagerFlags: []string{
		"--controllers=*,-garbage-collector-controller,-pod-garbage-collector-controller", "--kube-api-qps=200", "--kube-api-burst=400",
	}})
	s.api = newFaultyAPI(t, s.Lab)
	// After the faults, the kubelets and swab may all be backing off, and have much to catch up on.
	first := fixture.On(t, s.Lab, s.binary).Within(3 * time.Minute)
	s.nodes = []*node{s.prepare(first), s.prepare(first.Peer(2))}
	s.controller = s.supervise("controller", s.Command, s.binary, "controller", "--enable-garbage-collector",
		"--enable-pod-gc", "--delete-succeeded-after=10s", "--pod-gc-interval=2s", "--drain-on=cordon", "--leader-elect=false")
	return s
}

// reportViolations adds what the agents removed of each pod that a violation names.
func (s *soak) reportViolations() {
	for _, violation := range s.record.Violations() {
		s.t.Error(violation)
		for _, n := range s.nodes {
			for _, removal := range s.record.Removals(n.agent.text()) {
				if removal.Pod != "" && strings.Contains(violation, path.Base(removal.Pod)) {
					s.t.Logf("%s: %+v", n.Name, removal)
				}
			}
		}
	}
}

func random(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

// runUnderFaults returns once the run has covered enough, and every fault has ended.
func (s *soak) runUnderFaults() {
	ctx, stop := context.WithCancel(s.t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for i := range churners {
		workers.Go(func() { s.churn(ctx, i, random(i)) })
	}
	workers.Go(func() { s.countStopping(ctx) })
	workers.Go(func() { s.injectFaults(ctx, random(-1), s.clusterFaults()) })
	workers.Go(func() {
		defer stop()
		s.awaitCoverage(ctx)
	})
	s.injectFaults(ctx, random(-2), s.nodeFaults())
}

func (s *soak) awaitCoverage(ctx context.Context) {
	began, kinds := time.Now(), len(s.nodeFaults())+len(s.clusterFaults())
	for seconds := 1; backoff.Sleep(ctx, time.Second) && len(s.record.Violations()) == 0; seconds++ {
		elapsed, lifecycles, faults := time.Since(began), s.pods.Lifecycles.Load(), s.faults.sum()
		switch {
		case elapsed >= *duration && float64(lifecycles) >= lifecyclesPerMinute*duration.Minutes() &&
			float64(faults) >= faultsPerMinute*duration.Minutes() && s.faults.kinds() == kinds && s.pods.Disruptions.Load() > 0 && s.killedSurges.Load() > 0:
			return
		case elapsed > longestStretch*max(*duration, 2*time.Minute):
			s.t.Errorf("%s covered only %d lifecycles, %d evictions and these faults: %s", elapsed, lifecycles, s.pods.Disruptions.Load(), &s.faults)
			return
		case seconds%60 == 0:
			s.t.Logf("%s: %d lifecycles, %d faults", elapsed.Round(time.Second), lifecycles, faults)
		}
	}
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}
