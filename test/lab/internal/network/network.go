// Package network builds the network that a lab's control plane listens on and its nodes connect to.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
)

// Every isolated network uses the same addresses, since none can reach another.
const (
	gatewayIP = "10.77.0.1"
	// ServiceIP is the "kubernetes" Service. The bridge has this address, so pods need no kube-proxy.
	ServiceIP = "10.96.0.1"
	// ServiceCIDR is the range of Service addresses.
	ServiceCIDR = "10.96.0.0/16"
	// MaxNodes is how many nodes the address plan has room for.
	MaxNodes = 200
)

// NodeIP returns the address of node n, counted from 1.
func NodeIP(n int) string { return fmt.Sprintf("10.77.0.%d", 10+n) }

// PodCIDR returns the pod range of node n.
func PodCIDR(n int) string { return fmt.Sprintf("10.244.%d.0/24", n) }

// Port names the bridge's end of node n's link.
func Port(n int) string { return fmt.Sprintf("node%d", n) }

// MAC is fixed so that neighbour caches stay right over a reboot.
func MAC(n int) net.HardwareAddr { return net.HardwareAddr{2, 0, 0, 0, 0x77, byte(n)} }

// Network is a network namespace with no route out, or else the machine's loopback interface.
type Network struct {
	IP string
	// namespace is the only reference to the namespace besides its processes: it has no name to leak.
	namespace *os.File
	path      string // where other processes find namespace
}

// Loopback returns the network for those who cannot make namespaces. It takes no nodes.
func Loopback() *Network { return &Network{IP: "127.0.0.1"} }

// Isolated says whether the network is a namespace.
func (w *Network) Isolated() bool { return w.namespace != nil }

// Dial connects to an IP address from inside the network.
func (w *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dial(ctx, w.namespace, network, address)
}

// Listen opens a free TCP port on the control plane's address.
func (w *Network) Listen(ctx context.Context) (listener net.Listener, err error) {
	err = inside(w.namespace, func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp4", net.JoinHostPort(w.IP, "0"))
		return err
	})
	return listener, err
}

// FreePorts returns n different ports that nothing listens on.
func (w *Network) FreePorts(ctx context.Context, n int) ([]int, error) {
	if n == 0 {
		return nil, nil
	}
	listener, err := w.Listen(ctx)
	if err != nil {
		return nil, err
	}
	ports, err := w.FreePorts(ctx, n-1)
	return append(ports, listener.Addr().(*net.TCPAddr).Port), errors.Join(err, listener.Close())
}

// Enter returns the command line that runs argv inside the network, under the same process id.
func (w *Network) Enter(argv ...string) []string {
	if !w.Isolated() {
		return argv
	}
	return append([]string{"nsenter", "--net=" + w.path, "--"}, argv...)
}

// Close lets go of the namespace.
func (w *Network) Close() error {
	if !w.Isolated() {
		return nil
	}
	return w.namespace.Close()
}

// DialFrom connects to an IP address from the network namespace of a process.
func DialFrom(ctx context.Context, pid int, network, address string) (net.Conn, error) {
	namespace, err := namespaceOf(pid)
	if err != nil {
		return nil, err
	}
	defer func() { _ = namespace.Close() }()
	return dial(ctx, namespace, network, address)
}

func namespaceOf(pid int) (*os.File, error) { return os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)) }

func dial(ctx context.Context, namespace *os.File, network, address string) (conn net.Conn, err error) {
	// A name would be resolved and dialled on other threads, outside the namespace.
	if host, _, err := net.SplitHostPort(address); namespace != nil && (err != nil || net.ParseIP(host) == nil) {
		return nil, fmt.Errorf("dial %s: the lab has no DNS, so use an IP address and port", address)
	}
	err = inside(namespace, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}
