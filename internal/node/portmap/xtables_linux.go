package portmap

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// extension is an iptables match or target. Both variants of iptables give the kernel these in the same form.
type extension struct {
	name     string
	revision uint8
	data     []byte
}

var protocols = map[uint8]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp", unix.IPPROTO_SCTP: "sctp"}

// portOffsets says where the destination port is in struct xt_tcp, xt_udp and xt_sctp_info.
var portOffsets = map[string]int{"tcp": 4, "udp": 4, "sctp": 0}

func (r *rule) addExtension(e extension, family uint8) (err error) {
	switch offset, hasPort := portOffsets[e.name]; {
	case e.name == "comment":
		r.comment = unix.ByteSliceToString(e.data)
	case e.name == "DNAT":
		r.forward.To, err = dnatTarget(e, family)
	case hasPort && len(e.data) >= offset+2:
		r.forward.HostPort = binary.NativeEndian.Uint16(e.data[offset:])
	}
	return err
}

// dnatTarget refuses a form that it does not know, because the rule could point at any address.
func dnatTarget(e extension, family uint8) (netip.AddrPort, error) {
	addressAt, portAt, length := 4, 36, 4 // struct nf_nat_range, and nf_nat_range2
	switch {
	case family == unix.NFPROTO_IPV6:
		length = 16
	case e.revision == 0:
		addressAt, portAt = 8, 16 // struct nf_nat_ipv4_multi_range_compat
	}
	if e.revision > 2 || len(e.data) < portAt+2 {
		return netip.AddrPort{}, fmt.Errorf("a DNAT target of revision %d and %d bytes is not understood", e.revision, len(e.data))
	}
	address, _ := netip.AddrFromSlice(e.data[addressAt : addressAt+length])
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(e.data[portAt:])), nil
}
