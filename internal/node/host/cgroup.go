//go:build linux

package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const cgroupMountRoot = "/sys/fs/cgroup"

// CgroupHierarchies gives one mount point for each hierarchy: one on cgroup v2, several on v1 and hybrid.
func CgroupHierarchies() ([]string, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(cgroupMountRoot))
	if err != nil {
		return nil, err
	}
	// Parts of a hierarchy can be mounted again further down.
	topmost := map[[2]int]string{}
	for _, m := range mounts {
		device := [2]int{m.Major, m.Minor}
		known, seen := topmost[device]
		if (m.FSType == "cgroup" || m.FSType == "cgroup2") && (!seen || len(m.Mountpoint) < len(known)) {
			topmost[device] = m.Mountpoint
		}
	}
	hierarchies := slices.Compact(slices.Sorted(maps.Values(topmost)))
	if len(hierarchies) == 0 {
		return nil, fmt.Errorf("no cgroup hierarchy is mounted at %s", cgroupMountRoot)
	}
	for _, dir := range hierarchies {
		if _, err := os.Stat(dir + "/cgroup.procs"); err != nil {
			return nil, fmt.Errorf("another mount hides the cgroup hierarchy %s: %w", dir, err)
		}
	}
	return hierarchies, nil
}

// CgroupUse is what some cgroups and everything below them hold.
type CgroupUse struct {
	// Found counts the cgroups asked for that still exist.
	Found int
	// PIDs is sorted. A process in a PID namespace that is not visible shows as 0.
	PIDs []int
	// Changed is the latest modification time. The kernel stamps a cgroup when it is first looked up,
	// so this can make one look younger than it is, never older.
	Changed time.Time
}

// ReadCgroups reads cgroups and their subtrees. One that has gone is left out.
func ReadCgroups(dirs []string) (CgroupUse, error) {
	var use CgroupUse
	for _, dir := range dirs {
		if err := use.add(dir); err == nil {
			use.Found++
		} else if !CgroupGone(dir, err) {
			return CgroupUse{}, err
		}
	}
	slices.Sort(use.PIDs)
	use.PIDs = slices.Compact(use.PIDs)
	return use, nil
}

func (use *CgroupUse) add(dir string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	if changed := time.Unix(stat.Mtim.Unix()); changed.After(use.Changed) {
		use.Changed = changed
	}
	pids, err := readPIDs(dir + "/cgroup.procs")
	if errors.Is(err, unix.EOPNOTSUPP) { // a threaded cgroup
		pids, err = readPIDs(dir + "/cgroup.threads")
	}
	if err != nil {
		return err
	}
	use.PIDs = append(use.PIDs, pids...)
	if stat.Nlink == 2 { // "." and its name: no children
		return nil
	}
	children, err := Subdirs(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := use.add(dir + "/" + child); err != nil && !CgroupGone(dir+"/"+child, err) {
			return err
		}
	}
	return nil
}

func readPIDs(path string) ([]int, error) {
	// A cgroup's files can be polled, so os.ReadFile would add each to the poller and take it out again.
	file, err := openUnpolled(path, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	var pids []int
	for field := range strings.FieldsSeq(string(content)) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		pids = append(pids, pid)
	}
	return pids, nil
}

// CgroupGone reports whether an error from reading a cgroup only means that it was removed meanwhile.
func CgroupGone(dir string, err error) bool {
	if errors.Is(err, unix.ENODEV) { // a file that was open while its cgroup went
		return true
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	// A cgroup on its way out loses its files first. Something else mounted there has none either.
	var filesystem unix.Statfs_t
	if err := unix.Statfs(dir, &filesystem); err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return filesystem.Type == unix.CGROUP_SUPER_MAGIC || filesystem.Type == unix.CGROUP2_SUPER_MAGIC
}

// RemoveCgroup removes a cgroup and those below it. The kernel refuses any that holds a process.
func RemoveCgroup(dir string) error {
	err := unix.Rmdir(dir)
	if errors.Is(err, unix.EBUSY) {
		if err := removeChildCgroups(dir); err != nil {
			return err
		}
		err = unix.Rmdir(dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) {
		return &os.PathError{Op: "rmdir", Path: dir, Err: err}
	}
	return nil
}

func removeChildCgroups(dir string) error {
	// EBUSY also comes from a process or a mount. Then what lies below is not ours to remove.
	use, err := ReadCgroups([]string{dir})
	if err != nil || use.Found == 0 || len(use.PIDs) > 0 {
		return err
	}
	children, err := Subdirs(dir)
	if err != nil && !CgroupGone(dir, err) {
		return err
	}
	for _, child := range children {
		if err := RemoveCgroup(dir + "/" + child); err != nil {
			return err
		}
	}
	return nil
}
