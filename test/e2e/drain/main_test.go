//go:build linux

// Package drain tests swab drain, drained and undrain against real clusters. Most of its tests share one.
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

var managerFlags = []string{
	"--kube-api-qps=500", "--kube-api-burst=1000", "--horizontal-pod-autoscaler-sync-period=1s",
	// Stand-in kubelets send no heartbeat.
	"--node-monitor-grace-period=1h", "--node-startup-grace-period=1h",
}

var startShared = sync.OnceValue(func() (err error) {
	options := lab.Options{Nodes: 2, Audit: true, ManagerFlags: managerFlags}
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
