//go:build linux && soak

package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// A fault returns once it is over. Its pauses are how long it lasts.
type fault struct {
	name   string
	inject func(r *rand.Rand) error
}

// injectFaults goes through the faults in shuffled rounds, so that each comes up even in a short run.
func (s *soak) injectFaults(ctx context.Context, r *rand.Rand, faults []fault) {
	for {
		for _, i := range r.Perm(len(faults)) {
			if !backoff.Sleep(ctx, between(r, 4*time.Second, 12*time.Second)) {
				return
			}
			if err := faults[i].inject(r); err != nil {
				s.record.Violation("the fault %q could not be undone: %v", faults[i].name, err)
			}
			s.faults.add(faults[i].name)
		}
	}
}

// nodeFaults plant leaks too, since nothing else takes a node down meanwhile.
func (s *soak) nodeFaults() []fault {
	ctx := s.t.Context()
	on := func(name string, inject func(*node, *rand.Rand) error) fault {
		return fault{name, func(r *rand.Rand) error {
			n := s.nodes[r.IntN(len(s.nodes))]
			err := inject(n, r)
			n.plantLeaks(r)
			n.plantShimsAndMounts()
			n.plantHostPort(r)
			return err
		}}
	}
	return []fault{
		on("runtime restart", func(n *node, r *rand.Rand) error {
			err := n.StopRuntime(ctx)
			time.Sleep(between(r, 0, 3*time.Second))
			return errors.Join(err, n.StartRuntime(ctx))
		}),
		on("partition", func(n *node, r *rand.Rand) error {
			err := n.SetConnected(false)
			s.orphanAPod(n)
			time.Sleep(between(r, 2*time.Second, 10*time.Second))
			return errors.Join(err, n.SetConnected(true))
		}),
		on("kubelet stop", s.stopKubelet),
		on("reboot", func(n *node, _ *rand.Rand) error {
			n.referee.Power.Add(1)
			defer n.referee.Power.Add(1)
			return n.Reboot(ctx)
		}),
		on("agent killed", func(n *node, _ *rand.Rand) error {
			n.agent.kill()
			return nil
		}),
	}
}

// stopKubelet leaves the agent alone with an orphan that runs, and with dead ones that come of age.
func (s *soak) stopKubelet(n *node, r *rand.Rand) error {
	if err := n.StopKubelet(s.t.Context()); err != nil {
		return err
	}
	s.plantSandbox(n)
	// What the kubelet has already told to stop may take a while to obey, and that is not swab's doing.
	time.Sleep(runtimeRequestTimeout)
	n.referee.Kubelet.Add(1)
	s.orphanAPod(n)
	time.Sleep(minAge - runtimeRequestTimeout + between(r, 6*time.Second, 10*time.Second))
	n.referee.Kubelet.Add(1)
	return n.StartKubelet(s.t.Context())
}

// orphanAPod gives up if the API server is down.
func (s *soak) orphanAPod(n *node) {
	_ = n.Pods().DeleteCollection(s.t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{
		LabelSelector: "app=" + expendable, FieldSelector: "spec.nodeName=" + n.Name,
	})
}

func (s *soak) clusterFaults() []fault {
	answer := func(code int) fault {
		return fault{fmt.Sprint(code), func(r *rand.Rand) error {
			s.api.injectFor(refuse(code), between(r, 3*time.Second, 7*time.Second))
			return nil
		}}
	}
	return []fault{
		answer(http.StatusForbidden), answer(http.StatusTooManyRequests),
		{"hung replies", func(r *rand.Rand) error {
			s.api.injectFor(hang(between(r, 5*time.Second, 15*time.Second)), 4*time.Second)
			return nil
		}},
		{"API server restart", func(*rand.Rand) error { return errors.Join(s.StopAPIServer(), s.StartAPIServer(s.t.Context())) }},
		{"controller killed", func(r *rand.Rand) error {
			err := s.orphanObjects()
			time.Sleep(between(r, 0, 30*time.Millisecond))
			s.controller.kill()
			return err
		}},
		{"drain killed", s.killADrain},
		{"surge killed", s.killASurge},
	}
}

