//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

const podsPerNode = 30

// BenchmarkScale runs the controller and swab scan on a tenth of the largest cluster that Kubernetes supports, and on all of it.
func BenchmarkScale(b *testing.B) {
	s := startCluster(b, lab.Options{NoControllers: true})
	_, err := s.Client.CoreV1().ServiceAccounts(benchNamespace).Create(b.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	s.must(err)
	made := 0
	for _, nodes := range []int{500, 5_000} {
		s.inParallel(nodes-made, func(ctx context.Context, i int) error { return s.addNode(ctx, made+i) })
		made = nodes
		objects := nodes * (podsPerNode + 2)
		var lists, scans []run
		for range 3 {
			scan, _ := s.timeSwab("scan")
			lists, scans = append(lists, s.bareList(objects)), append(scans, scan)
		}
		bare, scan := median(lists), median(scans)
		if nodes == 5_000 {
			target(b, "x-list", scan.Took.Seconds()/bare.Took.Seconds(), 1.15)
		}
		ready, peak := s.timeController(objects)
		b.Logf("%d nodes, %d pods: a bare list takes %.1f s; the scan %.1f s and %.0f MiB; the controller is ready in %.1f s, with %.0f MiB",
			nodes, nodes*podsPerNode, bare.Took.Seconds(), scan.Took.Seconds(), scan.PeakMiB, ready.Seconds(), peak)
	}
}

// addNode makes a Node, a ReplicaSet and its pods. No kubelet gives them a status.
func (s *cluster) addNode(ctx context.Context, number int) error {
	core, node, app := s.core, fmt.Sprint("node-", number), fmt.Sprint("app-", number)
	if _, err := core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	template := fixture.Template(app, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.AutomountServiceAccountToken = nil
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	})
	owner, err := s.Client.AppsV1().ReplicaSets(benchNamespace).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(podsPerNode)), Selector: fixture.App(app), Template: template},
	}, metav1.CreateOptions{})
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Spec.NodeName = node
	for i := 0; i < podsPerNode && err == nil; i++ {
		pod.Name, pod.OwnerReferences = fmt.Sprint(app, "-", i), []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
		_, err = core.Pods(benchNamespace).Create(ctx, pod, metav1.CreateOptions{})
	}
	return err
}

// timeController turns every feature on, and reads the peak of memory once the pod collector has made a pass.
func (s *cluster) timeController(objects int) (ready time.Duration, peak float64) {
	began := time.Now()
	pid, stop := s.startSwab("--enable-pod-gc", "--delete-succeeded-after=1h", "--drain-on=cordon")
	defer stop()
	s.awaitPage("8081/readyz", func(page string) bool { return strings.TrimSpace(page) == "ok" })
	ready = time.Since(began)
	s.awaitPage("8080/metrics", func(page string) bool {
		return fixture.MetricIn(page, "swab_gc_objects") >= float64(objects) && fixture.MetricIn(page, `swab_podgc_passes_total{view="full"}`) > 0
	})
	return ready, s.residentMiB(pid, "swab", "VmHWM")
}

func (s *cluster) awaitPage(portAndPath string, wanted func(page string) bool) {
	request, err := http.NewRequestWithContext(s.b.Context(), http.MethodGet, "http://127.0.0.1:"+portAndPath, nil)
	s.must(err)
	transport := &http.Transport{DialContext: s.Config.Dial, DisableKeepAlives: true}
	var page []byte
	for deadline := time.Now().Add(10 * time.Minute); !wanted(string(page)); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.b.Fatalf("%s says: %s", portAndPath, page)
		}
		if response, err := transport.RoundTrip(request); err == nil {
			page, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
	}
}
