package apiclient

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
)

func serve(t *testing.T, handler http.HandlerFunc) *view.View {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	clients, err := kube.New(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return view.New(cluster{rest: clients.CoreV1().RESTClient()}, &owners.Catalog{}, view.Shell{})
}

func TestListsArePagedAndBuiltInTypesAskForProtobuf(t *testing.T) {
	var got []string
	v := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got = append(got, r.URL.String()+" "+r.Header.Get("Accept"))
		name, next := "a", "more"
		if r.URL.Query().Has("continue") {
			name, next = "b", ""
		}
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "PodList", "metadata": {"continue": %q}, "items": [{"metadata": {"name": %q}}]}`, next, name)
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
		"/api/v1/namespaces/shop/pods?labelSelector=app&limit=500 application/vnd.kubernetes.protobuf,application/json",
		"/api/v1/namespaces/shop/pods?continue=more&labelSelector=app&limit=500 application/vnd.kubernetes.protobuf,application/json",
		"/apis/apiregistration.k8s.io/v1/apiservices?limit=500 application/json",
		"/apis/apiregistration.k8s.io/v1/apiservices?continue=more&limit=500 application/json",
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
