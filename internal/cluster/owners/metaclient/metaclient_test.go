package metaclient_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
)

func TestReaderPagesAndDropsTheLastAppliedAnnotation(t *testing.T) {
	const item = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": "a",
		"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "password", "team": "shop"}}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
			t.Errorf("%s asks for more than metadata", r.URL)
		}
		next, isPage := map[string]string{"limit=500": "more", "continue=more&limit=500": ""}[r.URL.RawQuery]
		if !isPage {
			fmt.Fprint(w, item)
			return
		}
		fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": {"continue": %q}, "items": [%s]}`, next, item)
	}))
	defer server.Close()
	clients, err := kube.New(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	reader, widgets := metaclient.New(clients), &owners.Type{Namespaced: true}
	widgets.Version, widgets.Resource = "v1", "widgets"
	one, err := reader.Get(t.Context(), widgets, "shop", "a")
	if err != nil {
		t.Fatal(err)
	}
	got := []map[string]string{one.Annotations}
	if err := reader.List(t.Context(), widgets, "", func(meta *metav1.ObjectMeta) { got = append(got, meta.Annotations) }); err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"team": "shop"}
	if diff := cmp.Diff([]map[string]string{want, want, want}, got); diff != "" {
		t.Error(diff)
	}
}
