//go:build linux

// Package e2e runs the swab binary against real API servers, kubelets and runtimes.
package e2e

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/scene"
)

var (
	buildDir    string
	staticSwab  = sync.OnceValues(func() (string, error) { return scene.Build(context.Background(), buildDir, false) })
	checkedSwab = sync.OnceValues(func() (string, error) {
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			return scene.Build(context.Background(), buildDir, true)
		}
		return staticSwab()
	})
)

func TestMain(m *testing.M) {
	lab.Init()
	serveCRIOIfAsked()
	var err error
	if buildDir, err = os.MkdirTemp("", "swab-e2e"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// startNode gives a test a cluster of its own, and the first node of that.
func startNode(t *testing.T, options ...lab.Options) *scene.Node {
	t.Helper()
	labtest.RequireNodes(t)
	t.Parallel()
	binary, err := checkedSwab()
	if err != nil {
		t.Fatal(err)
	}
	return scene.On(t, labtest.Start(t, append(options, lab.Options{Nodes: 1})[0]), binary)
}
