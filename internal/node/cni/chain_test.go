package cni

import (
	"strings"
	"testing"
)

func parsed(t *testing.T, content string) Config {
	t.Helper()
	config, err := ParseConfig([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestMultusDelegatesToTheNetworkThatItNames(t *testing.T) {
	files := []Config{
		{File: "/etc/cni/net.d/00-multus.conf", Name: "real", Type: "multus-shim"},
		{File: "/etc/cni/net.d/10-net.conflist", Name: "old", Plugins: []Config{{Type: "bridge"}}},
		{File: "/run/multus/cni/net.d/10-net.conflist", Name: "real", Plugins: []Config{{Type: "calico"}, {Type: "portmap"}}},
	}
	for content, want := range map[string]string{
		`{"type": "multus-shim", "clusterNetwork": "/host/etc/cni/net.d/10-net.conflist"}`:        "bridge",
		`{"type": "multus-shim", "clusterNetwork": "/host/run/multus/cni/net.d/10-net.conflist"}`: "calico portmap",
		`{"plugins": [{"type": "multus", "clusterNetwork": "real"}, {"type": "istio-cni"}]}`:      "calico portmap istio-cni",
		`{"type": "multus", "delegates": [{"type": "flannel"}, {"type": "macvlan"}]}`:             "flannel",
		`{"type": "multus-shim", "clusterNetwork": "/host/etc/cni/net.d/20-gone.conflist"}`:       "multus-shim",
		`{"type": "ptp"}`: "ptp",
	} {
		config := parsed(t, content).WithDelegates(files)
		var types []string
		for _, plugin := range config.Chain() {
			types = append(types, plugin.Type)
		}
		if got := strings.Join(types, " "); got != want || config.HidesDelegate() != (want == "multus-shim") {
			t.Errorf("%s: got %q, want %q", content, got, want)
		}
	}
}

func TestSameChain(t *testing.T) {
	list := func(name string, plugins ...string) string {
		return `{"name": "` + name + `", "plugins": [` + strings.Join(plugins, ", ") + `]}`
	}
	multus := func(name, delegate string) string {
		return `{"name": "` + name + `", "type": "multus", "delegates": [` + delegate + `]}`
	}
	bridge := func(subnet string) string { return `{"type": "bridge", "ipam": {"subnet": "` + subnet + `"}}` }
	const cilium, portmap, aws = `{"type": "cilium-cni"}`, `{"type": "portmap"}`, `{"type": "aws-cni"}`
	// The named network is "net".
	for name, test := range map[string]struct {
		pod, current string
		want         bool
	}{
		"the same plugins under another name":     {list("old", cilium), list("net", cilium), true},
		"Cilium in another chaining mode":         {list("old", cilium), list("net", cilium, portmap), true},
		"a single plugin that became a list":      {cilium, list("net", cilium), true},
		"a bridge with the same addresses":        {list("old", bridge("10.0.0.0/24")), list("net", bridge("10.0.0.0/24")), true},
		"the network that Multus delegates to":    {list("old", cilium), multus("m", list("net", cilium)), true},
		"Multus under another name":               {multus("old", cilium), multus("net", cilium), true},
		"not a bridge with other addresses":       {list("old", bridge("10.1.0.0/24")), list("net", bridge("10.0.0.0/24")), false},
		"not without a chained CNI":               {list("old", aws), list("net", aws, cilium), false},
		"not past Multus, if that is the network": {list("old", cilium), multus("net", cilium), false},
		"not two chains that show nothing":        {list("old"), list("net", portmap), false},
	} {
		if got := parsed(t, test.pod).SameChain(parsed(t, test.current), "net"); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
