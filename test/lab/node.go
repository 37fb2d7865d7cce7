package lab

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/subprocess"
)

const nodesDir = "nodes"

// Node is laid out as its Shape says. It has a root directory of its own, in which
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
	subprocess.KillWithParent(cmd)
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

// SetConnected cuts the node off from the control plane and the other nodes, or connects it again. A reboot does that too,
// unless the node is Virtual.
func (n *Node) SetConnected(connected bool) error { return n.lab.network.SetLink(n.number, connected) }

// KubeletLog returns the path of the kubelet's log, which goes on across restarts.
func (n *Node) KubeletLog() string { return n.log("kubelet") }

// RuntimeLog returns the path of the runtime's log.
func (n *Node) RuntimeLog() string { return n.log(runtimeProgram()) }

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

// Reboot cuts the node's power and starts it again with its disk. Processes, mounts, cgroups,
// network links and /run are lost. A stopped kubelet stays stopped; a running one comes back,
// and Reboot waits for it to report the node Ready unless the control plane is stopped.
func (n *Node) Reboot(ctx context.Context) error {
	return n.operate(ctx, func(ctx context.Context) error {
		hadKubelet := running(n.kubelet)
		if err := n.hardware.powerOff(); err != nil {
			return err
		}
		n.kubelet, n.runtime = nil, nil
		if err := n.powerOn(ctx); err != nil || !hadKubelet {
			return err
		}
		if err := n.startKubelet(ctx); err != nil || n.lab.apiServer.pid() == 0 || n.lab.etcd.pid() == 0 {
			return err
		}
		return n.awaitReady(ctx)
	})
}

// install takes a new node as far as it can go without an API server.
func (n *Node) install(ctx context.Context) error {
	// Whoever can reach the node's socket is root on it.
	if err := os.MkdirAll(n.dir, 0o700); err != nil {
		return err
	}
	if err := n.hardware.install(ctx); err != nil {
		return err
	}
	if err := n.powerOn(ctx); err != nil {
		return err
	}
	return n.LoadImage(ctx, n.lab.path(imageFile))
}

func (n *Node) powerOn(ctx context.Context) error {
	if err := n.hardware.powerOn(ctx); err != nil {
		return fmt.Errorf("boot %s: %w", n.Name, err)
	}
	if CRIO() {
		if err := n.hideHugePages(ctx); err != nil {
			return err
		}
	}
	return n.startRuntime(ctx)
}

const nodesVariable = "SWAB_LAB_NODES"

// Virtual says whether nodes are virtual machines with systemd, cgroup v2 and the systemd cgroup driver.
// Otherwise they are namespaces of this machine, with its cgroup layout and the cgroupfs driver.
func Virtual() bool { return os.Getenv(nodesVariable) == "vm" }

func checkNodesVariable() error {
	if choice := os.Getenv(nodesVariable); choice != "" && !Virtual() {
		return fmt.Errorf(`%s is %q: set it to "vm" or unset it`, nodesVariable, choice)
	}
	return nil
}

// Files are a running node's. They are not for a process's memory or for special files.
type Files interface {
	ReadFile(ctx context.Context, path string) ([]byte, error)
	// WriteFile makes the directories above the file, too. All of them can be executed.
	WriteFile(ctx context.Context, path string, content []byte) error
	// Exists does not follow a last symbolic link.
	Exists(ctx context.Context, path string) (bool, error)
}

// hardware is what a node runs on.
type hardware interface {
	Files
	// install fills the disk: with an operating system, and with what disk.writeFiles writes.
	install(ctx context.Context) error
	// powerOn returns once the node is on the network.
	powerOn(ctx context.Context) error
	// powerOff keeps what is on the disk.
	powerOff() error
	command(ctx context.Context, argv, env []string) *exec.Cmd
	// launch starts the kubelet or the runtime.
	launch(ctx context.Context, program string) (machine.Process, error)
	dial(ctx context.Context, network, address string) (net.Conn, error)
}
