//go:build linux

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// The node has Talos's shape, where only the runtime's mount namespace has the plugins and the cache.
func TestRepairClearsTheHostPortOfThePodThatItEvicts(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 1, Shape: lab.Talos})
	requireIPTables(t, n)
	n.InstallCalico("etcdv3")
	n.ConfigureCalico("etcdv3", ","+fixture.Portmap("iptables"))
	n.UsePortmapNetwork("00-fallback.conflist", "fallback", "iptables", fixture.FallbackPrefix+"0/24")
	// The scheduler holds the replacement back until the port is free. The kubelet would refuse it.
	n.Deploy("web", 1, fixture.Serves(8080), func(pod *corev1.Pod) { pod.Spec.NodeName = "" })
	old := n.AwaitPods("app=web", 1, fixture.RunningOn(fixture.FallbackPrefix))[0]
	oldSandbox, unrelated := n.Sandbox(&old), plantLeakedPort(n, 9000, "10.9.0.2")
	n.SetCNIReady(true)
	n.DropFallback()
	awaitAnswer(n, n.IP, 8080, old.Name)

	agent := n.StartAgent(repairFlags("--mode=remove", "--cni-repair=evict")...)
	awaitAnswer(n, n.IP, 8080, n.AwaitPods("app=web", 1, fixture.RunningOn(fixture.CalicoPrefix))[0].Name)
	agent.AwaitMetric(`swab_node_removals_total{kind="host-port"}`, 1)
	if rules := n.NATRules(); strings.Contains(rules, oldSandbox) || !strings.Contains(rules, unrelated) {
		t.Errorf("want only the rules of sandbox %s gone:\n%s", oldSandbox, rules)
	}
	agent.Stop()
}
