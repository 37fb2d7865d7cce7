package lab

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/swab-gc/swab/test/lab/internal/leash"
	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
)

const nodesDir = "nodes"

// Node is laid out as kubeadm would have it. It has a root directory of its own, in which this
// machine's /usr and the lab's programs are read-only and the lab's directory is writable.
// Nothing restarts a kubelet or runtime that exits.
type Node struct {
	Name    string
	IP      string
	PodCIDR string

	lab     *Lab
	number  int
	spec    machine.Spec
	machine atomic.Pointer[machine.Machine]

	// mu orders the operations that start and stop things.
	mu               sync.Mutex
	kubelet, runtime machine.Process
}

func (l *Lab) newNode(number int) *Node {
	name := fmt.Sprintf("node%d", number)
	return &Node{
		Name: name, IP: network.NodeIP(number), PodCIDR: network.PodCIDR(number),
		lab: l, number: number,
		spec: machine.Spec{
			Hostname: name,
			Dir:      l.path(nodesDir, name),
			Cgroup:   filepath.Base(l.Dir) + "-" + name,
			ReadOnly: l.programs.hostPaths(),
			Writable: []string{l.Dir},
		},
	}
}

// Command returns a command that runs on the node as it would for root over SSH: in the node's
// namespaces and cgroups, in /, with crictl and ctr on PATH and no KUBECONFIG.
//
// The command's process is a stand-in on this machine. Streams, Env, the exit code and the
// signals INT, QUIT, TERM, USR1 and USR2 pass through it; killing it, or ending ctx, kills the
// program's process group. A program that a signal ended exits with 128 plus its number, and
// one that could not run with 255.
func (n *Node) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := n.spec.Command(ctx, append([]string{name}, args...), n.env())
	leash.Tie(cmd)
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

// Path returns the node's path p as this process can reach it, until the next reboot.
// An absolute symbolic link on the way would lead to this machine's files, not the node's.
func (n *Node) Path(p string) string { return n.machine.Load().Path(p) }

// KubeletLog returns the path of the kubelet's log, which goes on across restarts.
func (n *Node) KubeletLog() string { return n.log("kubelet") }

// RuntimeLog returns the path of containerd's log.
func (n *Node) RuntimeLog() string { return n.log("containerd") }

func (n *Node) log(program string) string { return filepath.Join(n.spec.Dir, program+".log") }

func (n *Node) env() []string {
	return []string{"HOME=/root", "PATH=" + n.lab.path("bin") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
}

func (n *Node) operate(ctx context.Context, do func(context.Context) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lab.operate(ctx, do)
}

func (n *Node) launch(ctx context.Context, program string, flags ...string) (machine.Process, error) {
	log, err := openLog(n.log(program))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	process, err := n.machine.Load().Start(ctx, append([]string{n.lab.path("bin", program)}, flags...), n.env(), log)
	if err != nil {
		return nil, withLog(fmt.Errorf("start %s on %s: %w", program, n.Name, err), n.spec.Console())
	}
	return process, nil
}

func running(p machine.Process) bool { return p != nil && !ended(p.Done()) }
