package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// A cgroup is a directory in one of the host's hierarchies.
type cgroup struct {
	Dir        string
	Mountpoint string
	// Controllers is empty in the v2 hierarchy.
	Controllers []string
}

// pureV2 says whether this is the host's only hierarchy.
func (c cgroup) pureV2() bool { return c.Mountpoint == cgroupRoot }

// Check says why this process cannot boot a machine.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("nodes need root")
	}
	cgroups, err := ownCgroups()
	if err != nil {
		return err
	}
	for _, own := range cgroups {
		if err := unix.Access(own.Dir, unix.W_OK); err != nil {
			return fmt.Errorf("cannot make cgroups in %s (a container must be privileged): %w", own.Dir, err)
		}
		if own.pureV2() {
			return checkDelegation(own.Dir)
		}
	}
	return nil
}

// ownCgroups returns this process's cgroup in each mounted hierarchy.
func ownCgroups() ([]cgroup, error) {
	process, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	memberships, err := process.Cgroups()
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(cgroupRoot))
	if err != nil {
		return nil, err
	}
	var cgroups []cgroup
	for _, member := range memberships {
		i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return holds(m, member.Controllers) })
		if i < 0 {
			continue
		}
		below, err := filepath.Rel(mounts[i].Root, member.Path)
		if err != nil || !filepath.IsLocal(below) {
			return nil, fmt.Errorf("this process's cgroup %s is not visible under %s", member.Path, mounts[i].Mountpoint)
		}
		own := cgroup{Dir: filepath.Join(mounts[i].Mountpoint, below), Mountpoint: mounts[i].Mountpoint, Controllers: member.Controllers}
		if own.pureV2() && filepath.Base(own.Dir) == callersLeaf {
			own.Dir = filepath.Dir(own.Dir)
		}
		cgroups = append(cgroups, own)
	}
	if len(cgroups) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted under " + cgroupRoot)
	}
	return cgroups, nil
}

func holds(mount *mountinfo.Info, controllers []string) bool {
	if len(controllers) == 0 {
		return mount.FSType == "cgroup2"
	}
	return mount.FSType == "cgroup" && slices.Contains(strings.Split(mount.VFSOptions, ","), controllers[0])
}

// cgroupRecord lists a machine's cgroups. It is written before they are made, so that whoever
// clears up after a kill finds all of them and removes no others.
const cgroupRecord = "cgroups.json"

// makeCgroups nests the machine's cgroups in this process's own, whose limits therefore still hold.
func makeCgroups(spec Spec) ([]cgroup, error) {
	cgroups, err := ownCgroups()
	if err != nil {
		return nil, err
	}
	for i := range cgroups {
		cgroups[i].Dir = filepath.Join(cgroups[i].Dir, spec.Cgroup)
	}
	record, err := json.Marshal(cgroups)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(spec.Dir, cgroupRecord)
	if err := errors.Join(os.WriteFile(path+".new", record, 0o600), os.Rename(path+".new", path)); err != nil {
		return nil, err
	}
	for _, c := range cgroups {
		if err := c.create(); err != nil {
			return nil, err
		}
	}
	return cgroups, nil
}

func (c cgroup) create() error {
	parent := filepath.Dir(c.Dir)
	if c.pureV2() {
		if err := delegate(parent, callersLeaf); err != nil {
			return err
		}
	}
	if err := os.Mkdir(c.Dir, 0o755); err != nil || !slices.Contains(c.Controllers, "cpuset") {
		return err
	}
	// A new v1 cpuset is empty, and takes no process until it is filled.
	return errors.Join(
		copyFile(filepath.Join(parent, "cpuset.cpus"), filepath.Join(c.Dir, "cpuset.cpus")),
		copyFile(filepath.Join(parent, "cpuset.mems"), filepath.Join(c.Dir, "cpuset.mems")))
}

// Release removes the cgroups of the machine in dir, which must be dead or dying.
func Release(dir string) error {
	path := filepath.Join(dir, cgroupRecord)
	record, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var cgroups []cgroup
	if err := json.Unmarshal(record, &cgroups); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	for deadline := time.Now().Add(powerOffTimeout); ; time.Sleep(10 * time.Millisecond) {
		var errs []error
		for _, c := range cgroups {
			errs = append(errs, c.removeTree(c.Dir))
		}
		switch err := errors.Join(errs...); {
		case err == nil:
			return os.Remove(path)
		case !errors.Is(err, unix.EBUSY) || time.Now().After(deadline):
			return err
		}
	}
}

func (c cgroup) removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if slices.Contains(c.Controllers, "freezer") {
		// A process that v1 has frozen does not die, even of SIGKILL.
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0))
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, c.removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	if err := unix.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove cgroup %s: %w", dir, err)
	}
	return nil
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o644)
}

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
