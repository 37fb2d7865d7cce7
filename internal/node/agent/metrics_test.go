package agent

import (
	"testing"

	"github.com/swab-gc/swab/test/reference"
)

func TestReferenceOfMetrics(t *testing.T) {
	var registry reference.Metrics
	newMetrics(&registry, nil)
	reference.Check(t, "metrics.md", "agent", registry.Table())
}
