package kube_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube"
)

// receiver answers every request with a status code, and collects the paths and the bodies.
type receiver[T any] struct {
	code   int
	reason metav1.StatusReason
	paths  []string
	bodies []T
}

func (r *receiver[T]) connect(t *testing.T) *kube.Clientset {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var body T
		if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		r.paths, r.bodies = append(r.paths, request.URL.Path), append(r.bodies, body)
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		w.WriteHeader(r.code)
		if r.code < http.StatusBadRequest {
			fmt.Fprint(w, "{}")
		} else {
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q}`, r.code, r.reason)
		}
	}))
	t.Cleanup(server.Close)
	clients, err := kube.New(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return clients
}

func TestRecorderWritesAnEventAboutANode(t *testing.T) {
	r := receiver[corev1.Event]{code: http.StatusCreated}
	node := kube.NodeReference(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1"}})
	if err := (kube.Recorder{Client: r.connect(t).CoreV1(), Part: "drain"}).Record(t.Context(), node, corev1.EventTypeNormal, "Drained", strings.Repeat("é", 2000)); err != nil {
		t.Fatal(err)
	}
	got := r.bodies[0]
	want := corev1.Event{
		TypeMeta: got.TypeMeta, ObjectMeta: metav1.ObjectMeta{GenerateName: "swab-drain-"}, InvolvedObject: node,
		Type: "Normal", Reason: "Drained", Message: strings.Repeat("é", 1000), Source: corev1.EventSource{Component: "swab"},
		ReportingController: "swab.dev/drain", FirstTimestamp: got.LastTimestamp, LastTimestamp: got.FirstTimestamp, Count: 1,
	}
	if diff := cmp.Diff(want, got); diff != "" || r.paths[0] != "/api/v1/namespaces/default/events" {
		t.Errorf("sent to %s: %s", r.paths[0], diff)
	}
}

func TestRecorderOnceDoesNotRepeatAnEvent(t *testing.T) {
	r := receiver[corev1.Event]{code: http.StatusConflict, reason: metav1.StatusReasonAlreadyExists}
	recorder := kube.Recorder{Client: r.connect(t).CoreV1(), Part: "gc", Once: true}
	record := func(uid types.UID, message string) error {
		return recorder.Record(t.Context(), corev1.ObjectReference{Namespace: "shop", UID: uid}, corev1.EventTypeWarning, "Held", message)
	}
	if err := errors.Join(record("1", "old"), record("1", "old"), record("1", "new"), record("2", "old")); err != nil {
		t.Fatal(err)
	}
	if e := r.bodies; !strings.HasPrefix(e[0].Name, "swab-gc.") || e[1].Name != e[0].Name || e[2].Name == e[0].Name || e[3].Name == e[0].Name {
		t.Errorf("the names are %s, %s, %s and %s", e[0].Name, e[1].Name, e[2].Name, e[3].Name)
	}
	r.code, r.reason = http.StatusForbidden, metav1.StatusReasonForbidden
	if err := record("1", "old"); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want the refusal", err)
	}
}

func TestDeleteSendsItsPreconditions(t *testing.T) {
	r := receiver[metav1.DeleteOptions]{code: http.StatusOK}
	evictor, web := kube.NewEvictor(r.connect(t).CoreV1().RESTClient()), pod("web", "7")
	if result := evictor.Delete(t.Context(), web, kube.EvictOptions{}); result.Done() {
		t.Errorf("a pod with no UID: %+v", result)
	}
	web.UID = "1"
	background, kind := new(metav1.DeletePropagationBackground), metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	evictor.Delete(t.Context(), web, kube.EvictOptions{GracePeriodSeconds: new(int64(-1))})
	evictor.Delete(t.Context(), web, kube.EvictOptions{GracePeriodSeconds: new(int64(0)), ResourceVersion: "7", Propagation: background})
	want := []metav1.DeleteOptions{
		{TypeMeta: kind, Preconditions: &metav1.Preconditions{UID: &web.UID}},
		{TypeMeta: kind, Preconditions: &metav1.Preconditions{UID: &web.UID, ResourceVersion: new("7")}, GracePeriodSeconds: new(int64(0)), PropagationPolicy: background},
	}
	if diff := cmp.Diff(want, r.bodies); diff != "" {
		t.Error(diff)
	}
}
