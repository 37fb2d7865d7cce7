//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/test/lab"
)

// BenchmarkCollectRate deletes an owner and times its dependents, under each collector in turn and with bare DELETEs.
func BenchmarkCollectRate(b *testing.B) {
	const dependents, fewDependents, rounds = 3_000, 400, 21
	s := startCluster(b, lab.Options{Audit: true})

	s.startBuiltIn()
	byDefault, _ := s.collected(fewDependents, "kube-controller-manager")

	var swab, lifted, bare, overBareHTTP1, swabRequests, liftedRequests, overLifted, overBare []float64
	for round := range rounds {
		s.startBuiltIn("--kube-api-qps=100000", "--kube-api-burst=100000")
		rate, requests := s.collected(dependents, "kube-controller-manager")
		lifted, liftedRequests = append(lifted, rate), append(liftedRequests, requests)
		s.stopBuiltIn()

		_, stop := s.startSwab()
		rate, requests = s.collected(dependents, "swab")
		swab, swabRequests = append(swab, rate), append(swabRequests, requests)
		stop()

		bare = append(bare, s.bareDeletes(dependents, s.maps))
		overBareHTTP1 = append(overBareHTTP1, rate/s.bareDeletes(dependents, s.connect("http/1.1").ConfigMaps(benchNamespace)))
		overLifted, overBare = append(overLifted, rate/lifted[round]), append(overBare, rate/bare[round])
	}
	b.Logf("objects a second in each round: swab %.0f, limit lifted %.0f, bare %.0f", swab, lifted, bare)
	b.ReportMetric(byDefault, "objects/s-kcm-default")
	b.ReportMetric(middle(lifted), "objects/s-kcm-lifted")
	b.ReportMetric(middle(bare), "objects/s-bare")
	b.ReportMetric(middle(swab), "objects/s-swab")
	b.ReportMetric(middle(liftedRequests), "requests/object-kcm")
	b.Logf("the built-in collector makes %.2f requests for each, and by default takes %.0f a second", middle(liftedRequests), byDefault)
	b.Logf("%.0f objects a second: %.2f of bare DELETEs, and %.2f of those over HTTP/1.1", middle(swab), middle(overBare), middle(overBareHTTP1))
	target(b, "requests/object-swab", slices.Max(swabRequests), 1.05)
	s.targetAtLeast("x-kcm-lifted", middle(overLifted), 1.3)
	s.targetAtLeast("x-bare", middle(overBare), 0.9)
}

// targetAtLeast reports a figure, and fails the benchmark if it is below its target.
func (s *cluster) targetAtLeast(unit string, got, least float64) {
	s.b.Helper()
	s.b.ReportMetric(got, unit)
	if got < least {
		s.b.Errorf("missed: %.2f %s, and the target is at least %g", got, unit, least)
	}
}

// createDependents makes an owner with dependents, and gives the function that deletes the owner.
func (s *cluster) createDependents(dependents int) (deleteOwner func()) {
	owner, err := s.create(s.b.Context(), "owner", nil)
	s.must(err)
	s.inParallel(dependents, func(ctx context.Context, i int) error {
		_, err := s.create(ctx, fmt.Sprint("dependent-", i), owner)
		return err
	})
	return func() { s.must(s.maps.Delete(s.b.Context(), owner.Name, metav1.DeleteOptions{})) }
}

// cascade times the deletions that begin sets off, and counts every request that their client makes meanwhile.
// The end is taken from the audit log, because polling for it would load the server that is being timed.
func (s *cluster) cascade(dependents int, userAgent string, begin func()) (perSecond, requestsEach float64) {
	began := time.Now()
	begin()
	s.awaitNone("", time.Second)
	all, err := s.Requests(userAgent)
	s.must(err)
	var ended time.Time
	var requests, deleted int
	for _, r := range all {
		if r.Ended.Before(began) {
			continue
		}
		requests++
		if r.Verb == "delete" && r.Code == http.StatusOK && strings.Contains(r.URI, "/dependent-") {
			if deleted++; r.Ended.After(ended) {
				ended = r.Ended
			}
		}
	}
	if deleted != dependents {
		s.b.Fatalf("%s deleted %d of the %d dependents", userAgent, deleted, dependents)
	}
	return float64(dependents) / ended.Sub(began).Seconds(), float64(requests) / float64(dependents)
}

func (s *cluster) collected(dependents int, userAgent string) (perSecond, requestsEach float64) {
	deleteOwner := s.createDependents(dependents)
	s.awaitCollector()
	return s.cascade(dependents, userAgent, deleteOwner)
}

func (s *cluster) bareDeletes(dependents int, maps corev1client.ConfigMapInterface) (perSecond float64) {
	deleteOwner := s.createDependents(dependents)
	perSecond, _ = s.cascade(dependents, benchUserAgent, func() {
		deleteOwner()
		s.inParallel(dependents, func(ctx context.Context, i int) error {
			return maps.Delete(ctx, fmt.Sprint("dependent-", i), metav1.DeleteOptions{})
		})
	})
	return perSecond
}

// BenchmarkCollectMemory starts each collector on 100,000 objects, nine in ten of which have an owner, and leaves both idle.
func BenchmarkCollectMemory(b *testing.B) {
	const objects, family, idle = 100_000, 10, 3 * time.Minute
	s := startCluster(b, lab.Options{})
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
	s.awaitNone("metadata.name=family-0-member-1", 50*time.Millisecond)

	b.Logf("MiB at peak and idle: swab %.0f and %.0f, kube-controller-manager %.0f and %.0f", swabPeak, swabIdle, builtInPeak, builtInIdle)
	target(b, "x-peak", swabPeak/builtInPeak, 0.5)
	target(b, "x-idle", swabIdle/builtInIdle, 0.5)
}
