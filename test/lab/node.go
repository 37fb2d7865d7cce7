package lab

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/subprocess"
)

const nodesDir = "nodes"

// Node is laid out as kubeadm would have it. It has a root directory of its own, in which
// the lab's directory is writable.
// Nothing restarts a kubelet or runtime that exits.
type Node struct {
	Name    string
	IP      string
	PodCIDR string
	Files

	lab      *Lab
	number   int
	dir      string
	hardware hardware

	// mu orders the operations that start and stop things.
	mu               sync.Mutex
	kubelet, runtime machine.Process
}

func (l *Lab) newNode(number int) *Node {
	name := fmt.Sprintf("node%d", number)
	n := &Node{Name: name, IP: network.NodeIP(number), PodCIDR: network.PodCIDR(number), lab: l, number: number, dir: l.path(nodesDir, name)}
	if Virtual() {
		n.hardware = newVirtual(n)
	} else {
		n.hardware = newNamespaces(n)
	}
	n.Files = n.hardware
	return n
}

// Command returns a command that runs on the node as it would for root over SSH: in the node's
// namespaces and cgroups, in /, with crictl and ctr on PATH and no KUBECONFIG.
//
// The command's process is a stand-in on this machine. Streams, Env, the exit code and the
// signals INT, QUIT and TERM pass through it; killing it, or ending ctx, kills the
// program's process group. A program that a signal ended exits with 128 plus its number.
func (n *Node) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := n.hardware.command(ctx, append([]string{name}, args...), n.env())
	subprocess.Tie(cmd)
	return cmd
}

// Run runs a command on the node and returns its standard output. An error quotes its standard error.
func (n *Node) Run(ctx context.Context, name string, args ...string) (string, error) {
	return n.output(n.Command(ctx, name, args...))
}

func (n *Node) output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s on %s: %w: %s", strings.Join(cmd.Args[2:], " "), n.Name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}

// Dial connects to a socket or an IP address as a process of the node would.
func (n *Node) Dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	return n.hardware.dial(ctx, protocol, address)
}

// SetConnected cuts the node off from the control plane and the other nodes, or mends that. A reboot mends it too,
// unless the node is Virtual.
func (n *Node) SetConnected(connected bool) error { return n.lab.hub.SetLink(n.number, connected) }

// KubeletLog returns the path of the kubelet's log, which goes on across restarts.
func (n *Node) KubeletLog() string { return n.log("kubelet") }

// RuntimeLog returns the path of containerd's log.
func (n *Node) RuntimeLog() string { return n.log("containerd") }

func (n *Node) log(program string) string { return filepath.Join(n.dir, program+".log") }

func (n *Node) env() []string {
	return []string{"HOME=/root", "PATH=" + n.lab.path("bin") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
}

func (n *Node) operate(ctx context.Context, do func(context.Context) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lab.operate(ctx, do)
}

func running(p machine.Process) bool { return p != nil && !ended(p.Done()) }
