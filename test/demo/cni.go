package main

import (
	"fmt"

	"github.com/swab-gc/swab/test/fixture"
)

func showCNIRepair(s *stage, n *fixture.Node) {
	const list = "get pods --selector=app=shop -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,IP:.status.podIP"
	say("A stand-in for Calico wires pods on " + fixture.CalicoPrefix + "0/24. After a reboot, a fallback network gets there first.")
	n.InstallCalico("kubernetes")
	n.Deploy("shop", 2)
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.CalicoPrefix))
	n.UseFallback()
	s.must(n.Reboot(s.ctx))
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.FallbackPrefix))
	s.kubectl(n, list)

	say("They look healthy, outside every NetworkPolicy. Calico comes up, and the agent replaces one pod, then the other.")
	n.DropFallback()
	n.SetCNIReady(true)
	fmt.Printf("%s$ swab agent --mode remove --cni-repair evict\n", n.Name)
	agent := n.StartAgent("--mode=remove", "--cni-repair=evict")
	for _, line := range agent.AwaitLog("removed", 2) {
		fmt.Printf("removed %s: %s\n", line.Pod, line.Evidence)
	}
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.CalicoPrefix))
	agent.Stop()
	s.kubectl(n, list)
	s.kubectl(n, "delete replicaset/shop daemonset/calico-node --cascade=foreground")
	n.DropNetwork("05-calico.conflist", "lab")
}
