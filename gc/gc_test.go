package gc_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestImportsNoNodeOrTerminalCode(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "k8s.io/client-go/metadata\n") {
		t.Fatalf("go list: %v: %s", err, out)
	}
	unwanted := regexp.MustCompile(`cri-api|grpc|cobra|cli-runtime|charmbracelet|termenv|controller-runtime|prometheus|swab/(test|internal)/`)
	shared := regexp.MustCompile(`swab/internal/(cluster/owners(/metaclient)?|kube(/backoff|/eviction|/object)?|report)$`)
	for _, path := range strings.Fields(string(out)) {
		if unwanted.MatchString(path) && !shared.MatchString(path) {
			t.Errorf("importing gc compiles %s", path)
		}
	}
}

func TestStartSaysWhyItFails(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	config := &rest.Config{Host: server.URL}
	for want, options := range map[string]gc.Options{
		"discover the API":  {},
		"number of workers": {Workers: -1},
		"can be negative":   {QPS: -1},
		"without a QPS":     {Burst: 1},
		"has no name":       {IgnoreResources: []schema.GroupResource{{Group: "apps"}}},
	} {
		if _, err := gc.Start(t.Context(), config, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", options, err, want)
		}
	}
	if _, err := gc.Start(t.Context(), nil, gc.Options{}); err == nil {
		t.Error("it started without a config")
	}
}

func TestWithoutControllers(t *testing.T) {
	l := labtest.Start(t, lab.Options{NoControllers: true})
	t.Run("it is ready when Start returns, and leaves no goroutine", func(t *testing.T) {
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		collector, err := gc.Start(ctx, l.Config, gc.Options{FinishNamespaces: true})
		check(err)
		// A new API server has some 50 types, and over 100 roles and bindings.
		if stats := collector.Stats(); stats.Types < 40 || stats.Objects < 100 && len(stats.Broken) == 0 {
			t.Errorf("it is not ready: %+v", stats)
		}
		cancel()
		collector.Wait()
	})
	t.Run("namespaces", func(t *testing.T) { finishesNamespaces(t, l) })
}
