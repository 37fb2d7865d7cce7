package sweep

import (
	"strings"
	"testing"

	"github.com/swab-gc/swab/internal/node/state"
)

func TestIPCPinRules(t *testing.T) {
	onHost := func(n *fakeNode, status state.SandboxStatus) {
		n.add(apiPod(), listed(ready))
		status.HostNetwork = true
		n.statuses[testID] = status
	}
	for name, test := range map[string]struct {
		change func(*fakeNode)
		want   string
	}{
		"removes one that nothing uses":       {func(*fakeNode) {}, "garbage SandboxGone removed"},
		"removes one beside another sandbox":  {func(n *fakeNode) { onHost(n, state.SandboxStatus{OtherPin: "/run/ipcns/other"}) }, "garbage SandboxGone removed"},
		"does not remove one for --only":      {func(n *fakeNode) { n.options.Removable = Removable{only: []string{"netns"}} }, "garbage SandboxGone excluded"},
		"does not remove one with a process":  {func(n *fakeNode) { n.members[2] = []int{7} }, "keep InUse"},
		"does not remove a sandbox's":         {func(n *fakeNode) { onHost(n, state.SandboxStatus{OtherPin: "/run/utsns/" + testUID}) }, ""},
		"does not remove one that may be":     {func(n *fakeNode) { onHost(n, state.SandboxStatus{}) }, "unknown PinsUnknown"},
		"does not look at one for containerd": {func(n *fakeNode) { n.runtimeName = "containerd" }, ""},
		"does not ask about a running container's": {func(n *fakeNode) {
			n.add(apiPod(), listed(ready), container(newerID, false))
			n.members[2], n.cgroupsOfProcesses, n.statusErr = []int{7}, "0::/crio-"+newerID, errTest
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := emptyNode(t)
			n.runtimeName, n.options.Kinds, n.options.Removable = "cri-o", []string{"netns"}, Removable{named: []string{"netns"}}
			n.write("ipcns/"+testUID, "")
			n.pins[testUID] = 2
			test.change(n)
			got := strings.TrimPrefix(strings.Join(n.sweep(t.Context()), "; "), "netns: ")
			if got != test.want || (len(n.files()) == 0) != strings.HasSuffix(got, "removed") {
				t.Errorf("got %q, want %q, and %v is left", got, test.want, n.files())
			}
		})
	}
}
