package check

import (
	"context"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestNoticesThatALivePodHasLostItsHostPort(t *testing.T) {
	rules := `-A CNI-HOSTPORT-DNAT --comment "id: sandbox"`
	n := &Node{Record: NewRecord(), NATRules: func(context.Context) (string, error) { return rules, nil }}
	c := &runtimeapi.Container{PodSandboxId: "sandbox", Labels: map[string]string{"io.kubernetes.pod.name": HostPort + "-abcde"}}
	n.compare(sample{kubelet: 1, met: n.hostPortNeeds(t.Context(), c)})
	expectViolations(t, n.Record, 0)
	rules = ""
	n.compare(sample{kubelet: 1, met: n.hostPortNeeds(t.Context(), c)})
	expectViolations(t, n.Record, 1)
}
