package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func showSandboxesAndCgroups(d *demo, n *fixture.Node) {
	say("Four pods run on the node. Then its kubelet dies, and two of the pods are force-deleted.")
	pod := n.Start(n.Pod("web"), n.Pod("db"), n.Pod("batch"), n.Pod("worker"))
	n.Must(n.StopKubelet(d.ctx))
	n.ForceDelete(pod["batch"], pod["worker"])
	say("The container of batch exits, and that of worker runs on. A dead container's cgroup is planted in web.")
	n.EndWorkload(pod["batch"])
	n.PlantCgroups(fixture.PodCgroup(fixture.UID(pod["web"])) + "/" + fixture.NewID())
	d.kubectl(n, "get pods")

	say("swab needs no configuration. These leaks are seconds old, so the demo lifts the 10-minute minimum age.")
	d.onNode(n, 3, "swab node scan --only sandbox,cgroup --min-age 0")
	say("A sweep removes the garbage and what it held. It never kills a workload to tidy up.")
	d.onNode(n, 3, "swab node sweep --only sandbox,cgroup --min-age 0")
	say("Once a person has stopped worker's container, that goes too.")
	n.EndWorkload(pod["worker"])
	d.onNode(n, 0, "swab node sweep --only sandbox,cgroup --min-age 0")

	say("The kubelet comes back, and the live pods have not restarted.")
	n.Must(n.StartKubelet(d.ctx))
	n.Start(n.Pod("new"))
	d.kubectl(n, "get pods")
}

func showStrandedAddresses(d *demo, n *fixture.Node) {
	say("A change of CNI configuration strands every address of a small subnet, and a new pod cannot start.")
	blocked, complaint := n.ExhaustAddresses()
	fmt.Println("kubelet:", complaint)
	d.onNode(n, 0, "swab node sweep --only ipam --min-age 0")
	say("The pod starts at the kubelet's next try.")
	n.AwaitPhase(blocked.Name, corev1.PodRunning)
	d.kubectl(n, "get pod blocked -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,IP:.status.podIP")
	d.kubectl(n, "delete pod blocked")
	n.DropNetwork("05-small.conflist", "lab")
}

func showOrphanLoop(d *demo, n *fixture.Node) {
	say("A crash leaves a CSI volume's vol_data.json behind, and the kubelet complains every two seconds, for ever.")
	uid := n.CauseOrphanLoop()
	fmt.Println("kubelet:", n.OrphanComplaints(uid)[0])
	d.onNode(n, 0, "swab node sweep --only pod-dir --min-age 0")
	n.AwaitHousekeeping()
	before := len(n.OrphanComplaints(uid))
	n.AwaitHousekeeping()
	say(fmt.Sprintf("Complaints in the kubelet's next two rounds: %d.", len(n.OrphanComplaints(uid))-before))
}

func showCNIRepair(d *demo, n *fixture.Node) {
	const list = "get pods --selector=app=shop -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,IP:.status.podIP"
	say("A stand-in for Calico wires pods on " + fixture.CalicoPrefix + "0/24. After a reboot, a fallback network gets there first.")
	n.InstallCalico("kubernetes")
	n.Deploy("shop", 2)
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.CalicoPrefix))
	n.UseFallback()
	d.must(n.Reboot(d.ctx))
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.FallbackPrefix))
	d.kubectl(n, list)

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
	d.kubectl(n, list)
	d.kubectl(n, "delete replicaset/shop daemonset/calico-node --cascade=foreground")
	n.DropNetwork("05-calico.conflist", "lab")
}
