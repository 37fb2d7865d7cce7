package controller

import (
	"log/slog"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/cordon"
	"github.com/swab-gc/swab/internal/podgc"
	"github.com/swab-gc/swab/test/reference"
)

func TestReferenceOfMetrics(t *testing.T) {
	var registry reference.Metrics
	c := controller{Options: Options{Owners: &gc.Options{}, Pods: &podgc.Options{}, Drain: &cordon.Options{}, Log: slog.New(slog.DiscardHandler)}}
	if err := c.assemble(&rest.Config{}, &registry); err != nil {
		t.Fatal(err)
	}
	reference.Check(t, "metrics.md", "controller", registry.Table())
}
