package scene

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// NewID makes up a container or sandbox id.
func NewID() string {
	var id [32]byte
	_, _ = rand.Read(id[:])
	return fmt.Sprintf("%x", id)
}

// NewUID makes up a pod UID.
func NewUID() string {
	id := NewID()
	return strings.Join([]string{id[:8], id[8:12], id[12:16], id[16:20], id[20:32]}, "-")
}

// PodCgroup is where, in each hierarchy, a lab node keeps a best-effort pod.
func PodCgroup(podUID string) string { return "kubepods/besteffort/pod" + podUID }

// Hierarchies gives the node's cgroup mount points.
func (n *Node) Hierarchies() []string {
	n.t.Helper()
	var mounts []string
	for line := range strings.Lines(n.Read("/proc/1/mounts")) {
		if fields := strings.Fields(line); strings.HasPrefix(fields[2], "cgroup") && strings.HasPrefix(fields[1], "/sys/fs/cgroup") {
			mounts = append(mounts, fields[1])
		}
	}
	return mounts
}

// PlantCgroups makes empty cgroups in every hierarchy. Those that are new look an hour old.
func (n *Node) PlantCgroups(paths ...string) {
	n.t.Helper()
	var made []string
	for _, hierarchy := range n.Hierarchies() {
		top := n.Path(hierarchy)
		for _, path := range paths {
			dir := top
			for part := range strings.SplitSeq(path, "/") {
				dir = filepath.Join(dir, part)
				if err := os.Mkdir(dir, 0o755); !os.IsExist(err) {
					n.Must(err)
					made = append(made, dir)
				}
			}
		}
	}
	old := time.Now().Add(-time.Hour)
	for _, dir := range made {
		n.Must(os.Chtimes(dir, old, old))
	}
}

// CgroupCopies counts the hierarchies that have a cgroup.
func (n *Node) CgroupCopies(path string) (copies int) {
	n.t.Helper()
	for _, hierarchy := range n.Hierarchies() {
		if n.Exists(filepath.Join(hierarchy, path)) {
			copies++
		}
	}
	return copies
}

// Occupy starts a process in one copy of a cgroup, and gives its id on the node.
func (n *Node) Occupy(path string) string {
	n.t.Helper()
	hierarchy := "/sys/fs/cgroup/pids"
	if !n.Exists(hierarchy + "/tasks") {
		hierarchy = "/sys/fs/cgroup"
	}
	pid := n.Spawn("sleep", "1d")
	n.Sh(`echo "$1" >"$2"`, pid, filepath.Join(hierarchy, path, "cgroup.procs"))
	return pid
}
