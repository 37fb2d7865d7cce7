//go:build linux && soak

package soak

import (
	_ "embed"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/soak/check"
)

// The manual calls a --min-age safe if it is above twice the kubelet's time limit for the runtime.
const (
	runtimeRequestTimeout = 10 * time.Second
	minAge                = 2*runtimeRequestTimeout + time.Second
)

//go:embed bridge.sh
var slowBridge string

type node struct {
	*fixture.Node
	agent   *daemon
	referee *check.Node
	// leaks must be gone in the end, and the files of mustStay unchanged.
	leaks    []leak
	mustStay []string
	// podsWithData are the UIDs of dead pods whose directories hold data.
	podsWithData []string
	untilReboot  untilReboot
}

func (s *soak) prepare(on *fixture.Node) *node {
	n := &node{Node: on}
	n.Must(n.StopKubelet(s.t.Context()))
	n.Sh(`echo "runtimeRequestTimeout: $1" >>/var/lib/kubelet/config.yaml; mv /opt/cni/bin/bridge /opt/cni/bin/bridge.real`, runtimeRequestTimeout.String())
	n.Write("/opt/cni/bin/bridge", slowBridge)
	// In a small range, an address that was freed by mistake is soon handed out again.
	n.Sh(`sed -i 's|/24|/26|' "$1"`, fixture.CNIConfig)
	n.addPortmap()
	n.plantWhatMustStay()
	n.Must(n.StartKubelet(s.t.Context()))

	conn, err := n.DialRuntime()
	n.Must(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	n.referee = &check.Node{
		Record: s.record, Name: n.Name, Runtime: runtimeapi.NewRuntimeServiceClient(conn), Pods: n.Pods(), Path: n.Path, NATRules: n.hostPortRules,
	}
	n.agent = s.supervise("agent-"+n.Name, n.Command, n.Binary, "agent", "--mode=remove", "--remove=all", "--interval=2s", "--startup-delay=0", "--min-age="+minAge.String())
	return n
}
