//go:build linux

// Package drain tests swab drain, drained and undrain against one real cluster, which all its tests share.
package drain

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

var shared *lab.Lab

var startShared = sync.OnceValue(func() (err error) {
	options := lab.Options{Nodes: 2, Audit: true, ManagerFlags: []string{
		"--kube-api-qps=500", "--kube-api-burst=1000",
		// Stand-in kubelets send no heartbeat.
		"--node-monitor-grace-period=1h", "--node-startup-grace-period=1h",
	}}
	if lab.CanRunNodes() != nil {
		options.Nodes = 0
	}
	shared, err = lab.Start(context.Background(), options)
	return err
})

func TestMain(m *testing.M) {
	fixture.Main(func() int {
		code := m.Run()
		if shared != nil {
			if err := shared.Close(); err != nil {
				fmt.Fprintln(os.Stderr, "close the lab:", err)
				return 1
			}
		}
		return code
	})
}

func cluster(t *testing.T) *lab.Lab {
	t.Helper()
	labtest.RequireControllers(t)
	if err := startShared(); err != nil {
		t.Fatalf("start a lab: %v", err)
	}
	return shared
}
