package metaclient_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
)

func TestListPagesAndDropsTheLastAppliedAnnotation(t *testing.T) {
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

// connect serves a JSON body for each path that has one, and a proxy's 404 for the others. A Status sets the code.
func connect(t *testing.T, bodies map[string]string) *metaclient.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := bodies[r.URL.Path]
		if stale, has := bodies["stale "+r.URL.Path]; has && r.URL.Query().Get("resourceVersion") == "0" {
			body = stale
		}
		if !found {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		var status struct{ Code int }
		if json.Unmarshal([]byte(body), &status) == nil && status.Code != 0 {
			w.WriteHeader(status.Code)
		}
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	clients, err := kube.New(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return metaclient.New(clients)
}

func failure(code int, name string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "details": {"name": %q}}`, code, name)
}

func TestOnlyTheServerCanSayThatAnOwnerIsAbsent(t *testing.T) {
	widgets := &owners.Type{GroupVersionResource: schema.GroupVersionResource{Group: "a", Version: "v1", Resource: "widgets"}, Kind: "Widget", Versions: []string{"v1"}}
	client := connect(t, map[string]string{
		"/apis/a/v1/widgets/absent": failure(http.StatusNotFound, "absent"), "/apis/a/v1/widgets/forbidden": failure(http.StatusForbidden, "forbidden"),
	})
	for name, absent := range map[string]bool{"absent": true, "forbidden": false, "unrouted": false, "x/../absent": false} {
		address := owners.Address{Kind: widgets.GroupVersion().WithKind("Widget"), Namespace: "shop", Name: name}
		if read := client.Find(t.Context(), owners.NewCatalog([]*owners.Type{widgets}, nil), address); (read == owners.Read{}) != absent {
			t.Errorf("%s: got %+v", name, read)
		}
	}
}

func TestDiscoverReadsDefinitionsThatDiscoveryLacks(t *testing.T) {
	const (
		definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
		list        = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": [%s]}`
	)
	known := owners.NewCatalog([]*owners.Type{{GroupVersionResource: schema.GroupVersionResource{Group: "a", Resource: "widgets"}}}, nil)
	for name, c := range map[string]struct {
		previous         *owners.Catalog
		path, body, want string
	}{
		"a young type":                          {want: "[pods widgets.a], 0 failed"},
		"does not drop a type on a stale list":  {known, "stale " + definitions, fmt.Sprintf(list, ""), "[pods widgets.a], 0 failed"},
		"a definition that has just gone":       {nil, definitions + "/widgets.a", failure(http.StatusNotFound, "widgets.a"), "[pods], 0 failed"},
		"a definition that cannot be read":      {nil, definitions + "/widgets.a", failure(http.StatusInternalServerError, ""), "[pods], 1 failed"},
		"goes on without the right to list":     {nil, definitions, failure(http.StatusForbidden, ""), "[pods], 0 failed"},
		"fails if the list of CRDs does":        {nil, definitions, failure(http.StatusInternalServerError, ""), "list customresourcedefinitions"},
		"fails if the list of APIServices does": {nil, "/apis/apiregistration.k8s.io/v1/apiservices", failure(http.StatusInternalServerError, ""), "list apiservices"},
		"fails if discovery does":               {nil, "/apis", failure(http.StatusUnauthorized, ""), "discover the API"},
		"fails if that of the core group does":  {nil, "/api/v1", failure(http.StatusInternalServerError, ""), "discover the core API"},
	} {
		bodies := map[string]string{
			"/api": `{"versions": ["v1"]}`, "/api/v1": `{"groupVersion": "v1", "resources": [{"name": "pods"}]}`, "/apis": "{}", definitions: fmt.Sprintf(list, `{"metadata": {"name": "widgets.a"}}`),
			definitions + "/widgets.a": `{"spec": {"versions": [{"name": "v1", "served": true}]}, "status": {"conditions": [{"type": "Established", "status": "True"}]}}`,
		}
		bodies[c.path] = c.body
		catalog, err := connect(t, bodies).Discover(t.Context(), c.previous, false)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s, %d failed", catalog.Types, len(catalog.Failed))
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
