package main

import (
	"github.com/swab-gc/swab/test/fixture"
)

func showSandboxesAndCgroups(s *stage, n *fixture.Node) {
	say("Four pods run on the node. Then its kubelet dies, and two of the pods are force-deleted.")
	pod := n.Start(n.Pod("web"), n.Pod("db"), n.Pod("batch"), n.Pod("worker"))
	n.Must(n.StopKubelet(s.ctx))
	n.ForceDelete(pod["batch"], pod["worker"])
	say("The container of batch exits, and that of worker runs on. A dead container's cgroup is planted in web.")
	n.EndWorkload(pod["batch"])
	n.PlantCgroups(fixture.PodCgroup(fixture.UID(pod["web"])) + "/" + fixture.NewID())
	s.kubectl(n, "get pods")
	s.onNode(n, 0, "crictl pods")

	say("swab needs no configuration. These leaks are seconds old, so the demo lifts the 10-minute minimum age.")
	s.onNode(n, 3, "swab node scan --only sandbox,cgroup --min-age 0")
	say("A sweep removes the garbage and what it held. It never kills a workload to tidy up.")
	s.onNode(n, 3, "swab node sweep --only sandbox,cgroup --min-age 0")
	say("Once a person has stopped worker's container, that goes too.")
	n.EndWorkload(pod["worker"])
	s.onNode(n, 0, "swab node sweep --only sandbox,cgroup --min-age 0")

	say("The kubelet comes back, and the live pods have not restarted.")
	n.Must(n.StartKubelet(s.ctx))
	n.Start(n.Pod("new"))
	s.kubectl(n, "get pods")
}
