//go:build linux && bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// BenchmarkDrainUnderBudget moves 10 replicas under maxUnavailable: 1 to another node, with kubectl and then with swab.
func BenchmarkDrainUnderBudget(b *testing.B) {
	const replicas = 10
	labtest.RequireNodes(b)
	binary := fixture.Static(b)
	n := fixture.On(b, labtest.Start(b, lab.Options{Nodes: 2}), binary)
	n.Install("/proc/self/exe", stopwatch)
	b.ReportMetric(0, "ns/op")
	first, second := n.Lab.Nodes[0].Name, n.Lab.Nodes[1].Name
	w := fixture.Workloads{T: b, Lab: n.Lab, Namespace: metav1.NamespaceDefault}
	asAdmin(b, n, "kubectl", "cordon", second)
	w.Replicas("web", replicas)
	w.Budget("web", fixture.MaxUnavailable("web", 1), replicas)

	move := func(program, from, to string) float64 {
		asAdmin(b, n, "kubectl", "uncordon", to)
		w.AwaitBudget("web", replicas)
		took := asAdmin(b, n, program, "drain", from)
		if slices.ContainsFunc(w.Running("app=web", replicas), func(pod corev1.Pod) bool { return pod.Spec.NodeName != to }) {
			b.Fatalf("%s left pods on %s", program, from)
		}
		return took
	}
	kubectl := move("kubectl", first, second)
	swab := move(n.Binary, second, first)
	b.ReportMetric(kubectl, "s-kubectl")
	b.ReportMetric(swab, "s-swab")
	b.Logf("kubectl %.1f s, swab %.1f s", kubectl, swab)
	target(b, "x-kubectl", swab/kubectl, 1.0/3)
}

// BenchmarkDrainFullNode drains 110 pods, beside kubectl and beside the floor: every eviction sent at once.
func BenchmarkDrainFullNode(b *testing.B) {
	const pods, rounds = 110, 5
	n := startNode(b)
	empty := func(drain func() float64) float64 {
		asAdmin(b, n, "kubectl", "uncordon", n.Name)
		var specs []*corev1.Pod
		for i := range pods {
			specs = append(specs, n.Pod(fmt.Sprint("pod", i)))
		}
		n.Start(specs...)
		took := drain()
		left, err := n.Pods().List(b.Context(), metav1.ListOptions{})
		if n.Must(err); len(left.Items) > 0 {
			b.Fatalf("%d pods are left", len(left.Items))
		}
		return took
	}
	kubectl := empty(func() float64 { return asAdmin(b, n, "kubectl", "drain", n.Name, "--force") })
	var floors, drains []float64
	for range rounds {
		floors = append(floors, empty(func() float64 { return evictAtOnce(b, n) }))
		drains = append(drains, empty(func() float64 { return asAdmin(b, n, n.Binary, "drain", n.Name, "--force") }))
	}
	floor, swab := middle(floors), middle(drains)
	b.ReportMetric(kubectl, "s-kubectl")
	b.ReportMetric(floor, "s-floor")
	b.ReportMetric(swab, "s-swab")
	b.Logf("kubectl %.1f s, floor %.1f s, swab %.1f s", kubectl, floors, drains)
	target(b, "x-floor", swab/floor, 1.1)
}

// asAdmin gives the seconds that a command took.
func asAdmin(b *testing.B, n *fixture.Node, argv ...string) float64 {
	b.Helper()
	return measure(b, n, 0, append(argv, "--kubeconfig", n.Lab.Kubeconfig)...).Took.Seconds()
}

// evictAtOnce gives the seconds from the first eviction to the last pod's end.
func evictAtOnce(b *testing.B, n *fixture.Node) float64 {
	b.Helper()
	pods, events := fixture.Workloads{T: b, Lab: n.Lab, Namespace: metav1.NamespaceDefault}.Watch("")
	defer events.Stop()
	started := time.Now()
	var evictions errgroup.Group
	for _, pod := range pods {
		evictions.Go(func() error {
			return n.Pods().EvictV1(b.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}})
		})
	}
	for left := len(pods); left > 0; {
		select {
		case event, open := <-events.ResultChan():
			if !open {
				b.Fatal("the watch ended early")
			}
			if event.Type == watch.Deleted {
				left--
			}
		case <-time.After(2 * time.Minute):
			b.Fatalf("%d pods do not end; evictions: %v", left, evictions.Wait())
		}
	}
	n.Must(evictions.Wait())
	return time.Since(started).Seconds()
}
