//go:build linux

// Package explain tests why, tree, scan and fix on deletions that are really stuck.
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

// start gives a lab that the subtests share. Pods run on node2, and node1 loses its kubelet.
func start(t *testing.T, build func(fixture.T) string) cluster {
	labtest.RequireNodes(t)
	t.Parallel()
	binary := build(t)
	l := labtest.Start(t, lab.Options{Nodes: 2, ManagerFlags: []string{"--kube-api-qps=500", "--kube-api-burst=1000"}})
	c := cluster{Node: fixture.On(t, l, binary), t: t, dynamic: dynamic.NewForConfigOrDie(l.Config)}
	c.kubectl("apply", "-f", "../../../deploy/crds")
	return c
}

// stuckCases runs each deletion that swab fix can clear, and the other tests beside them.
func (c cluster) stuckCases(others ...func()) {
	var group sync.WaitGroup
	for _, other := range others {
		group.Go(other)
	}
	group.Go(func() { c.run("silent", silentKubelet) })
	group.Go(func() {
		c.run("shop", stoppedOperator)
		c.run("crd", uninstalledOperator)
		c.run("many", manyInstances)
		c.run("claim", claimInUse)
		c.run("outlived", outlivedOwner)
	})
	group.Go(func() {
		c.run("foreground", foreground)
		c.run("ring", ring)
		c.run("webhook", webhookDown)
		c.run("spec", specFinalizer)
		c.run("attachment", failedDetach)
	})
	group.Wait()
	// An API that is down shows in every other answer.
	c.run("api", apiDown)
	c.run("conversion", conversionDown)
}

// TestExplain clears each stuck case by pasting the commands that why prints.
func TestExplain(t *testing.T) {
	// TestFix runs the same code under the race detector.
	c := start(t, fixture.Static)
	c.run("healthy", healthy)
	c.stuckCases(func() { c.run("random", randomGraphs) }, func() {
		c.run("volume", boundVolume)
		c.run("secrets", secretsStayUnread)
		c.run("restore", restored)
		c.run("partial", partialAccess)
		c.run("findings", scanFindings)
		c.run("keep", twoDeadOwners)
		c.run("policy", refusingPolicy)
	})
}

// TestFix clears each of them with swab fix.
func TestFix(t *testing.T) {
	c := start(t, fixture.Checked)
	c.byFix = true
	c.stuckCases(func() {
		c.run("alive", liveController)
		c.run("prompt", consentAtThePrompt)
		c.run("killed", killedInMidStep)
		c.run("replaced", changedBeforeTheWrite)
	}, func() {
		c.run("gate", gate)
		c.run("removed", removedNamespace)
		c.run("storage", leftoverStorage)
		c.run("half", halfDrained)
		c.run("helm", interruptedHelm)
	})
}
