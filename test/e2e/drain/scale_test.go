//go:build linux

package drain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// The nodes are stand-ins: Node objects with one pod each, which has no grace period and so needs no kubelet.
func TestAThousandNodesShareTheirWatchesAndQueueWithoutWrites(t *testing.T) {
	const nodes = 1000
	t.Parallel()
	l, ctx := labtest.Start(t, lab.Options{NoControllers: true, Audit: true}), t.Context()
	w := &env{T: t, Workloads: fixture.Workloads{T: t, Lab: l, Namespace: metav1.NamespaceDefault}, ctx: ctx, client: l.Client, pods: l.Client.CoreV1().Pods(metav1.NamespaceDefault)}
	w.ok(l.Client.CoreV1().ServiceAccounts(w.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, metav1.CreateOptions{}))
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range nodes {
		creating.Go(func() error {
			meta := metav1.ObjectMeta{Name: fmt.Sprintf("n%03d", i), Labels: map[string]string{"pool": "old"}}
			if _, err := l.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: meta}, metav1.CreateOptions{}); err != nil {
				return err
			}
			pod := &corev1.Pod{ObjectMeta: meta, Spec: fixture.Template("web", on(meta.Name)).Spec}
			if pod.Spec.TerminationGracePeriodSeconds = new(int64(0)); i == 0 {
				pod.Finalizers = []string{"example.com/backup"}
			}
			_, err := w.pods.Create(ctx, pod, metav1.CreateOptions{})
			return err
		})
	}
	w.must(creating.Wait())
	count := func() (watches, writes int, patches map[string]int) {
		requests, err := l.Requests("swab")
		w.must(err)
		patches = map[string]int{}
		for _, r := range requests {
			if path, _, _ := strings.Cut(r.URI, "?"); r.Verb == "watch" {
				watches++
			} else if !slices.Contains([]string{"get", "list"}, r.Verb) {
				if writes++; r.Verb == "patch" {
					patches[strings.TrimPrefix(path, "/api/v1/nodes/")]++
				}
			}
		}
		return watches, writes, patches
	}

	// The race detector would add minutes here, and the smaller tests run the same code with it.
	p := (&process{fixture.NewRun(t, l.Command(ctx, fixture.Static(t), "drain", "-l", "pool=old", "--force", "--concurrency=1", "-o", "json")), w}).start()
	p.says("example.com/backup")
	first := w.nodeNamed("n000").Annotations["swab.dev/drain-holder"]
	w.eventually("the first node's hold to be renewed", func() bool { return w.nodeNamed("n000").Annotations["swab.dev/drain-holder"] != first })
	_, _, patches := count()
	for name, times := range patches {
		if name != "n000" && times != 1 || len(patches) != nodes {
			t.Fatalf("%d nodes were patched, and the queued %s %d times; want only its cordon", len(patches), name, times)
		}
	}

	w.ok(w.pods.Patch(ctx, "n000", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{}))
	p.says("n250: pod").says("n500: pod").says("n750: pod").exits(0).ends("drained").reports("n999", removed)
	// A node costs its cordon, a hold and its release, three Events and an eviction.
	watches, writes, _ := count()
	if t.Logf("%d watches and %d writes", watches, writes); watches >= 10 || writes > 8*nodes {
		t.Errorf("%d watches and %d writes for %d nodes", watches, writes, nodes)
	}
}
