package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/swab-gc/swab/test/lab/internal/machine"
)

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
	// install fills the disk: with an operating system, and with what disk.furnish writes.
	install(ctx context.Context) error
	// powerOn returns once the node is on the network.
	powerOn(ctx context.Context) error
	// powerOff keeps what is on the disk.
	powerOff() error
	command(ctx context.Context, argv, env []string) *exec.Cmd
	// launch starts the kubelet or the runtime, with Node.flags.
	launch(ctx context.Context, program string) (machine.Process, error)
	dial(ctx context.Context, network, address string) (net.Conn, error)
}

// flags are those of the node's programs. The rest of their settings are in files.
func (n *Node) flags() map[string][]string {
	return map[string][]string{
		"kubelet": {"--config=/var/lib/kubelet/config.yaml", "--kubeconfig=" + kubeletKubeconfig, "--node-ip=" + n.IP},
	}
}
