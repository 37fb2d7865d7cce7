//go:build linux

// Package collect tests the owner-reference collector against real API servers and controllers.
package collect

import (
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/scene"
)

var builds *scene.Builds

func TestMain(m *testing.M) {
	lab.Init()
	var err error
	if builds, err = scene.NewBuilds(); err != nil {
		panic(err)
	}
	defer builds.Close()
	m.Run()
}
