// Package portmap reads the rules of the CNI plugin portmap from the kernel, and removes them with the plugin's own DEL.
package portmap

import (
	"crypto/sha512"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Backend is where in the kernel rules are kept.
type Backend string

// The backends. portmap's configuration calls both of the first two "iptables".
const (
	IPTablesLegacy Backend = "iptables-legacy"
	IPTablesNFT    Backend = "iptables-nft"
	NFTables       Backend = "nftables"
)

// Mapping is the rules that portmap made for one container in one backend, for IPv4 and IPv6.
type Mapping struct {
	Backend Backend
	// ContainerID is empty if the rules do not say it in full, as happens when a network has a very long name.
	ContainerID string
	// Network and Chain are empty under nftables, whose rules name only the container.
	Network, Chain string
	// Forwards is empty if a DEL was interrupted.
	Forwards []Forward
}

// Forward sends one host port to a container.
type Forward struct {
	// Protocol is "tcp", "udp" or "sctp".
	Protocol string
	HostPort uint16
	To       netip.AddrPort
}

func (f Forward) String() string { return fmt.Sprintf("%d/%s to %s", f.HostPort, f.Protocol, f.To) }

// Same reports whether two readings are of the same container's rules.
func (m Mapping) Same(other Mapping) bool {
	return m.Backend == other.Backend && m.Chain == other.Chain && (m.Chain != "" || m.ContainerID == other.ContainerID)
}

// The names that portmap promises never to change.
const (
	natTable    = "nat"
	entryChain  = "CNI-HOSTPORT-DNAT"
	chainPrefix = "CNI-DN-"
	ownTable    = "cni_hostport"
)

// Chain names the iptables chain that portmap makes for a container.
func Chain(network, containerID string) string {
	const length = 28
	return fmt.Sprintf("%s%x", chainPrefix, sha512.Sum512([]byte(network+containerID)))[:length]
}

// rule is what matters here of a rule in any backend.
type rule struct {
	comment string
	// jump is the chain that the rule leads to.
	jump string
	// forward has a valid address only in a DNAT rule.
	forward Forward
}

// mappings gathers rules by container.
type mappings []Mapping

func (all *mappings) add(m Mapping, rules ...rule) {
	i := slices.IndexFunc(*all, m.Same)
	if i < 0 {
		i, *all = len(*all), append(*all, m)
	}
	for _, r := range rules {
		if known := &(*all)[i].Forwards; r.forward.To.IsValid() && !slices.Contains(*known, r.forward) {
			*known = append(*known, r.forward)
		}
	}
}

// addIPTables follows each rule of the entry chain to its container's chain.
func (all *mappings) addIPTables(backend Backend, readChain func(name string) ([]rule, error)) error {
	entries, err := readChain(entryChain)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.jump, chainPrefix) {
			continue
		}
		rules, err := readChain(entry.jump)
		if err != nil {
			return err
		}
		m := Mapping{Backend: backend, Chain: entry.jump}
		// DEL finds the chain by this hash, so a comment that does not lead to it is of no use.
		if network, id := parseComment(entry.comment); Chain(network, id) == m.Chain {
			m.Network, m.ContainerID = network, id
		}
		all.add(m, rules...)
	}
	return nil
}

// addNFTables takes the rules of portmap's own table. Those without a comment are shared by all containers.
func (all *mappings) addNFTables(rules []rule) {
	for _, r := range rules {
		if r.comment != "" {
			all.add(Mapping{Backend: NFTables, ContainerID: r.comment}, r)
		}
	}
}

// parseComment reads `dnat name: "NETWORK" id: "ID"`. portmap cuts that off at 255 characters.
func parseComment(comment string) (network, containerID string) {
	network, containerID, _ = strings.Cut(strings.TrimPrefix(comment, `dnat name: "`), `" id: "`)
	return network, strings.TrimSuffix(containerID, `"`)
}
