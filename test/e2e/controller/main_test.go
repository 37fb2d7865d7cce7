//go:build linux

// Package controller runs swab controller against real API servers and nodes.
package controller

import (
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestMain(m *testing.M) { fixture.Main(m.Run) }

// cluster is a lab as one test sees it. Its methods end the test on any error.
type cluster struct {
	*lab.Lab
	t      *testing.T
	binary string
	// ns is a namespace of the subtest's own.
	ns string
}

func startCluster(t *testing.T, options lab.Options) cluster {
	t.Helper()
	t.Parallel()
	binary := fixture.Checked(t)
	return cluster{Lab: labtest.Start(t, options), t: t, binary: binary}
}

// run runs a subtest in a namespace of its name.
func (c cluster) run(name string, test func(c cluster)) {
	c.t.Run(name, func(t *testing.T) {
		c.t, c.ns = t, name
		c.makeNamespace(name)
		test(c)
	})
}

func (c cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) eventually(what string, check func() error) {
	c.t.Helper()
	labtest.Eventually(c.t, what, check)
}
