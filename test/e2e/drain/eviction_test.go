//go:build linux

package drain

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/test/fixture"
)

func (w *env) evictor() kube.Evictor { return kube.NewEvictor(w.client.CoreV1().RESTClient()) }

func (w *env) wantOutcome(got eviction.Result, want eviction.Outcome) {
	w.Helper()
	if got.Outcome != want || got.Done() != (got.Err == nil) {
		w.Fatalf("got %+v, want %s", got, want)
	}
}

func (w *env) budgetStatus(name string) policyv1.PodDisruptionBudgetStatus {
	w.Helper()
	budget, err := w.client.PolicyV1().PodDisruptionBudgets(w.Namespace).Get(w.ctx, name, metav1.GetOptions{})
	w.must(err)
	return budget.Status
}

func finalized(pod *corev1.PodTemplateSpec) { pod.Finalizers = []string{"example.com/backup"} }

func TestEvictionTellsBudgetsApart(t *testing.T) {
	w := newEnv(t)
	// broken is first, so that a controller which has counted the others has seen it too.
	broken, held, twice := w.pod("broken"), w.pod("held", slow), w.pod("twice")
	done := w.pod("done", app("held"), completed)
	w.Budget("held", fixture.MinAvailable("held", 1), 1)
	w.Budget("one", fixture.MinAvailable("twice", 0), 1)
	w.Budget("two", fixture.MinAvailable("twice", 0), 1)
	// The controller cannot count a ConfigMap's replicas, so this status never catches up.
	w.Budget("broken", fixture.MaxUnavailable("broken", 1), 0)
	var sent atomic.Int32
	counted := kube.NewEvictor(w.clientThrough(func(_ http.ResponseWriter, r *http.Request) bool {
		if isEviction(r) {
			sent.Add(1)
		}
		return false
	}).CoreV1().RESTClient())

	w.wantOutcome(counted.Evict(w.ctx, held, kube.EvictOptions{}), eviction.BudgetExhausted)
	w.wantOutcome(counted.Evict(w.ctx, twice, kube.EvictOptions{}), eviction.MultipleBudgets)
	stale := counted.Evict(w.ctx, broken, kube.EvictOptions{})
	w.wantOutcome(stale, eviction.BudgetStale)
	if stale.RetryAfter != 10*time.Second || sent.Load() != 3 {
		t.Errorf("%d requests for 3 evictions, and a Retry-After of %s", sent.Load(), stale.RetryAfter)
	}
	w.wantUntouched("held", "twice", "broken")

	// Finished, pending and terminating pods skip the budget.
	w.wantOutcome(counted.Evict(w.ctx, done, kube.EvictOptions{}), eviction.Accepted)
	w.wantOutcome(counted.Evict(w.ctx, w.create("pending", app("held"), on("")), kube.EvictOptions{}), eviction.Accepted)
	w.wantOutcome(counted.Delete(w.ctx, held, kube.EvictOptions{}), eviction.Accepted)
	w.wantOutcome(counted.Evict(w.ctx, held, kube.EvictOptions{}), eviction.Accepted)
}

func TestEvictionSparesANamesakeAndItsBudget(t *testing.T) {
	w := newEnv(t)
	old := w.pod("db")
	w.remove("db")
	for _, options := range []kube.EvictOptions{{}, {SkipLookup: true}} {
		w.wantOutcome(w.evictor().Evict(w.ctx, old, options), eviction.Gone)
	}
	w.wantOutcome(w.evictor().Delete(w.ctx, old, kube.EvictOptions{}), eviction.Gone)
	w.pod("db")
	w.Budget("db", fixture.MinAvailable("db", 0), 1)

	w.wantOutcome(w.evictor().Delete(w.ctx, old, kube.EvictOptions{}), eviction.Replaced)
	w.wantOutcome(w.evictor().Evict(w.ctx, old, kube.EvictOptions{}), eviction.Replaced)
	if status := w.budgetStatus("db"); len(status.DisruptedPods) > 0 {
		t.Errorf("a disruption was used: %+v", status)
	}
	w.wantOutcome(w.evictor().Evict(w.ctx, old, kube.EvictOptions{SkipLookup: true}), eviction.Replaced)
	if status := w.budgetStatus("db"); len(status.DisruptedPods) != 1 {
		t.Errorf("the server no longer uses a disruption on a failed precondition, so the lookup can go: %+v", status)
	}
	old.UID = ""
	w.wantOutcome(w.evictor().Evict(w.ctx, old, kube.EvictOptions{}), eviction.Refused)
	w.wantOutcome(w.evictor().Delete(w.ctx, old, kube.EvictOptions{}), eviction.Refused)
	w.wantUntouched("db")
}