func (s *soak) killADrain(r *rand.Rand) error {
	// A run has to see an eviction under the budget, and earlier drains may have moved all of its pods to one node.
	name := cmp.Or(s.nodeServing(guarded), s.nodes[r.IntN(len(s.nodes))].Name)
	drain := []string{"drain", name, "--kubeconfig=" + s.api.kubeconfig, "--force", "--delete-emptydir-data", "--timeout=10s"}
	killed, cancel := context.WithTimeout(s.t.Context(), between(r, 100*time.Millisecond, 2*time.Second))
	defer cancel()
	_ = s.Command(killed, s.binary, drain...).Run()

	return errors.Join(s.drainAgain(drain), s.undrain(name))
}

// killASurge kills a drain while it has a count raised. Half the time, undrain alone has to put that back.
func (s *soak) killASurge(r *rand.Rand) error {
	name := s.nodeServing("single")
	if name == "" {
		return nil
	}
	drain := []string{"drain", name, "--kubeconfig=" + s.api.kubeconfig, "--pod-selector=app in (single, pair, " + guarded + ")", "--timeout=10s"}
	running, kill := context.WithTimeout(s.t.Context(), 10*time.Second)
	defer kill()
	command := s.Command(running, s.binary, drain...)
	if err := command.Start(); err != nil {
		return err
	}
	raised := func() bool {
		d, err := s.deployments().Get(s.t.Context(), "single", metav1.GetOptions{})
		return err == nil && *d.Spec.Replicas > surging["single"]
	}
	for !raised() && backoff.Sleep(running, 20*time.Millisecond) {
		continue
	}
	time.Sleep(between(r, 0, 2*time.Second))
	kill()
	if _ = command.Wait(); raised() {
		s.killedSurges.Add(1)
	}
	var err error
	if r.IntN(2) == 0 {
		err = s.drainAgain(drain)
	}
	return errors.Join(err, s.undrain(name))
}

// nodeServing is empty if the app has no ready pod, or if that cannot be read.
func (s *soak) nodeServing(app string) string {
	pods, err := s.nodes[0].Pods().List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return fixture.Serving(&pod) }); err == nil && i >= 0 {
		return pods.Items[i].Spec.NodeName
	}
	return ""
}

func (s *soak) drainAgain(args []string) error {
	again := s.Command(s.t.Context(), s.binary, args...)
	// Beside the other faults, the API server may be slow to answer just as the time runs out.
	if out, err := again.CombinedOutput(); err != nil && again.ProcessState.ExitCode() != 3 && !strings.Contains(string(out), "the API server does not answer") {
		return fmt.Errorf("the second drain: %w: %s", err, out)
	}
	return nil
}

func (s *soak) undrain(name string) error {
	if out, err := s.Command(s.t.Context(), s.binary, "undrain", name, "--kubeconfig="+s.api.kubeconfig).CombinedOutput(); err != nil {
		return fmt.Errorf("undrain: %w: %s", err, out)
	}
	return nil
}

// faultyAPI stands between swab and the API server.
type faultyAPI struct {
	kubeconfig string
	fault      atomic.Pointer[fixture.Relayer]
}

func newFaultyAPI(t *testing.T, l *lab.Lab) *faultyAPI {
	api := &faultyAPI{}
	api.kubeconfig = fixture.Relay(t, l, l.Config, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		// A server that refuses everything would stop a pass at its first request, and so test little.
		if fault := api.fault.Load(); fault != nil && r.URL.Path != "/readyz" && r.URL.Path != "/api/v1/nodes/node1" {
			(*fault)(w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	})
	return api
}

func (api *faultyAPI) injectFor(fault fixture.Relayer, length time.Duration) {
	api.fault.Store(&fault)
	time.Sleep(length)
	api.fault.Store(nil)
}

func refuse(code int) fixture.Relayer {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(code)
	}
}

// hang holds each answer back, so that it is stale if it arrives at all.
func hang(length time.Duration) fixture.Relayer {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.URL.Query().Has("watch") {
			backoff.Sleep(r.Context(), length)
			pass.ServeHTTP(w, r)
			return
		}
		fixture.AnswerLate(w, r, pass, func() { backoff.Sleep(r.Context(), length) })
	}
}
