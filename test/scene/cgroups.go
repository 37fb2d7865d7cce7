package scene

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/swab-gc/swab/test/lab"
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
func PodCgroup(podUID string) string {
	if lab.Virtual() {
		return PodSlice("besteffort", podUID)
	}
	return "kubepods/besteffort/pod" + podUID
}

// PodSlice is where the systemd driver keeps a pod of a QoS class.
func PodSlice(class, podUID string) string {
	return "kubepods.slice/kubepods-" + class + ".slice/" + PodUnit("kubepods-"+class, podUID)
}

// PodUnit is systemd's name for a pod's slice below another.
func PodUnit(parent, podUID string) string {
	return parent + "-pod" + strings.ReplaceAll(podUID, "-", "_") + ".slice"
}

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

// plantCgroups takes the hierarchies as arguments and the paths as input. A parent's time is set last, since a new child changes it.
const plantCgroups = `paths=$(cat)
for hierarchy; do
  cd "$hierarchy"
  made=$(echo "$paths" | xargs mkdir -pv)
  echo "$made" | cut -d"'" -f2 | xargs -r touch -c -d '1 hour ago'
done`

// PlantCgroups makes empty cgroups in every hierarchy. Those that are new look an hour old.
func (n *Node) PlantCgroups(paths ...string) {
	n.t.Helper()
	command := n.Command(n.t.Context(), "sh", append([]string{"-ec", plantCgroups, "sh"}, n.Hierarchies()...)...)
	command.Stdin = strings.NewReader(strings.Join(paths, "\n"))
	if out, err := command.CombinedOutput(); err != nil {
		n.t.Fatalf("planting cgroups: %v: %s", err, out)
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
