package controller

import (
	"log/slog"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/cluster/podgc"
	draincontroller "github.com/swab-gc/swab/internal/drain/controller"
	"github.com/swab-gc/swab/internal/drain/webhook"
	"github.com/swab-gc/swab/test/reference"
)

func TestReferenceOfMetrics(t *testing.T) {
	var registry reference.Metrics
	c := controller{Options: Options{Owners: &gc.Options{}, Pods: &podgc.Options{}, Drain: &draincontroller.Options{}, Webhook: &webhook.Options{}, Log: slog.New(slog.DiscardHandler)}}
	if err := c.assemble(&rest.Config{}, &registry); err != nil {
		t.Fatal(err)
	}
	reference.Check(t, "metrics.md", "controller", registry.Table())
}
