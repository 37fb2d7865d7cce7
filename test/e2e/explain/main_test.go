//go:build linux

// Package explain tests why, tree and scan on deletions that are really stuck.
package explain

import (
	"sync"
	"testing"

	"k8s.io/client-go/dynamic"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestMain(m *testing.M) { fixture.Main(m.Run) }

// TestExplain shares one lab. Pods run on node2, and node1 loses its kubelet.
func TestExplain(t *testing.T) {
	labtest.RequireNodes(t)
	binary := fixture.Checked(t)
	l := labtest.Start(t, lab.Options{Nodes: 2, ManagerFlags: []string{"--kube-api-qps=500", "--kube-api-burst=1000"}})
	c := cluster{Node: fixture.On(t, l, binary), t: t, dynamic: dynamic.NewForConfigOrDie(l.Config)}
	c.kubectl("apply", "-f", "../../../deploy/crds")
	c.run("healthy", healthy)
	var group sync.WaitGroup
	group.Go(func() { c.run("silent", silentKubelet) })
	group.Go(func() { c.run("random", randomGraphs) })
	group.Go(func() {
		c.run("shop", stoppedOperator)
		c.run("crd", uninstalledOperator)
		c.run("claim", claimInUse)
		c.run("volume", boundVolume)
		c.run("outlived", outlivedOwner)
		c.run("secrets", secretsStayUnread)
	})
	group.Go(func() {
		c.run("foreground", foreground)
		c.run("ring", ring)
		c.run("webhook", webhookDown)
		c.run("restore", restored)
		c.run("partial", partialAccess)
		c.run("findings", scanFindings)
	})
	group.Wait()
	// An API that is down shows in every other answer.
	c.run("api", apiDown)
	c.run("conversion", conversionDown)
}
