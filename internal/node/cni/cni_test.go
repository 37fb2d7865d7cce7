package cni

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var reservations = map[string]*Reservation{
	"abc\r\neth0": {"abc", "eth0"}, "abc\neth0\n": {"abc", "eth0"}, "abc": {"abc", ""}, " abc\n": {"abc", ""},
	"default-a_b.c\r\nnet1": {"default-a_b.c", "net1"},
	"":                      {}, "\n": {}, "\x00\x00\x00": {},
	"abc\x00\x00": nil, "a b": nil, "abc\r\neth0\r\nmore": nil, "\x1b[2J": nil, "../x": nil, "{}": nil,
}

func TestParseReservation(t *testing.T) {
	for content, want := range reservations {
		if got, err := ParseReservation([]byte(content)); (err != nil) != (want == nil) || want != nil && got != *want {
			t.Errorf("%q: got %+v, %v; want %+v", content, got, err, want)
		}
	}
}

func FuzzParseReservation(f *testing.F) {
	for content := range reservations {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		got, err := ParseReservation(content)
		if err != nil {
			return
		}
		// Whatever has an owner must not pass for empty, which is garbage.
		if got.ContainerID == "" && strings.ContainsFunc(string(content), func(r rune) bool { return r > ' ' }) {
			t.Fatalf("%q was read as empty", content)
		}
		if again, err := ParseReservation([]byte(got.ContainerID + "\r\n" + got.Interface)); err != nil || again.ContainerID != got.ContainerID {
			t.Fatalf("%q gave %+v, which reads back as %+v, %v", content, got, again, err)
		}
	})
}

func entryWith(args string) string {
	return `{"kind":"cniCacheV1","containerId":"abc","config":"e30=","ifName":"eth0","networkName":"a-b","cniArgs":[` + args + `],"result":{}}`
}

var cacheEntries = map[string]struct {
	flaw       error
	kubernetes bool
}{
	entryWith(`["K8S_POD_NAMESPACE","x"],["K8S_POD_NAME","x"],["K8S_POD_UID","u"]`): {kubernetes: true},
	entryWith(`["K8S_POD_NAMESPACE","default"],["K8S_POD_NAME","web"]`):             {kubernetes: true},
	entryWith(`["K8S_POD_NAMESPACE","podman_1"],["K8S_POD_NAME","podman_1"]`):       {},
	entryWith(`["IgnoreUnknown","1"]`):                                              {},

	"": {flaw: ErrCutShort}, "\x00\x00": {flaw: ErrCutShort}, `{"ki`: {flaw: ErrCutShort}, entryWith("")[:40] + "\x00": {flaw: ErrCutShort},
	`{"cniVersion":"0.4.0","ips":[]}`: {flaw: ErrAnonymous}, `[{"Name":"delegate"}]`: {flaw: ErrAnonymous},
	"notes": {flaw: ErrMalformed}, `{"other":`: {flaw: ErrMalformed},
}

func TestParseCacheEntry(t *testing.T) {
	for content, want := range cacheEntries {
		got, err := ParseCacheEntry([]byte(content))
		if !errors.Is(err, want.flaw) || got.ByKubernetes() != want.kubernetes || err == nil && (got.ContainerID != "abc" || string(got.Config) != "{}") {
			t.Errorf("%q: got %+v, %v; want %+v", content, got, err, want)
		}
	}
}

func FuzzParseCacheEntry(f *testing.F) {
	for content := range cacheEntries {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		got, err := ParseCacheEntry(content)
		if (err == nil) != (got.ContainerID != "") || err != nil && got.ByKubernetes() {
			t.Fatalf("%q gave %+v, %v", content, got, err)
		}
	})
}

