package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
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

// linksOfLeaf is the link count of a cgroup that has no children: "." and its name.
const linksOfLeaf = 2

// ChildCgroups is Subdirs for a cgroup. It does not list one that has no children, since each has dozens of files.
func ChildCgroups(dir string) ([]string, error) {
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) == nil && stat.Nlink == linksOfLeaf {
		return nil, nil
	}
	return Subdirs(dir)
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
	// The path is looked up once, which is most of what reading an empty cgroup costs.
	fd, err := unix.Open(dir, entryFlags, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: dir, Err: err}
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	if changed := time.Unix(stat.Mtim.Unix()); changed.After(use.Changed) {
		use.Changed = changed
	}
	pids, err := readPIDs(fd, dir, "cgroup.procs")
	if errors.Is(err, unix.EOPNOTSUPP) { // a threaded cgroup
		pids, err = readPIDs(fd, dir, "cgroup.threads")
	}
	if err != nil {
		return err
	}
	use.PIDs = append(use.PIDs, pids...)
	if stat.Nlink == linksOfLeaf {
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

// readPIDs does without os.File, whose set-up costs more than the read of an empty list.
func readPIDs(cgroup int, dir, name string) ([]int, error) {
	fd, err := unix.Openat(cgroup, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: dir + "/" + name, Err: err}
	}
	defer unix.Close(fd)
	var content []byte
	for chunk := make([]byte, 512); ; {
		n, err := unix.Read(fd, chunk)
		if err != nil {
			return nil, &os.PathError{Op: "read", Path: dir + "/" + name, Err: err}
		}
		if n == 0 {
			break
		}
		content = append(content, chunk[:n]...)
	}
	var pids []int
	for field := range strings.FieldsSeq(string(content)) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("%s/%s: %w", dir, name, err)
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

// removeCgroup removes a cgroup and those below it. The kernel refuses any that holds a process.
func removeCgroup(dir string) error {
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
		if err := removeCgroup(dir + "/" + child); err != nil {
			return err
		}
	}
	return nil
}

// Systemd stops the units behind empty cgroups. It connects on first use.
type Systemd struct {
	mutex sync.Mutex
	conn  *dbus.Conn
}

var errProcessEntered = errors.New("a process has entered its cgroup")

// RemoveCgroups removes every copy of one empty cgroup, after it has tried to stop the unit that holds it.
func (s *Systemd) RemoveCgroups(ctx context.Context, dirs []string) error {
	// An SELinux policy, such as Bottlerocket's, can make systemd refuse. rmdir is safe regardless: the kernel refuses a cgroup that is in use.
	stopErr := s.stopUnits(ctx, dirs)
	if errors.Is(stopErr, errProcessEntered) || ctx.Err() != nil {
		return cmp.Or(stopErr, context.Cause(ctx))
	}
	// After a refusal the other copies stay: a process has arrived, or is arriving.
	for _, dir := range dirs {
		if err := removeCgroup(dir); err != nil {
			return errors.Join(stopErr, err)
		}
	}
	return nil
}

// stopUnits stops the unit that holds one of these copies of an empty cgroup, if there is one. systemd
// would make the cgroup of a unit that it holds again.
func (s *Systemd) stopUnits(ctx context.Context, dirs []string) error {
	var units []string
	for _, dir := range dirs {
		if name := filepath.Base(dir); unitType(name) != "" && !slices.Contains(units, name) {
			units = append(units, name)
		}
	}
	if len(units) == 0 {
		return nil
	}
	conn, err := s.connect(ctx)
	if conn == nil {
		return err
	}
	for _, unit := range units {
		if err := stopUnit(ctx, conn, unit, dirs); err != nil {
			return fmt.Errorf("stopping unit %s: %w", unit, err)
		}
	}
	return nil
}

func stopUnit(ctx context.Context, conn *dbus.Conn, unit string, dirs []string) error {
	property, err := conn.GetUnitTypePropertyContext(ctx, unit, unitType(unit), "ControlGroup")
	if err != nil {
		return err
	}
	// A unit of this name with its cgroup elsewhere is not the one that was judged.
	cgroup, _ := property.Value.Value().(string)
	if cgroup == "" || !slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasSuffix(dir, cgroup) }) {
		return nil
	}
	// Unlike rmdir, a stop would kill a process that has just arrived.
	use, err := ReadCgroups(dirs)
	if err != nil {
		return err
	}
	if len(use.PIDs) > 0 {
		return errProcessEntered
	}
	done := make(chan string, 1)
	if _, err := conn.StopUnitContext(ctx, unit, "fail", done); err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("the job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func unitType(name string) string {
	switch filepath.Ext(name) {
	case ".scope":
		return "Scope"
	case ".slice":
		return "Slice"
	default:
		return ""
	}
}

// connect gives no connection and no error on a machine without systemd.
func (s *Systemd) connect(ctx context.Context) (*dbus.Conn, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.conn != nil && s.conn.Connected() {
		return s.conn, nil
	}
	if _, err := os.Stat("/run/systemd/system"); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// The connection serves later calls too, so it must outlive this one's deadline.
	conn, err := dbus.NewSystemdConnectionContext(context.WithoutCancel(ctx))
	if err != nil {
		return nil, errors.New("connecting to systemd: " + err.Error())
	}
	s.conn = conn
	return conn, nil
}

// Close drops the connection, unless a call that was given up on is still making it.
func (s *Systemd) Close() {
	if !s.mutex.TryLock() {
		return
	}
	defer s.mutex.Unlock()
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}
