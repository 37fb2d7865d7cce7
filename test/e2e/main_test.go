//go:build linux

// Package e2e runs the swab binary against real API servers, kubelets and runtimes.
package e2e

import (
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestMain(m *testing.M) {
	serveCRIOIfAsked()
	fixture.Main(m.Run)
}

// startNode gives a test a cluster of its own, and the first node of that.
func startNode(t *testing.T, options ...lab.Options) *fixture.Node {
	t.Helper()
	labtest.RequireNodes(t)
	t.Parallel()
	binary := fixture.Checked(t)
	return fixture.On(t, labtest.Start(t, append(options, lab.Options{Nodes: 1})[0]), binary)
}
