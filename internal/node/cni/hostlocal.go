package cni

import (
	"cmp"
	"errors"
	"io/fs"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// DefaultDataDir is where host-local keeps its networks unless it is told otherwise.
const DefaultDataDir = "/var/lib/cni/networks"

// Range is a span of addresses that host-local gives out.
type Range struct {
	Subnet  string `json:"subnet"`
	Start   string `json:"rangeStart"`
	End     string `json:"rangeEnd"`
	Gateway string `json:"gateway"`
}

// FreeAddresses counts, for "ipv4" and "ipv6", how many more pods host-local has addresses for. It is empty
// for a network that uses other IPAM. Some plugins hand host-local the node's pod CIDRs, which no file shows.
func (c Config) FreeAddresses(podCIDRs []string) map[string]float64 {
	chain := essential(c.Chain())
	if len(chain) == 0 {
		return nil
	}
	// The first plugin gives the pod its address. A later one may have a pool for another purpose, as egress-cni has on EKS.
	first := chain[0]
	sets := first.rangeSets(podCIDRs)
	entries, err := os.ReadDir(filepath.Join(cmp.Or(first.IPAM.DataDir, DefaultDataDir), first.Name))
	if len(sets) == 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var reserved []netip.Addr
	for _, entry := range entries {
		if address, err := netip.ParseAddr(entry.Name()); err == nil {
			reserved = append(reserved, address)
		}
	}
	free := map[string]float64{}
	// A pod takes one address from each set, so the smallest decides.
	for _, set := range sets {
		family, sum := "", 0.0
		for _, r := range set {
			if subnet, err := netip.ParsePrefix(r.Subnet); err == nil {
				sum += r.free(subnet.Masked(), reserved)
				if family = "ipv6"; subnet.Addr().Is4() {
					family = "ipv4"
				}
			}
		}
		if least, seen := free[family]; family != "" && (!seen || sum < least) {
			free[family] = sum
		}
	}
	return free
}

// rangeSets gives what a plugin asks host-local for.
func (c Config) rangeSets(podCIDRs []string) [][]Range {
	if c.IPAM.Type != "host-local" && c.Type != "flannel" {
		return nil
	}
	sets := append(slices.Clone(c.IPAM.Ranges), []Range{c.IPAM.Range})
	// Calico's word for it is "usePodCidr" or "usePodCidrIPv6".
	if c.Type == "flannel" || slices.ContainsFunc(c.IPAM.subnets(), func(subnet string) bool { return strings.HasPrefix(subnet, "usePodCidr") }) {
		for _, cidr := range podCIDRs {
			sets = append(sets, []Range{{Subnet: cidr}})
		}
	}
	return sets
}

func (i IPAM) subnets() (subnets []string) {
	for _, r := range append(slices.Concat(i.Ranges...), i.Range) {
		if r.Subnet != "" {
			subnets = append(subnets, r.Subnet)
		}
	}
	return subnets
}

func (r Range) free(subnet netip.Prefix, reserved []netip.Addr) float64 {
	number := func(text string, otherwise *big.Int) *big.Int {
		if address, err := netip.ParseAddr(text); err == nil {
			return new(big.Int).SetBytes(address.AsSlice())
		}
		return otherwise
	}
	one := big.NewInt(1)
	base := number(subnet.Addr().String(), nil)
	first := new(big.Int).Add(base, one)
	last := new(big.Int).Lsh(one, uint(subnet.Addr().BitLen()-subnet.Bits()))
	if last.Add(last, base).Sub(last, one); subnet.Addr().Is4() {
		last.Sub(last, one) // the broadcast address
	}
	taken := []*big.Int{number(r.Gateway, first)}
	for _, address := range reserved {
		taken = append(taken, number(address.String(), nil))
	}
	first, last = number(r.Start, first), number(r.End, last)
	taken = slices.DeleteFunc(taken, func(n *big.Int) bool { return n.Cmp(first) < 0 || n.Cmp(last) > 0 })
	size, _ := new(big.Int).Sub(last, first).Float64()
	return max(0, size+1-float64(len(taken)))
}

// MaxReservationSize is far above an id and an interface name.
const MaxReservationSize = 4096

// Reservation is the content of a host-local file, whose name is the address. A crash can leave it empty.
type Reservation struct {
	ContainerID string
	// Interface is empty in the files of old plugins.
	Interface string
}

// The characters that the CNI specification allows in a container id and an interface name.
var reservationForm = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9_.-]*)(?:\r?\n([^\s/:\x00]{1,15}))?$`)

// ParseReservation reads "<id>\r\n<interface>", or the id alone.
func ParseReservation(content []byte) (Reservation, error) {
	if blank(content) {
		return Reservation{}, nil
	}
	match := reservationForm.FindStringSubmatch(strings.TrimSpace(string(content)))
	if match == nil {
		return Reservation{}, errors.New("it is not a container id and an interface name")
	}
	return Reservation{ContainerID: match[1], Interface: match[2]}, nil
}

// blank is what a power cut leaves of a new file: nothing, or on some filesystems zeros.
func blank(content []byte) bool { return strings.Trim(string(content), "\x00 \t\r\n") == "" }
