package gc_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

// createNamespace makes a namespace with a claim, and a pod on a node that uses it.
func createNamespace(t *testing.T, l *lab.Lab, namespace, node string) {
	ctx, core, create := t.Context(), l.Client.CoreV1(), metav1.CreateOptions{}
	must(core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, create))
	must(core.ServiceAccounts(namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, create))
	claim := must(core.PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, create))
	if !slices.Contains(claim.Finalizers, "kubernetes.io/pvc-protection") {
		t.Fatal("the claim is not protected, so the test would show nothing")
	}
	must(core.Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: corev1.PodSpec{
			NodeName: node, Containers: []corev1.Container{{Name: "main", Image: lab.Image}},
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}},
		},
	}, create))
}

// lostRoute answers for one path as a proxy does that has no route to it.
type lostRoute struct {
	pass   http.RoundTripper
	path   string
	routed *atomic.Bool
}

func (l lostRoute) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.routed.Load() || !strings.HasSuffix(r.URL.Path, l.path) {
		return l.pass.RoundTrip(r)
	}
	return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{"Content-Type": {"text/plain"}}, Body: http.NoBody}, nil
}

func finishesNamespaces(t *testing.T, l *lab.Lab) {
	ctx, core := t.Context(), l.Client.CoreV1()
	for namespace, node := range map[string]string{"plain": "fake", "pinned": "fake", "running": "real", "unseen": "hidden", "waiting": "leaseless", "was-started": "deleted", "bystander": "fake"} {
		createNamespace(t, l, namespace, node)
	}
	must(core.ConfigMaps("pinned").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "pin", Finalizers: []string{"example.com/pin"}}}, metav1.CreateOptions{}))
	must(core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "leaseless"}}, metav1.CreateOptions{}))
	setStart := func(value string) {
		must(core.Pods("was-started").Patch(ctx, "web", types.MergePatchType, []byte(`{"status": {"startTime": `+value+`}}`), metav1.PatchOptions{}, "status"))
	}
	setStart(`"2026-01-01T00:00:00Z"`)
	// A lease stands in for a kubelet.
	leases := l.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	must(leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "real"}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(time.Now().Add(time.Hour)))},
	}, metav1.CreateOptions{}))

	var routed atomic.Bool
	config := rest.CopyConfig(l.Config)
	config.Wrap(func(pass http.RoundTripper) http.RoundTripper { return lostRoute{pass, "/leases/hidden", &routed} })
	t.Cleanup(must(gc.Start(ctx, config, gc.Options{FinishNamespaces: true})).Wait)
	for _, namespace := range []string{"plain", "pinned", "running", "unseen", "waiting", "was-started"} {
		check(core.Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}))
	}
	awaitLeft := func(want ...string) {
		t.Helper()
		labtest.Eventually(t, fmt.Sprint("only ", want), func() error {
			var got []string
			for _, namespace := range must(core.Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Terminating"})).Items {
				got = append(got, namespace.Name)
			}
			for _, pod := range must(core.Pods("").List(ctx, metav1.ListOptions{})).Items {
				got = append(got, pod.Namespace+"/pod")
			}
			for _, claim := range must(core.PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})).Items {
				got = append(got, claim.Namespace+"/claim")
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("there are %v", got)
			}
			return nil
		})
	}
	for _, cause := range []string{"example.com/pin", " running/", " waiting/", " was-started/", "the Lease of node hidden"} {
		labtest.Eventually(t, "an Event that names "+cause, func() error {
			events := must(core.Events("default").List(ctx, metav1.ListOptions{FieldSelector: "reason=NamespaceHeld"})).Items
			if !slices.ContainsFunc(events, func(e corev1.Event) bool { return strings.Contains(e.Message, cause) }) {
				return fmt.Errorf("there are %v", events)
			}
			return nil
		})
	}
	awaitLeft("pinned", "running", "unseen", "waiting", "was-started", "bystander/pod", "running/pod", "unseen/pod", "waiting/pod", "was-started/pod",
		"bystander/claim", "running/claim", "unseen/claim", "waiting/claim", "was-started/claim")

	must(core.ConfigMaps("pinned").Patch(ctx, "pin", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{}))
	check(leases.Delete(ctx, "real", metav1.DeleteOptions{}))
	check(core.Nodes().Delete(ctx, "leaseless", metav1.DeleteOptions{}))
	setStart("null")
	routed.Store(true)
	awaitLeft("bystander/pod", "bystander/claim")
}
