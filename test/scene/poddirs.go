package scene

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// PodsDir is where a lab node's kubelet keeps its pods.
const PodsDir = "/var/lib/kubelet/pods"

// PlantPodDir makes the directory of a pod that nobody knows, with these files. A name that ends in "/" is a directory.
func (n *Node) PlantPodDir(files ...string) (uid, dir string) {
	n.t.Helper()
	uid = NewUID()
	dir = filepath.Join(PodsDir, uid)
	n.Sh(`mkdir "$1"; cd "$1"; shift; for f; do case $f in */) mkdir -p "$f" ;; *) mkdir -p "$(dirname "$f")"; echo "$f" >"$f" ;; esac; done`,
		append([]string{dir}, files...)...)
	return uid, dir
}

// OrphanComplaints gives the lines in which the kubelet says that it cannot clear a pod's directory.
func (n *Node) OrphanComplaints(uid string) (lines []string) {
	n.t.Helper()
	log, err := os.ReadFile(n.KubeletLog())
	n.Must(err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, "orphaned pod") && strings.Contains(line, uid) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// CauseOrphanLoop leaves what a CSI volume leaves after a crash, and waits until the kubelet has complained of it twice.
func (n *Node) CauseOrphanLoop() (uid string) {
	n.t.Helper()
	uid = NewUID()
	// In one step, or the kubelet might clear the directory while it is still empty.
	n.Write("/var/lib/kubelet/"+uid+"/volumes/kubernetes.io~csi/pv/vol_data.json", `{"driverName":"csi.example.com"}`)
	n.Sh(`mv "/var/lib/kubelet/$1" "$2"`, uid, PodsDir)
	n.Await("the kubelet's complaints", func() error {
		if count := len(n.OrphanComplaints(uid)); count < 2 {
			return fmt.Errorf("there are %d", count)
		}
		return nil
	})
	return uid
}

// AwaitHousekeeping returns once the kubelet has been through its orphaned pod directories, and logged the outcome.
func (n *Node) AwaitHousekeeping() {
	n.t.Helper()
	for range 2 {
		marker := filepath.Join(PodsDir, NewUID())
		n.Sh(`mkdir "$1"`, marker)
		n.Await("the kubelet to clear an empty pod directory", func() error {
			if n.Exists(marker) {
				return errors.New("it is still there")
			}
			return nil
		})
	}
}
