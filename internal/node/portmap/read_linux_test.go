package portmap

import (
	"errors"
	"net"
	"net/netip"
	"testing"
	"testing/fstest"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func TestTheKernelIsNotAskedIfThatWouldLoadAModule(t *testing.T) {
	const modules, builtIn, symbols = "proc/modules", "lib/modules/6.1/modules.builtin", "proc/kallsyms"
	for name, test := range map[string]struct {
		files map[string]string
		ask   bool
	}{
		"a kernel without modules": {nil, true},
		"loaded":                   {map[string]string{modules: "nf_tables 303104 0 - Live", builtIn: ""}, true},
		"built in":                 {map[string]string{modules: "", builtIn: "kernel/net/netfilter/nf_tables.ko"}, true},
		"built in, with no list":   {map[string]string{modules: "", symbols: "0000000000000000 T nft_do_chain"}, true},
		"no way to tell":           {map[string]string{modules: ""}, true},
		"not loaded":               {map[string]string{modules: "ip_tables 36864 0 - Live", builtIn: "kernel/net/ipv6/ipv6.ko"}, false},
		"not loaded, with no list": {map[string]string{modules: "", symbols: "0000000000000000 T ipt_do_table"}, false},
	} {
		root := fstest.MapFS{}
		for path, content := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := (&kernelFiles{root: root, release: "6.1"}).hasNFTables(); got != test.ask {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAReadOfRulesThatChangeIsRepeated(t *testing.T) {
	answers := []error{nl.ErrDumpInterrupted, unix.EAGAIN, unix.EPERM, nil}
	err := retryIfChanged(t.Context(), func() (err error) {
		err, answers = answers[0], answers[1:]
		return err
	})
	if !errors.Is(err, unix.EPERM) {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsNotUnderstoodIsAnError(t *testing.T) {
	for _, e := range []extension{{"DNAT", 3, make([]byte, 64)}, {"DNAT", 2, make([]byte, 8)}} {
		if new(rule).addExtension(e, unix.NFPROTO_IPV4) == nil {
			t.Errorf("%+v was read", e)
		}
	}
	for _, length := range []int{10, 200} {
		if _, err := legacyFamilies[0].parse(make([]byte, length)); err == nil {
			t.Errorf("%d zeros were read as a table", length)
		}
	}
}

func TestOnlyFlowsThroughARemovedRuleAreCleared(t *testing.T) {
	removed := udpFlows{{"udp", 53, netip.MustParseAddrPort("10.0.0.2:53")}}
	for name, test := range map[string]struct {
		protocol         uint8
		sentTo, answerer string
		port             uint16
		want             bool
	}{
		"through the rule":       {unix.IPPROTO_UDP, "192.0.2.1", "10.0.0.2", 53, true},
		"to a live pod":          {unix.IPPROTO_UDP, "192.0.2.1", "10.0.0.3", 53, false},
		"straight to the target": {unix.IPPROTO_UDP, "10.0.0.2", "10.0.0.2", 53, false},
		"through another port":   {unix.IPPROTO_UDP, "192.0.2.1", "10.0.0.2", 54, false},
		"over TCP":               {unix.IPPROTO_TCP, "192.0.2.1", "10.0.0.2", 53, false},
	} {
		flow := &netlink.ConntrackFlow{
			Forward: netlink.IPTuple{Protocol: test.protocol, DstIP: net.ParseIP(test.sentTo), DstPort: test.port},
			Reverse: netlink.IPTuple{Protocol: test.protocol, SrcIP: net.ParseIP(test.answerer), SrcPort: 53},
		}
		if got := removed.MatchConntrackFlow(flow); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
