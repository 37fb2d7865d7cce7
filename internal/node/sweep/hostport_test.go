package sweep

import (
	"io/fs"
	"net/netip"
	"testing"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/portmap"
)

var (
	testAddress = netip.MustParseAddr("10.0.0.2")
	testMapping = portmap.Mapping{
		Backend: portmap.IPTablesNFT, Network: "lab", ContainerID: testID, Chain: portmap.Chain("lab", testID),
		Forwards: []portmap.Forward{{Protocol: "udp", HostPort: 53, To: netip.AddrPortFrom(testAddress, 5353)}},
	}
)

func TestHostPortRules(t *testing.T) {
	with := func(changes ...func(*hostPort)) hostPort {
		h := hostPort{ID: testID, Mappings: []portmap.Mapping{testMapping}, Cached: cachedFile{cachedByKubelet, longAgo}, Targets: []hostPortTarget{{Address: testAddress}}}
		for _, change := range changes {
			change(&h)
		}
		return h
	}
	uncached := func(h *hostPort) { h.Cached = cachedFile{} }
	ofPods := func(h *hostPort) { h.OnPodNetwork = true }
	lost := func(h *hostPort) { h.LostNamespace = true }
	inUse := func(h *hostPort) { h.Targets[0].UsedIn = "/pin" }
	reused := func(h *hostPort) { h.Targets[0].UsedIn, h.Targets[0].Reused = "/pin", true }
	secondInUse := func(h *hostPort) { h.Targets = append(h.Targets, hostPortTarget{UsedIn: "/other"}) }
	id := func(id string) func(*hostPort) { return func(h *hostPort) { h.ID = id } }
	rules{
		"removes an unknown sandbox's":                      {with(), nil, "garbage SandboxGone"},
		"removes one whose cache entry is gone":             {with(uncached, ofPods), nil, "garbage SandboxGone"},
		"removes one that points at another sandbox":        {with(uncached, reused), []fact{apiPod(anotherUID, hasAddress)}, "garbage SandboxGone"},
		"removes what an interrupted DEL left":              {with(func(h *hostPort) { h.Mappings, h.Targets = nil, nil }), nil, "garbage SandboxGone"},
		"removes a finished pod's":                          {with(lost), []fact{apiPod(finished, hasAddress), listed()}, "garbage SandboxStopped"},
		"removes a replaced sandbox's":                      {with(lost), []fact{apiPod(), listed(), listed(newer)}, "garbage SandboxStopped"},
		"does not count one that has gone":                  {hostPort{Gone: true}, nil, "uncounted"},
		"does not remove a ready sandbox's":                 {with(lost), []fact{listed(ready)}, ""},
		"does not remove one that its pod may use again":    {with(lost), []fact{apiPod(), listed()}, ""},
		"does not remove a running orphan's":                {with(lost), []fact{listed(), container("c", false)}, ""},
		"does not remove one whose namespace is there":      {with(), []fact{listed()}, ""},
		"does not remove one that names no container":       {with(uncached, ofPods, id("")), nil, "unknown Unreadable"},
		"does not remove nerdctl's":                         {with(uncached, ofPods, id("default-"+testID)), nil, "keep NotKubernetes"},
		"does not remove Nomad's":                           {with(uncached, reused, id(testUID)), nil, "keep NotKubernetes"},
		"does not remove Podman's":                          {with(ofPods, func(h *hostPort) { h.Cached.Args = nil }), nil, "keep NotKubernetes"},
		"does not remove what may be Podman's":              {with(uncached), nil, "keep NotKubernetes"},
		"does not remove a starting sandbox's":              {with(uncached, ofPods, inUse), nil, "keep InUse"},
		"does not remove one whose other address is in use": {with(reused, secondInUse), nil, "keep InUse"},
		"does not remove one that a pod's status names":     {with(), []fact{apiPod(hasAddress)}, "keep StillReported"},
		"does not remove one whose pod opted out":           {with(), []fact{apiPod(marked)}, "keep OptedOut"},
		"does not remove a young one":                       {with(func(h *hostPort) { h.Cached.Changed = asked }), nil, "keep TooYoung"},
	}.check(t)
}

func TestWhichRulesAreOnThePodNetwork(t *testing.T) {
	subnet := func(cidr string) cni.Config {
		return cni.Config{Plugins: []cni.Config{{IPAM: cni.IPAM{Ranges: [][]cni.Range{{{Subnet: cidr}}}}}}}
	}
	for name, test := range map[string]struct {
		network  string
		active   cni.Config
		podCIDRs []string
		want     bool
	}{
		"by its name":           {"lab", cni.Config{Name: "lab"}, nil, true},
		"by a delegate's name":  {"lab", cni.Config{Name: "multus", Delegates: []cni.Config{{Name: "lab"}}}, nil, true},
		"by its subnet":         {"", subnet("10.0.0.0/24"), nil, true},
		"by the node's range":   {"old", cni.Config{}, []string{"10.0.0.0/24"}, true},
		"not by another subnet": {"podman", subnet("10.1.0.0/24"), []string{"10.2.0.0/24"}, false},
		"not by a missing name": {"", subnet("usePodCidr"), nil, false},
	} {
		if got := onPodNetwork([]portmap.Mapping{{Network: test.network}}, []netip.Addr{testAddress}, test.active, test.podCIDRs); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestFlannelFileRules(t *testing.T) {
	with := func(change func(*flannelEvidence)) flannelEvidence {
		e := flannelEvidence{entryName: entryName{new("/flannel"), testID}, File: oldFile}
		change(&e)
		return e
	}
	plain := with(func(*flannelEvidence) {})
	rules{
		"removes an unknown sandbox's":             {plain, nil, "garbage SandboxGone"},
		"does not count one that has gone":         {with(func(e *flannelEvidence) { e.Gone = true }), nil, "uncounted"},
		"does not remove a stopped sandbox's":      {plain, []fact{listed()}, ""},
		"does not remove a directory":              {with(func(e *flannelEvidence) { e.File.Type = fs.ModeDir }), nil, "keep NotKubernetes"},
		"does not remove Podman's":                 {with(func(e *flannelEvidence) { e.Cached = &cni.CacheEntry{} }), nil, "keep NotKubernetes"},
		"does not remove one that DEL still needs": {with(func(e *flannelEvidence) { e.Reserved = true }), nil, "keep InUse"},
		"does not remove one whose pod opted out":  {with(func(e *flannelEvidence) { e.Cached = &cachedByKubelet }), []fact{apiPod(marked)}, "keep OptedOut"},
		"does not remove a young one":              {with(func(e *flannelEvidence) { e.File.Changed = asked }), nil, "keep TooYoung"},
	}.check(t)
}
