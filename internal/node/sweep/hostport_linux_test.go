package sweep

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/node/state"
)

// fakePortmap is a fakeNode's host port rules.
type fakePortmap struct {
	mappings           []portmap.Mapping
	readErr, deleteErr error
	// ineffective makes DEL leave the rules.
	ineffective bool
	cleared     []portmap.Forward
}

func (n *fakeNode) hostPorts(context.Context) ([]portmap.Mapping, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return slices.Clone(n.portmap.mappings), n.portmap.readErr
}

func (n *fakeNode) deleteHostPorts(_ context.Context, _ []string, m portmap.Mapping) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if !n.portmap.ineffective {
		n.portmap.mappings = slices.DeleteFunc(n.portmap.mappings, func(other portmap.Mapping) bool { return other.Chain == portmap.Chain(m.Network, m.ContainerID) })
	}
	return n.portmap.deleteErr
}

func (n *fakeNode) clearUDPFlows(_ context.Context, removed []portmap.Forward) error {
	n.portmap.cleared = append(n.portmap.cleared, removed...)
	return nil
}

func (n *fakeNode) mayRemove(kinds ...string) {
	removable, err := NewRemovable(kinds, nil)
	n.must(err)
	n.options.Removable = removable
}

func TestAnAddressAndItsCacheEntryGoOnlyAfterTheirRules(t *testing.T) {
	held := []string{"ipam: keep HeldByHostPort", "cni-cache: keep HeldByHostPort"}
	removed := []string{"host-port: garbage SandboxGone removed", "ipam: garbage SandboxGone removed", "cni-cache: garbage SandboxGone removed"}
	failed := append([]string{"host-port: garbage SandboxGone failed"}, held...)
	cutShort := func(n *fakeNode) { n.portmap.mappings[0].Network, n.portmap.mappings[0].ContainerID = "", "" }
	for name, test := range map[string]struct {
		setUp func(*fakeNode)
		want  []string
	}{
		"in one sweep":             {func(*fakeNode) {}, removed},
		"with a comment cut short": {cutShort, removed},
		"not by default":           {func(n *fakeNode) { n.mayRemove() }, append([]string{"host-port: garbage SandboxGone excluded"}, held...)},
		"not if the kind is left out": {func(n *fakeNode) { cutShort(n); n.options.Kinds = []string{"ipam", "cni-cache"} },
			[]string{"ipam: stuck HeldByHostPort", "cni-cache: stuck HeldByHostPort"}},
		"not if DEL does nothing":  {func(n *fakeNode) { n.portmap.ineffective = true }, failed},
		"not if DEL misses a file": {func(n *fakeNode) { n.portmap.ineffective, n.portmap.deleteErr = true, fs.ErrNotExist }, failed},
		"not if the rules cannot be read": {func(n *fakeNode) { n.portmap.readErr = errTest },
			[]string{"ipam: unknown Unreadable", "cni-cache: unknown Unreadable", "unseen: host-port"}},
		"not if the sandbox has just appeared": {func(n *fakeNode) { n.onRecheck = func() { n.add(listed(ready)) } }, held},
		"not if the sandbox lives":             {func(n *fakeNode) { cutShort(n); n.add(apiPod(), listed(ready)) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := emptyNode(t)
			n.reserve()
			n.write(entryPath, fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q,"networkName":"lab","cniArgs":[["K8S_POD_UID",%q]]}`, testID, testUID))
			n.portmap.mappings = []portmap.Mapping{testMapping}
			n.mayRemove(AllKinds)
			test.setUp(n)
			if diff := cmp.Diff(test.want, n.sweep(t.Context())); diff != "" {
				t.Error(diff)
			}
			want := [3]int{2, 1, 0}
			if slices.Equal(test.want, removed) {
				want = [3]int{0, 0, 1}
			}
			if got := [3]int{len(n.files()), len(n.portmap.mappings), len(n.portmap.cleared)}; got != want {
				t.Errorf("the files, rules and cleared flows number %v, want %v", got, want)
			}
		})
	}
}

func TestRulesGoOnlyIfTheirAddressIsFreeOrAnotherSandboxHasIt(t *testing.T) {
	for usedIn, want := range map[string]string{pinName: "garbage SandboxGone removed", "unknown": "keep InUse", "node": "keep InUse"} {
		n := emptyNode(t)
		n.options.Kinds, n.portmap.mappings = []string{HostPortKind}, []portmap.Mapping{testMapping}
		n.mayRemove(HostPortKind)
		n.snapshot.Node.Spec.PodCIDRs = []string{"10.0.0.0/24"}
		n.add(listed(newer, ready), listed(ready, func(s *state.Sandbox) { s.ID = "on-host" }))
		n.statuses[newerID], n.statuses["on-host"] = state.SandboxStatus{NetworkPin: pinName}, state.SandboxStatus{NetworkPin: "node"}
		n.pins[pinName], n.pins["unknown"], n.pins["node"], n.addresses[testAddress] = 2, 3, nodeNetwork, usedIn
		if got := n.sweep(t.Context()); !slices.Equal(got, []string{"host-port: " + want}) {
			t.Errorf("with the address in %s: got %q, want %q", usedIn, got, want)
		}
	}
}

func TestFlannelsFileGoesAfterItsAddressAndOnlyWithRemove(t *testing.T) {
	n := emptyNode(t)
	n.reserve()
	n.flannelDirs = []string{n.dir + "/flannel"}
	n.write("flannel/"+testID, `{"name": "lab", "type": "bridge"}`)
	for _, step := range []struct{ remove, want []string }{
		{[]string{"cni-cache"}, []string{"ipam: garbage SandboxGone excluded", "cni-cache: keep InUse"}},
		{nil, []string{"ipam: garbage SandboxGone removed", "cni-cache: garbage SandboxGone excluded"}},
		{[]string{"cni-cache"}, []string{"cni-cache: garbage SandboxGone removed"}},
	} {
		n.mayRemove(step.remove...)
		if got := n.sweep(t.Context()); !slices.Equal(got, step.want) {
			t.Errorf("with --remove %q: got %q, want %q", step.remove, got, step.want)
		}
	}
	if left := n.files(); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