func TestEvictionGracePeriodAndDryRun(t *testing.T) {
	w := newEnv(t)
	pod := w.pod("web", slow)
	w.wantOutcome(w.evictor().Evict(w.ctx, pod, kube.EvictOptions{DryRun: true}), eviction.Accepted)
	w.wantOutcome(w.evictor().Delete(w.ctx, pod, kube.EvictOptions{DryRun: true}), eviction.Accepted)
	w.wantUntouched("web")
	w.wantOutcome(w.evictor().Evict(w.ctx, pod, kube.EvictOptions{GracePeriodSeconds: new(int64(-1))}), eviction.Accepted)
	if grace := *w.get("web").DeletionGracePeriodSeconds; grace != 30 {
		t.Errorf("a negative grace period gave the pod %d s, not its own 30", grace)
	}
	w.wantOutcome(w.evictor().Delete(w.ctx, pod, kube.EvictOptions{GracePeriodSeconds: new(int64(0))}), eviction.Accepted)
	if w.get("web").UID != "" {
		t.Error("a grace period of 0 left the pod")
	}
}

func TestDrainHonoursLoadShedding(t *testing.T) {
	w := newEnv(t)
	pod := w.pod("web")
	times := make(chan time.Time, 100)
	shed := func(out http.ResponseWriter, r *http.Request) bool {
		if !isEviction(r) {
			return false
		}
		if times <- time.Now(); len(times) > 2 {
			return false
		}
		out.Header().Set("Retry-After", "2")
		http.Error(out, "Too many requests, please try again later.", http.StatusTooManyRequests)
		return true
	}
	w.wantOutcome(kube.NewEvictor(w.clientThrough(shed).CoreV1().RESTClient()).Evict(w.ctx, pod, kube.EvictOptions{}), eviction.Throttled)
	w.drain(w.through(shed)).exits(0).reports("web", removed)
	if _, refused, again := <-times, <-times, <-times; again.Sub(refused) < 2*time.Second {
		t.Errorf("asked again after %s", again.Sub(refused))
	}
}

func TestAProxysNotFoundIsNotAGonePod(t *testing.T) {
	w := newEnv(t)
	lost := kube.NewEvictor(w.clientThrough(func(out http.ResponseWriter, r *http.Request) bool {
		http.NotFound(out, r)
		return true
	}).CoreV1().RESTClient())
	pod := w.pod("web")
	w.wantOutcome(lost.Evict(w.ctx, pod, kube.EvictOptions{}), eviction.Failed)
	w.wantOutcome(lost.Delete(w.ctx, pod, kube.EvictOptions{}), eviction.Failed)
}

func TestDrainWaitsForATerminatingNamespace(t *testing.T) {
	w := newEnv(t)
	pod := w.pod("web", slow)
	w.must(w.client.CoreV1().Namespaces().Delete(w.ctx, w.Namespace, metav1.DeleteOptions{}))
	w.eventually("admission to see the namespace terminating", func() bool {
		return w.evictor().Evict(w.ctx, pod, kube.EvictOptions{DryRun: true}).Outcome == eviction.NamespaceTerminating
	})
	p := w.drain().says("pod " + w.Namespace + "/web: ")
	w.remove("web")
	p.exits(0).reports("web", "garbage InOrder gone")
}

func TestDrainWaitsWhileAWebhookMovesThePod(t *testing.T) {
	w := newEnv(t)
	pod := w.pod("kafka")
	w.refuseEvictions(pod, metav1.Status{Message: "the operator will \x1b[31mmove it"})
	w.drain("--dry-run").exits(0)
	w.drain("--dry-run=server").exits(3).reports("kafka", "stuck RequestRefused", "the operator will")

	p := w.drain("--force-after=1ms").says(`the operator will \x1b[31mmove it`)
	w.eventually("a retry", func() bool { return w.requests("create", "pods/kafka/eviction") > 2 })
	w.wantUntouched("kafka")
	w.remove("kafka")
	p.exits(0).reports("kafka", "garbage InOrder gone")
}
