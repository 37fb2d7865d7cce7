package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func showStrandedAddresses(s *stage, n *fixture.Node) {
	say("A change of CNI configuration strands every address of a small subnet, and a new pod cannot start.")
	blocked, complaint := n.ExhaustAddresses()
	fmt.Println("kubelet:", complaint)
	s.onNode(n, 0, "swab node sweep --only ipam --min-age 0")
	say("The pod starts at the kubelet's next try.")
	n.AwaitPhase(blocked.Name, corev1.PodRunning)
	s.kubectl(n, "get pod blocked -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,IP:.status.podIP")
	s.kubectl(n, "delete pod blocked")
	n.DropNetwork("05-small.conflist", "lab")
}

func showOrphanLoop(s *stage, n *fixture.Node) {
	say("A crash leaves a CSI volume's vol_data.json behind, and the kubelet complains every two seconds, for ever.")
	uid := n.CauseOrphanLoop()
	fmt.Println("kubelet:", n.OrphanComplaints(uid)[0])
	s.onNode(n, 0, "swab node sweep --only pod-dir --min-age 0")
	n.AwaitHousekeeping()
	before := len(n.OrphanComplaints(uid))
	n.AwaitHousekeeping()
	say(fmt.Sprintf("Complaints in the kubelet's next two rounds: %d.", len(n.OrphanComplaints(uid))-before))
}
