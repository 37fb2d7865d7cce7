package portmap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// readNFTables reads portmap's own table, and the nat table of iptables-nft.
func (all *mappings) readNFTables() error {
	if !nftablesLoaded() {
		return nil
	}
	tables, err := dump(unix.NFT_MSG_GETTABLE, unix.NFPROTO_UNSPEC)
	// A kernel that was built without netfilter's netlink socket, or without nftables.
	if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	errs := []error{err}
	for _, table := range tables {
		if table.family != unix.NFPROTO_IPV4 && table.family != unix.NFPROTO_IPV6 {
			continue
		}
		switch name := table.attributes.text(unix.NFTA_TABLE_NAME); name {
		case natTable:
			errs = append(errs, all.addIPTables(IPTablesNFT, func(chain string) ([]rule, error) { return readRules(table.family, name, chain) }))
		case ownTable:
			rules, err := readRules(table.family, name, "")
			all.addNFTables(rules)
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%s: %w", NFTables, err)
	}
	return nil
}

// readRules reads one chain, or with no name the whole table.
func readRules(family uint8, table, chain string) ([]rule, error) {
	filter := []*nl.RtAttr{nl.NewRtAttr(unix.NFTA_RULE_TABLE, nl.ZeroTerminated(table))}
	if chain != "" {
		filter = append(filter, nl.NewRtAttr(unix.NFTA_RULE_CHAIN, nl.ZeroTerminated(chain)))
	}
	messages, err := dump(unix.NFT_MSG_GETRULE, family, filter...)
	if err != nil {
		return nil, err
	}
	var rules []rule
	for _, m := range messages {
		// Old kernels ignore the filter.
		if m.attributes.text(unix.NFTA_RULE_TABLE) != table || chain != "" && m.attributes.text(unix.NFTA_RULE_CHAIN) != chain {
			continue
		}
		r, err := m.rule()
		if err != nil {
			return nil, err
		}
		rules = append(rules, r)
	}
	return rules, nil
}

type message struct {
	family     uint8
	attributes attributes
}

func dump(what int, family uint8, filter ...*nl.RtAttr) ([]message, error) {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|what, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family, Version: nl.NFNETLINK_V0})
	for _, attribute := range filter {
		request.AddData(attribute)
	}
	answers, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil {
		return nil, err
	}
	messages := make([]message, len(answers))
	for i, answer := range answers {
		if len(answer) < nl.SizeofNfgenmsg {
			return nil, errMalformed
		}
		messages[i] = message{answer[0], answer[nl.SizeofNfgenmsg:]}
	}
	return messages, nil
}

// attributes is a list of netlink attributes, or the value of one.
type attributes []byte

func (a attributes) all(wanted uint16) (values []attributes) {
	parsed, _ := nl.ParseRouteAttr(a) // The kernel wrote them, and a rule that lacks what is needed is refused.
	for _, attribute := range parsed {
		if attribute.Attr.Type&nl.NLA_TYPE_MASK == wanted {
			values = append(values, attribute.Value)
		}
	}
	return values
}

// get follows a path of nested attributes. It gives nothing if one is missing.
func (a attributes) get(path ...uint16) attributes {
	for _, step := range path {
		values := a.all(step)
		if len(values) == 0 {
			return nil
		}
		a = values[0]
	}
	return a
}

func (a attributes) text(path ...uint16) string { return unix.ByteSliceToString(a.get(path...)) }

func (a attributes) number(path ...uint16) uint32 { return uint32(bigEndian(a.get(path...))) }

func bigEndian(value []byte) uint64 {
	padded := make([]byte, 8)
	copy(padded[max(0, 8-len(value)):], value)
	return binary.BigEndian.Uint64(padded)
}

// rule reads a rule's expressions, which pass values to each other through registers.
func (m message) rule() (rule, error) {
	r := rule{comment: commentIn(m.attributes.get(unix.NFTA_RULE_USERDATA))}
	registers, loaded := map[uint32][]byte{}, otherField
	for _, expression := range m.attributes.get(unix.NFTA_RULE_EXPRESSIONS).all(unix.NFTA_LIST_ELEM) {
		name, data := expression.text(unix.NFTA_EXPR_NAME), expression.get(unix.NFTA_EXPR_DATA)
		switch name {
		case "match", "target": // Their attributes have the same numbers.
			e := extension{data.text(unix.NFTA_MATCH_NAME), uint8(data.number(unix.NFTA_MATCH_REV)), data.get(unix.NFTA_MATCH_INFO)}
			if err := r.addExtension(e, m.family); err != nil {
				return r, err
			}
		case "cmp":
			if value := data.number(unix.NFTA_CMP_DATA, unix.NFTA_DATA_VALUE); loaded == protocolField {
				r.forward.Protocol = protocols[uint8(value)]
			} else if loaded == portField {
				r.forward.HostPort = uint16(value)
			}
		case "immediate":
			registers[data.number(unix.NFTA_IMMEDIATE_DREG)] = data.get(unix.NFTA_IMMEDIATE_DATA, unix.NFTA_DATA_VALUE)
			r.jump = data.text(unix.NFTA_IMMEDIATE_DATA, unix.NFTA_DATA_VERDICT, unix.NFTA_VERDICT_CHAIN)
		case "nat":
			address, ok := netip.AddrFromSlice(registers[data.number(unix.NFTA_NAT_REG_ADDR_MIN)])
			if !ok {
				return r, errMalformed
			}
			r.forward.To = netip.AddrPortFrom(address, uint16(bigEndian(registers[data.number(unix.NFTA_NAT_REG_PROTO_MIN)])))
		}
		loaded = fieldLoadedBy(name, data)
	}
	return r, nil
}

// field is the part of a packet that a rule is about to compare.
type field int

const (
	otherField field = iota
	protocolField
	portField
)

func fieldLoadedBy(expression string, data attributes) field {
	if expression == "meta" && data.number(unix.NFTA_META_KEY) == unix.NFT_META_L4PROTO {
		return protocolField
	}
	if expression != "payload" {
		return otherField
	}
	switch [3]uint32{data.number(unix.NFTA_PAYLOAD_BASE), data.number(unix.NFTA_PAYLOAD_OFFSET), data.number(unix.NFTA_PAYLOAD_LEN)} {
	case [3]uint32{unix.NFT_PAYLOAD_NETWORK_HEADER, 9, 1}, [3]uint32{unix.NFT_PAYLOAD_NETWORK_HEADER, 6, 1}: // IPv4 and IPv6
		return protocolField
	case [3]uint32{unix.NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2}:
		return portField
	}
	return otherField
}

// commentIn reads a rule's user data: records of a type, a length and a value, of which type 0 is the comment.
func commentIn(data []byte) string {
	for len(data) >= 2 && len(data) >= 2+int(data[1]) {
		end := 2 + int(data[1])
		if data[0] == 0 {
			return unix.ByteSliceToString(data[2:end])
		}
		data = data[end:]
	}
	return ""
}
