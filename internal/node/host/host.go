// Package host reads and changes the Linux machine: namespaces, processes, mounts and cgroups.
// The values that it gives are plain, and compile everywhere.
package host

import (
	"errors"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"time"
)

// Tree is an entry of a directory, with all that is below it.
type Tree struct {
	// Dir is trusted, and may be reached through symbolic links and mounts. Nothing in it is.
	Dir, Name string
	// Expected, if set, must approve of each entry. The path is below the tree's top, which has an empty one.
	Expected func(path []string, entry Entry) bool `json:"-"`
}

// Path is the tree's top.
func (t Tree) Path() string { return filepath.Join(t.Dir, t.Name) }

// Entry describes a file, link or directory.
type Entry struct {
	// Type is 0 for a plain file.
	Type    fs.FileMode
	Size    int64
	Inode   uint64
	Changed time.Time
	// Bytes is the disk space that removing it gives back.
	Bytes int64
	// Sticky is the sticky bit, with which a Remover marks the top of a tree before it begins.
	Sticky bool
}

// MaxClockStep is how far in the future a time may be, and still be put down to a clock that was set back.
const MaxClockStep = 24 * time.Hour

// Usage sums up a tree.
type Usage struct {
	Bytes int64
	// Newest is the latest change that may show that the tree is in use. That leaves out a time which is
	// more than MaxClockStep ahead, and the times that an interrupted removal has left on directories.
	Newest Change
	// Misdated is a change that is more than MaxClockStep ahead, if there is one.
	Misdated Change
}

// Change is an entry's modification time.
type Change struct {
	Path string
	Time time.Time
}

// Why a walk refuses to go on. Each comes as the cause of a PathError.
var (
	ErrMounted    = errors.New("something is mounted there")
	ErrUnexpected = errors.New("it was not expected there")
)

// Mount is a mount that lies on a path, or that shows the path's content elsewhere.
type Mount struct {
	// Point is the mount point, as its own namespace spells it.
	Point string
	// Namespace is a handle for that namespace, or empty if it is this process's.
	Namespace string
	// Network is the network namespace that is mounted there, if it is one.
	Network Namespace
}

func (m Mount) String() string {
	if m.Namespace == "" {
		return m.Point
	}
	return m.Point + " in the mount namespace " + m.Namespace
}

// Namespace identifies a namespace for as long as it exists. Zero is none.
type Namespace uint64

// handles lists, for each namespace, paths through which it can be entered.
type handles map[Namespace][]string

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

// Daemon is a process of the machine itself, as opposed to one of a container.
type Daemon struct {
	PID        int
	Name       string
	Args       []string
	WorkingDir string
}

// OpenFiles is what other processes hold open, their working and root directories included.
type OpenFiles struct {
	// ByName gives the processes that hold a file or directory of this name, or anything below one. The name must be
	// unique by itself: the rest of a path differs from one mount namespace to the next.
	ByName map[string][]int
	// ByNetwork gives the processes that hold a handle which they got from a member of a network namespace.
	ByNetwork      map[Namespace][]int
	networkHandles handles
}

// Machine is what tells this machine from others. A value that it does not have is empty.
type Machine struct {
	MachineID  string
	SystemUUID string
	BootID     string
	Addresses  []netip.Addr
}

// ChooseDirs gives the given directories, or else those of the detected ones that exist, each once and with
// its links resolved. A given one must exist: a typing error must not look like a clean node.
func ChooseDirs(given []string, detected ...string) ([]string, error) {
	var dirs []string
	var errs []error
	if len(given) > 0 {
		detected = given
	}
	for _, dir := range detected {
		if !filepath.IsAbs(dir) {
			continue
		}
		resolved, err := filepath.EvalSymlinks(dir)
		switch {
		case err == nil && !slices.Contains(dirs, resolved):
			dirs = append(dirs, resolved)
		case err != nil && (len(given) > 0 || !errors.Is(err, fs.ErrNotExist)):
			errs = append(errs, err)
		}
	}
	return dirs, errors.Join(errs...)
}
