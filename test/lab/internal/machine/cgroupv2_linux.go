package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// callersLeaf takes in the processes of the caller's cgroup on a pure v2 host. Labs share it,
// and it goes away with its parent.
const callersLeaf = "swab-lab.callers"

func checkDelegation(dir string) error {
	available, err := readFields(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, needed := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(available, needed) {
			return fmt.Errorf("%s lacks the %s controller: run under `systemd-run --scope -p Delegate=yes`", dir, needed)
		}
	}
	return nil
}

// delegate hands every controller of a v2 cgroup to its children. Below the root, that is allowed
// only for a cgroup with no processes, so those move down into the child named leaf.
func delegate(dir, leaf string) error {
	controllers, err := readFields(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	enable := []byte("+" + strings.Join(controllers, " +"))
	for range 100 { // A process may fork while the others move.
		err = os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), enable, 0)
		if !errors.Is(err, unix.EBUSY) {
			break
		}
		if err := moveProcesses(dir, filepath.Join(dir, leaf)); err != nil {
			return err
		}
	}
	return err
}

func moveProcesses(from, to string) error {
	pids, err := readFields(filepath.Join(from, "cgroup.procs"))
	if err := errors.Join(err, os.MkdirAll(to, 0o755)); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := os.WriteFile(filepath.Join(to, "cgroup.procs"), []byte(pid), 0); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

func readFields(path string) ([]string, error) {
	content, err := os.ReadFile(path)
	return strings.Fields(string(content)), err
}
