// Package machine imitates a Linux machine with namespaces, cgroups and a root directory of its
// own. It knows nothing of Kubernetes.
//
// The running binary is executed again as three helpers, told apart by argv[0]: boot mounts the
// machine's file systems, init is its process 1 and runs programs on request as sshd would, and
// remote is the matching client.
package machine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Spec describes a machine.
type Spec struct {
	Hostname string
	// Dir holds the machine's disk, console log and socket.
	Dir string
	// Cgroup names the machine's cgroup in each hierarchy.
	Cgroup string
	// ReadOnly and Writable are paths of the host that the machine sees in the same place.
	ReadOnly, Writable []string
}

// Disk is the machine's root directory, without its mounts. It outlasts a reboot.
func (s Spec) Disk() string { return filepath.Join(s.Dir, "disk") }

// Console is the log of the machine's process 1.
func (s Spec) Console() string { return filepath.Join(s.Dir, "console.log") }

// Machine is one boot of a machine.
type Machine struct {
	spec     Spec
	init     *os.Process
	lifeline *os.File
	done     chan struct{}
}

// PID returns the host's id for the machine's process 1, or 0 once that has ended.
func (m *Machine) PID() int {
	select {
	case <-m.done:
		return 0
	default:
		return m.init.Pid
	}
}

// Path returns the machine's path p as the host can reach it.
func (m *Machine) Path(p string) string {
	return filepath.Join(fmt.Sprintf("/proc/%d/root", m.PID()), filepath.Clean("/"+p))
}

// Process is a program that runs on a machine.
type Process interface {
	// Done is closed once the program has ended.
	Done() <-chan struct{}
	// Stop asks the program to end, kills it if it lingers, and returns once it is gone.
	Stop(ctx context.Context) error
	// Freeze suspends the program with SIGSTOP, and Thaw lets it go on.
	Freeze() error
	Thaw() error
}
