package portmap

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestRulesAreGatheredByContainer(t *testing.T) {
	id, long := strings.Repeat("a", 64), strings.Repeat("n", 180)
	comment := func(network string) string { return fmt.Sprintf("dnat name: %q id: %q", network, id) }
	web := Forward{"tcp", 8080, netip.MustParseAddrPort("10.0.0.2:80")}
	whole, cut, emptied := Chain("lab", id), Chain(long, id), Chain("old", id)
	chains := map[string][]rule{
		entryChain: {
			{comment: comment("lab"), jump: whole}, {comment: comment("lab"), jump: whole}, {comment: comment("lab"), jump: "SOMEONE-ELSES"},
			{comment: comment(long)[:253] + "..", jump: cut}, {comment: comment("old"), jump: emptied},
		},
		whole: {{jump: "CNI-HOSTPORT-SETMARK", forward: Forward{Protocol: "tcp", HostPort: 8080}}, {forward: web}},
		cut:   {{forward: web}},
	}
	var got mappings
	if err := got.addIPTables(IPTablesNFT, func(name string) ([]rule, error) { return chains[name], nil }); err != nil {
		t.Fatal(err)
	}
	got.addNFTables([]rule{{jump: "hostports"}, {comment: id, forward: web}, {comment: id}, {comment: "other"}})
	want := mappings{
		{IPTablesNFT, id, "lab", whole, []Forward{web}}, {IPTablesNFT, "", "", cut, []Forward{web}}, {IPTablesNFT, id, "old", emptied, nil},
		{NFTables, id, "", "", []Forward{web}}, {NFTables, "other", "", "", nil},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.AddrPort{})); diff != "" {
		t.Error(diff)
	}
}
