package portmap

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ClearUDPFlows makes the kernel forget where removed rules sent UDP. A client that keeps sending would go on reaching
// the old address. portmap does this in ADD, which is too early when an older rule takes the port, and not in DEL.
func ClearUDPFlows(ctx context.Context, removed []Forward) error {
	byFamily := map[netlink.InetFamily]udpFlows{}
	for _, f := range removed {
		family := netlink.InetFamily(unix.AF_INET6)
		if f.To.Addr().Is4() {
			family = unix.AF_INET
		}
		if f.Protocol == "udp" {
			byFamily[family] = append(byFamily[family], f)
		}
	}
	for family, flows := range byFamily {
		if err := retryIfChanged(ctx, func() error {
			_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, flows)
			return err
		}); err != nil {
			return fmt.Errorf("clearing the conntrack entries: %w", err)
		}
	}
	return nil
}

// udpFlows matches the flows that were sent to a host port and are answered by its target.
type udpFlows []Forward

func (forwards udpFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	answerer, _ := netip.AddrFromSlice(flow.Reverse.SrcIP)
	translated := Forward{Protocol: protocols[flow.Forward.Protocol], HostPort: flow.Forward.DstPort, To: netip.AddrPortFrom(answerer.Unmap(), flow.Reverse.SrcPort)}
	return !flow.Forward.DstIP.Equal(flow.Reverse.SrcIP) && slices.Contains(forwards, translated)
}
