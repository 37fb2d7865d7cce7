package network

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const bridgeName = "bridge0"

// Check says why this process cannot make an isolated network.
func Check() error {
	if _, err := exec.LookPath("nsenter"); err != nil {
		return errors.New("nsenter is missing: install util-linux")
	}
	namespace, err := newNamespace()
	if err != nil {
		return fmt.Errorf("cannot make a network namespace (a container must be privileged): %w", err)
	}
	return namespace.Close()
}

// Isolate returns a network in a new namespace.
func Isolate() (*Network, error) {
	namespace, err := newNamespace()
	if err != nil {
		return nil, err
	}
	err = inside(namespace, func() error {
		bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
		bridge.Name, bridge.HardwareAddr = bridgeName, MAC(0)
		if err := netlink.LinkAdd(bridge); err != nil {
			return fmt.Errorf("add a bridge: %w", err)
		}
		return errors.Join(linkUp("lo"), linkUp(bridgeName, gatewayIP+"/24", ServiceIP+"/32"),
			os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	})
	if err != nil {
		return nil, errors.Join(err, namespace.Close())
	}
	return &Network{IP: gatewayIP, namespace: namespace, path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), namespace.Fd())}, nil
}

// AddVeth connects the network namespace of process pid to the network, as node n.
func (w *Network) AddVeth(n, pid int) error {
	node, err := namespaceOf(pid)
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }()

	port := Port(n)
	err = inside(w.namespace, func() error {
		// The kernel destroys a rebooted node's old namespace, and so its link, in its own time.
		if old, err := netlink.LinkByName(port); err == nil {
			_ = netlink.LinkDel(old)
		}
		bridge, err := netlink.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.MasterIndex = port, bridge.Attrs().Index
		veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = "eth0", MAC(n), netlink.NsFd(node.Fd())
		if err := netlink.LinkAdd(veth); err != nil {
			return fmt.Errorf("add a veth pair: %w", err)
		}
		return errors.Join(linkUp(port), route(PodCIDR(n), NodeIP(n)))
	})
	if err != nil {
		return err
	}
	return inside(node, func() error {
		return errors.Join(linkUp("lo"), linkUp("eth0", NodeIP(n)+"/24"), route("0.0.0.0/0", gatewayIP))
	})
}

// AddTap adds the link that a virtual machine opens, as node n.
func (w *Network) AddTap(n int) error {
	return inside(w.namespace, func() error {
		bridge, err := netlink.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		tap := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP}
		tap.Name, tap.MasterIndex = Port(n), bridge.Attrs().Index
		if err := netlink.LinkAdd(tap); err != nil {
			return fmt.Errorf("add a tap: %w", err)
		}
		return errors.Join(linkUp(Port(n)), route(PodCIDR(n), NodeIP(n)))
	})
}

// SetLink connects node n to the network, or cuts it off so that its packets are lost.
func (w *Network) SetLink(n int, connected bool) error {
	return inside(w.namespace, func() error {
		port, portErr := netlink.LinkByName(Port(n))
		bridge, bridgeErr := netlink.LinkByName(bridgeName)
		if err := errors.Join(portErr, bridgeErr); err != nil {
			return err
		}
		if connected {
			return netlink.LinkSetMaster(port, bridge)
		}
		return netlink.LinkSetNoMaster(port)
	})
}

func linkUp(name string, cidrs ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("find %s: %w", name, err)
	}
	for _, cidr := range cidrs {
		address, err := netlink.ParseAddr(cidr)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, address); err != nil {
			return fmt.Errorf("add %s to %s: %w", cidr, name, err)
		}
	}
	return netlink.LinkSetUp(link)
}

func route(cidr, gateway string) error {
	_, destination, err := net.ParseCIDR(cidr)
	if err != nil {
		return err
	}
	if err := netlink.RouteReplace(&netlink.Route{Dst: destination, Gw: net.ParseIP(gateway)}); err != nil {
		return fmt.Errorf("route %s via %s: %w", cidr, gateway, err)
	}
	return nil
}

const threadNamespace = "/proc/thread-self/ns/net"

// inside calls do in a network namespace; nil means the current one.
func inside(namespace *os.File, do func() error) error {
	if namespace == nil {
		return do()
	}
	return runIn(func() error { return setNamespace(namespace) }, do)
}

// setNamespace holds on to the descriptor, since a client may still be dialling when the network closes.
func setNamespace(namespace *os.File) error {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(closed, err)
}

func newNamespace() (namespace *os.File, err error) {
	err = runIn(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() error {
		namespace, err = os.Open(threadNamespace)
		return err
	})
	return namespace, err
}

// runIn brings the thread back instead of letting it exit, because its exit would send the
// parent-death signal to every command that it ever started.
func runIn(enter, do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	if err = enter(); err == nil {
		err = do()
		if err := setNamespace(home); err != nil {
			panic(fmt.Sprintf("lab: a thread is stranded in a network namespace: %v", err))
		}
	}
	runtime.UnlockOSThread()
	return errors.Join(err, home.Close())
}