func TestReadConfigsKeepsTheRuntimesOrderAndGoesOnAfterABadFile(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"00-multus.conf": `{"name": "m", "delegates": [{"plugins": [{"ipam": {"dataDir": "/a"}}]}]}`, "05-bad.json": "{",
		"06-huge.conf":  strings.Repeat(" ", 2<<20),
		"10-b.conflist": `{"name": "b", "plugins": [{"ipam": {"dataDir": "/b"}}]}`, "01-off.conf.bak": `{"name": "off"}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	configs, err := ReadConfigs(dir)
	var got []string
	for _, part := range (Config{Plugins: configs}).Parts() {
		got = append(got, strings.Fields(part.Name+part.IPAM.DataDir)...)
	}
	if diff := cmp.Diff([]string{"m", "/a", "b", "/b"}, got); diff != "" || err == nil || !strings.Contains(err.Error(), "06-huge.conf") {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestFreeAddresses(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(dir+"/net", 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"10.0.0.2", "10.0.0.9", "192.0.2.1", "fd00::2", "lock"} {
		if err := os.WriteFile(dir+"/net/"+name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for ipam, want := range map[string]map[string]float64{
		`"type": "host-local", "subnet": "10.0.0.0/24"`:                                                                        {"ipv4": 251},
		`"type": "host-local", "subnet": "10.0.0.0/24", "rangeStart": "10.0.0.5", "rangeEnd": "10.0.0.14"`:                     {"ipv4": 9},
		`"type": "host-local", "ranges": [[{"subnet": "10.0.0.0/29"}, {"subnet": "10.1.0.0/29"}], [{"subnet": "fd00::/120"}]]`: {"ipv4": 9, "ipv6": 253},
		`"type": "host-local", "subnet": "usePodCidr"`:                                                                         {"ipv4": 11},
		`"type": "calico-ipam"`: nil,
	} {
		config, err := ParseConfig([]byte(`{"name": "net", "plugins": [{"ipam": {"dataDir": "` + dir + `", ` + ipam + `}}]}`))
		if diff := cmp.Diff(want, config.FreeAddresses([]string{"10.0.0.0/28"})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", ipam, err, diff)
		}
	}
}

func TestFreeAddressesAreThoseOfThePodsOwnPool(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.Mkdir(dir+"/net", 0o755), os.WriteFile(dir+"/net/10.0.0.2", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	pool := func(subnet string) string {
		return `"ipam": {"type": "host-local", "dataDir": "` + dir + `", "subnet": "` + subnet + `"}`
	}
	bridge, egress := `{"type": "bridge", `+pool("10.0.0.0/24")+`}`, `{"type": "egress-cni", `+pool("169.254.172.0/22")+`}`
	for content, want := range map[string]map[string]float64{
		`{"name": "aws-cni", "plugins": [{"type": "aws-cni"}, ` + egress + `, {"type": "portmap"}]}`:   nil,
		`{"name": "net", "plugins": [{"type": "loopback"}, ` + bridge + `, ` + egress + `]}`:           {"ipv4": 252},
		`{"name": "m", "type": "multus", "delegates": [{"name": "net", "plugins": [` + bridge + `]}]}`: {"ipv4": 252},
		`{"name": "m", "type": "multus", "delegates": [{"type": "cilium-cni"}, ` + bridge + `]}`:       nil,
		`{}`: nil,
	} {
		if diff := cmp.Diff(want, parsed(t, content).FreeAddresses(nil)); diff != "" {
			t.Errorf("%s:\n%s", content, diff)
		}
	}
}

func TestAConfigurationWithTooManyValuesIsRefused(t *testing.T) {
	for name, content := range map[string]string{
		"plugins": `{"plugins": [{}` + strings.Repeat(",{}", 300_000) + "]}",
		"nulls":   `{"plugins": [null` + strings.Repeat(",null", 100_000) + "]}",
		"nested":  strings.Repeat(`{"plugins": [`, 4_000) + strings.Repeat("]}", 4_000),
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "05.conflist"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		// The runtime may well use it, so it must not be passed over like a file that cannot be parsed.
		if configs, err := ReadConfigs(dir); len(configs) > 0 || err == nil || !strings.Contains(err.Error(), "05.conflist: it has more than 2000 values") {
			t.Errorf("%s: got %d configurations and %v", name, len(configs), err)
		}
	}
	if config, err := ParseConfig([]byte(`{"plugins": [{}` + strings.Repeat(`,{"type": "a", "b": 1}`, 500) + "]}")); err != nil || len(config.Parts()) != 502 {
		t.Errorf("a long chain gives %v", err)
	}
}
