package apiclient

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

// serve connects to a server on which discovery finds only pods, and that then hands each request to handler.
func serve(t *testing.T, handler http.HandlerFunc) *view.View {
	t.Helper()
	var connected atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case connected.Load():
			handler(w, r)
		case r.URL.Path == "/api" || r.URL.Path == "/apis" || r.URL.Path == "/api/v1":
			fmt.Fprint(w, `{"versions": ["v1"], "groupVersion": "v1", "resources": [{"name": "pods"}]}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	cluster, err := Connect(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	v, err := cluster.View(t.Context(), view.Shell{})
	if err != nil {
		t.Fatal(err)
	}
	connected.Store(true)
	return v
}

func TestListsArePagedAndBuiltInTypesUseProtobuf(t *testing.T) {
	var got []string
	v := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got = append(got, r.URL.String()+" "+r.Header.Get("Accept"))
		name, next := "a", "more"
		if r.URL.Query().Has("continue") {
			name, next = "b", ""
		}
		page := &corev1.PodList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{Continue: next},
			Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: name}}},
		}
		format, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
		w.Header().Set("Content-Type", format)
		info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), format)
		if err := info.Serializer.Encode(page, w); err != nil {
			t.Error(err)
		}
	})
	var names []string
	err := errors.Join(
		view.Each(t.Context(), v, view.Pods.WithVersion("v1"), "shop", "app", func(pod *corev1.Pod) { names = append(names, pod.Name) }),
		view.Each(t.Context(), v, owners.APIServices, "", "", func(o *metav1.PartialObjectMetadata) { names = append(names, o.Name) }),
	)
	if err != nil || !slices.Equal(names, []string{"a", "b", "a", "b"}) {
		t.Errorf("got %v, %v", names, err)
	}
	if diff := cmp.Diff([]string{
		"/api/v1/namespaces/shop/pods?labelSelector=app&limit=500&timeout=30s application/vnd.kubernetes.protobuf,application/json",
		"/api/v1/namespaces/shop/pods?continue=more&labelSelector=app&limit=500&timeout=30s application/vnd.kubernetes.protobuf,application/json",
		"/apis/apiregistration.k8s.io/v1/apiservices?limit=500&timeout=30s application/json",
		"/apis/apiregistration.k8s.io/v1/apiservices?continue=more&limit=500&timeout=30s application/json",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheServerCanSayThatAnObjectIsAbsent(t *testing.T) {
	for body, want := range map[string]bool{
		`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404, "details": {"name": "n1"}}`: true,
		"a proxy has no such page": false,
	} {
		v := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, body)
		})
		if node, absent := view.Read[corev1.Node](t.Context(), v, view.Nodes, "", "n1"); node != nil || absent != want {
			t.Errorf("%s: got %v, and absent is %t", body, node, absent)
		}
	}
}
