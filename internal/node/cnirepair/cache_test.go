package cnirepair

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/swab-gc/swab/internal/node/cni"
)

func TestWhatTheCacheCanTell(t *testing.T) {
	const correct, miswired, silent = "correct", "miswired", "silent"
	const calico, bridge, damaged = `{"plugins": [{"type": "calico"}]}`, `{"plugins": [{"type": "bridge"}]}`, ""
	for name, test := range map[string]struct {
		expected Expected
		configs  map[string]string
		want     string
	}{
		"Calico":                               {configs: map[string]string{"active": calico}, want: correct},
		"Calico under an older name":           {configs: map[string]string{"old": calico}, want: correct},
		"another plugin under Calico's name":   {configs: map[string]string{"active": bridge}, want: miswired},
		"a second network beside Calico":       {configs: map[string]string{"a": bridge, "b": calico}, want: correct},
		"a damaged entry might be Calico's":    {configs: map[string]string{"a": bridge, "b": damaged}, want: silent},
		"Multus might have delegated to it":    {configs: map[string]string{"m": `{"type": "multus-shim"}`}, want: silent},
		"no entry":                             {want: silent},
		"a named network, whatever its chain":  {expected: cilium, configs: map[string]string{"cilium": bridge}, want: correct},
		"not the named network, though Calico": {expected: cilium, configs: map[string]string{"a": calico}, want: miswired},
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
			for network, config := range test.configs {
				add(network, "eth0", config)
			}
			want := test.expected.judgeEntries("id", maps.Values(files))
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
				if got, err := test.expected.readAttachments([]string{dir}, cni.Config{Name: "active"}, []string{"id"}); err != nil || got["id"] != want {
					t.Errorf("got %+v, %v; want %+v", got, err, want)
				}
			})
		})
	}
}
