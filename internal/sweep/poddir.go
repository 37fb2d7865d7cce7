//go:build linux

package sweep

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/swab-gc/swab/internal/host"
)

var podDirKind = kind{name: "pod-dir", risky: true, needsAllSandboxes: true, list: listPodDirs}

func listPodDirs(_ context.Context, p *pass) ([]candidate, error) {
	dirs, err := host.ChooseDirs([]string{filepath.Join(p.node.Kubelet.Root, "pods")})
	return listEntries(dirs, err, func(dir *string, name string) candidate {
		return podTree{Tree: host.Tree{Dir: *dir, Name: name, Expected: madeByKubelet}, podUID: name}
	})
}

// scratchVolumes are the volume types whose content ends with the pod.
var scratchVolumes = []string{
	"kubernetes.io~empty-dir", "kubernetes.io~configmap", "kubernetes.io~secret", "kubernetes.io~projected", "kubernetes.io~downward-api",
}

// madeByKubelet says what a pod's directory may hold. Anything else may be data: above all, files in
// a volume's mount point, which were written while the volume was not mounted.
func madeByKubelet(path []string, entry host.Entry) bool {
	isDir, isFile := entry.Type == fs.ModeDir, entry.Type == 0
	if len(path) == 0 {
		return isDir
	}
	switch path[0] {
	case "etc-hosts", "userns":
		return isFile
	case "containers": // <container>/<termination log>
		return isDir && len(path) <= 2 || isFile && len(path) == 3
	case "plugins": // <type>/<volume>/ready
		return isDir && len(path) <= 3 || isFile && entry.Size == 0
	case "volume-subpaths": // <volume>/<container>/<stub to mount on>
		return isDir && len(path) <= 4 || isFile && len(path) == 4 && entry.Size == 0
	case "volumeDevices": // <type>/<link to a device>
		return isDir && len(path) <= 2 || entry.Type == fs.ModeSymlink && len(path) == 3
	case "volumes": // <type>/<volume>/...
		switch {
		case len(path) <= 3:
			return isDir
		case path[1] == "kubernetes.io~csi":
			return len(path) == 4 && (path[3] == "mount" && isDir || path[3] == "vol_data.json" && isFile)
		default:
			return slices.Contains(scratchVolumes, path[1])
		}
	default:
		return false
	}
}
