package cnirepair

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/swab-gc/swab/internal/node/cni"
)

func TestWhatTheCacheCanTell(t *testing.T) {
	const correct, miswired, silent = "correct", "miswired", "silent"
	const calico, bridge, damaged = `{"plugins": [{"type": "calico"}]}`, `{"plugins": [{"type": "bridge"}]}`, ""
	const ciliumAlone, multus = `{"plugins": [{"type": "cilium-cni"}]}`, `{"type": "multus-shim", "clusterNetwork": "/host/10.conf"}`
	byPlugin := Expected{Plugins: []string{"cilium-cni"}}
	active := chain("cilium-cni", "portmap")
	active.Name = "cilium"
	for name, test := range map[string]struct {
		expected Expected
		// configs is by network, with the interface after a slash unless that is eth0.
		configs map[string]string
		want    string
	}{
		"Calico":                                      {configs: map[string]string{"cilium": calico}, want: correct},
		"Calico under an older name":                  {configs: map[string]string{"old": calico}, want: correct},
		"another plugin under the active name":        {configs: map[string]string{"cilium": bridge}, want: miswired},
		"a second network beside Calico":              {configs: map[string]string{"cilium": bridge, "b/net1": calico}, want: correct},
		"a damaged entry might be Calico's":           {configs: map[string]string{"a": bridge, "b": damaged}, want: silent},
		"an entry that shows no plugin":               {configs: map[string]string{"a": "{}"}, want: silent},
		"no entry":                                    {want: silent},
		"a named network, whatever its chain":         {expected: cilium, configs: map[string]string{"cilium": bridge}, want: correct},
		"a named network's plugin under another name": {expected: cilium, configs: map[string]string{"portmap": ciliumAlone}, want: correct},
		"not the named network, though Calico":        {expected: cilium, configs: map[string]string{"a": calico}, want: miswired},

		"Multus might have delegated to it":    {configs: map[string]string{"m": multus}, want: silent},
		"Multus in front of the named network": {expected: cilium, configs: map[string]string{"m": multus, "cilium": ciliumAlone}, want: correct},
		"Multus in front of the named plugin":  {expected: byPlugin, configs: map[string]string{"m": multus, "a": ciliumAlone}, want: correct},
		"Multus in front of another":           {expected: byPlugin, configs: map[string]string{"m": multus, "a": bridge}, want: miswired},
		"Multus, and only a second interface":  {expected: cilium, configs: map[string]string{"m": multus, "a/net1": bridge}, want: silent},
		"Multus with the delegate inside":      {expected: cilium, configs: map[string]string{"m": `{"type": "multus", "delegates": [` + ciliumAlone + `]}`}, want: correct},
		"Multus with another delegate inside":  {expected: cilium, configs: map[string]string{"m": `{"type": "multus", "delegates": [` + bridge + `]}`}, want: miswired},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string][]byte{}
			add := func(network, ifName, config string) {
				content, err := json.Marshal(cni.CacheEntry{Kind: "cniCacheV1", ContainerID: "id", Network: network, Interface: ifName, Config: []byte(config)})
				if err != nil {
					t.Fatal(err)
				}
				if config == damaged {
					content = nil
				}
				files[cni.CacheName(network, "id", ifName)] = content
			}
			add("cni-loopback", "lo", `{"type": "loopback"}`)
			for key, config := range test.configs {
				network, ifName, _ := strings.Cut(key, "/")
				add(network, cmp.Or(ifName, "eth0"), config)
			}
			c := checksOf(test.expected, calicoPod())[0]
			c.active = active
			want := c.cached(parseWiring("id", maps.Values(files)))
			if want.correct != (test.want == correct) || want.known() == (test.want == silent) {
				t.Fatalf("got %+v, want %s", want, test.want)
			}
			t.Run("from files", func(t *testing.T) {
				if runtime.GOOS != "linux" {
					t.Skip("a node's files are read only on Linux")
				}
				dir := t.TempDir()
				files["id"] = []byte("[]") // Multus's list of delegates
				for name, content := range files {
					if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
						t.Fatal(err)
					}
				}
				o := observation{readiness: readiness{checks: []check{c}}, pods: []runningPod{podIn("id", wiring{})}}
				if err := o.readWiring([]string{dir}, active); err != nil || c.cached(o.pods[0].wiring) != want {
					t.Errorf("got %+v, %v; want %+v", o.pods[0].wiring, err, want)
				}
			})
		})
	}
}
