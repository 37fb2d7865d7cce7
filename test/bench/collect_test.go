//go:build linux

package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab"
)

// BenchmarkCollectRate deletes an owner and times its dependents, under each collector in turn and with bare DELETEs.
func BenchmarkCollectRate(b *testing.B) {
	const dependents, fewDependents, rounds = 3_000, 400, 5
	s := newCollectStage(b, lab.Options{Audit: true})

	s.startBuiltIn()
	byDefault, _ := s.cascade(fewDependents, "kube-controller-manager")

	var swab, lifted, bare, swabRequests, liftedRequests, overLifted, overBare []float64
	for round := range rounds {
		s.startBuiltIn("--kube-api-qps=100000", "--kube-api-burst=100000")
		rate, requests := s.cascade(dependents, "kube-controller-manager")
		lifted, liftedRequests = append(lifted, rate), append(liftedRequests, requests)
		s.stopBuiltIn()

		_, stop := s.startSwab()
		rate, requests = s.cascade(dependents, "swab")
		swab, swabRequests = append(swab, rate), append(swabRequests, requests)
		stop()

		bare = append(bare, s.bareDeletes(dependents))
		overLifted, overBare = append(overLifted, rate/lifted[round]), append(overBare, rate/bare[round])
	}
	b.Logf("objects a second in each round: swab %.0f, limit lifted %.0f, bare %.0f", swab, lifted, bare)
	middle := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[rounds/2] }
	b.ReportMetric(byDefault, "objects/s-kcm-default")
	b.ReportMetric(middle(lifted), "objects/s-kcm-lifted")
	b.ReportMetric(middle(bare), "objects/s-bare")
	b.ReportMetric(middle(swab), "objects/s-swab")
	b.ReportMetric(middle(liftedRequests), "requests/object-kcm")
	target(b, "requests/object-swab", slices.Max(swabRequests), 1.05)
	s.reach("x-kcm-lifted", middle(overLifted), 1.3)
	s.reach("x-bare", middle(overBare), 0.9)
}

// reach reports a figure, and fails the benchmark if it is below its target.
func (s *collectStage) reach(unit string, got, least float64) {
	s.b.Helper()
	s.b.ReportMetric(got, unit)
	if got < least {
		s.b.Errorf("missed: %.2f %s, and the target is at least %g", got, unit, least)
	}
}

// fan makes an owner with dependents, and gives the function that deletes the owner.
func (s *collectStage) fan(dependents int) (deleteOwner func()) {
	owner, err := s.create(s.b.Context(), "owner", nil)
	s.must(err)
	s.inParallel(dependents, func(ctx context.Context, i int) error {
		_, err := s.create(ctx, fmt.Sprint("dependent-", i), owner)
		return err
	})
	return func() { s.must(s.maps.Delete(s.b.Context(), owner.Name, metav1.DeleteOptions{})) }
}

// cascade counts every request that the collector makes meanwhile, whatever it is for.
func (s *collectStage) cascade(dependents int, userAgent string) (perSecond, requestsEach float64) {
	deleteOwner := s.fan(dependents)
	s.awaitCollector()
	before, err := s.Requests(userAgent)
	s.must(err)
	began := time.Now()
	deleteOwner()
	s.awaitNone("")
	took := time.Since(began)
	after, err := s.Requests(userAgent)
	s.must(err)
	requests := len(after) - len(before)
	if requests < dependents {
		s.b.Fatalf("%s made %d requests, so something else deleted the %d dependents", userAgent, requests, dependents)
	}
	return float64(dependents) / took.Seconds(), float64(requests) / float64(dependents)
}

func (s *collectStage) bareDeletes(dependents int) (perSecond float64) {
	deleteOwner := s.fan(dependents)
	began := time.Now()
	deleteOwner()
	s.inParallel(dependents, func(ctx context.Context, i int) error {
		return s.maps.Delete(ctx, fmt.Sprint("dependent-", i), metav1.DeleteOptions{})
	})
	return float64(dependents) / time.Since(began).Seconds()
}

// BenchmarkCollectMemory starts each collector on 100,000 objects, nine in ten of which have an owner, and leaves both idle.
func BenchmarkCollectMemory(b *testing.B) {
	const objects, family, idle = 100_000, 10, 3 * time.Minute
	s := newCollectStage(b, lab.Options{})
	s.inParallel(objects/family, func(ctx context.Context, i int) error {
		var owner *corev1.ConfigMap
		for member := range family {
			created, err := s.create(ctx, fmt.Sprintf("family-%d-member-%d", i, member), owner)
			if err != nil {
				return err
			}
			if member == 0 {
				owner = created
			}
		}
		return nil
	})

	// swab goes first and alone, so that the canary shows it to be at work. Had the other not read everything, it would only look smaller.
	swab, stop := s.startSwab()
	defer stop()
	s.awaitCollector()
	swabIdleUntil := time.Now().Add(idle)
	s.startBuiltIn()
	builtInIdleUntil := time.Now().Add(idle + 30*time.Second) // It is healthy before it has read everything.

	time.Sleep(time.Until(swabIdleUntil))
	swabPeak, swabIdle := s.residentMiB(swab, "swab", "VmHWM"), s.residentMiB(swab, "swab", "VmRSS")
	time.Sleep(time.Until(builtInIdleUntil))
	builtInPeak, builtInIdle := s.residentMiB(s.ManagerPID(), "kube-controller", "VmHWM"), s.residentMiB(s.ManagerPID(), "kube-controller", "VmRSS")

	// swab must have kept the graph, and not merely have been small.
	s.stopBuiltIn()
	s.must(s.maps.Delete(b.Context(), "family-0-member-0", metav1.DeleteOptions{}))
	s.awaitNone("metadata.name=family-0-member-1")

	b.Logf("MiB at peak and idle: swab %.0f and %.0f, kube-controller-manager %.0f and %.0f", swabPeak, swabIdle, builtInPeak, builtInIdle)
	target(b, "x-peak", swabPeak/builtInPeak, 0.5)
	target(b, "x-idle", swabIdle/builtInIdle, 0.5)
}
