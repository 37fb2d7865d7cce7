//go:build linux

package sweep

import (
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/host"
)

var podDirKind = kind{name: "pod-dir", risky: true, needsAllSandboxes: true, list: listPodDirs}

func listPodDirs(_ context.Context, p *pass) ([]candidate, error) {
	dirs, err := host.ChooseDirs([]string{filepath.Join(p.node.Kubelet.Root, "pods")})
	return listEntries(dirs, err, func(dir *string, name string) candidate {
		return podTree{Tree: host.Tree{Dir: *dir, Name: name, Expected: madeByKubelet}, podUID: name, hasVolumes: true}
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
	case "volumeDevices": // a link in here is how the kubelet finds a block volume that it has yet to unmap
		return isDir && len(path) <= 2
	case "volumes":
		return inVolumes(path[1:], isDir, isFile)
	default:
		return false
	}
}

// inVolumes takes a path that starts <type>/<volume>.
func inVolumes(path []string, isDir, isFile bool) bool {
	switch {
	case len(path) <= 2:
		return isDir
	case path[0] == "kubernetes.io~csi":
		return len(path) == 3 && (path[2] == "mount" && isDir || path[2] == "vol_data.json" && isFile)
	default:
		return slices.Contains(scratchVolumes, path[0])
	}
}

// attachedVolume names a CSI volume of a dead pod that the kubelet still counts as in use, and would fail to
// release without the pod's vol_data.json. One that a live pod uses now is that pod's to release.
func (v *view) attachedVolume(tree host.Tree) string {
	const csi = "volumes/kubernetes.io~csi"
	volumes, _ := host.ReadNames(filepath.Join(tree.Path(), csi))
	for _, volume := range volumes {
		var data struct{ DriverName, VolumeHandle string }
		content, _, _ := host.ReadSmall(filepath.Join(tree.Path(), csi, volume, "vol_data.json"), 64<<10)
		if json.Unmarshal(content, &data) != nil ||
			!slices.Contains(v.node.Status.VolumesInUse, corev1.UniqueVolumeName("kubernetes.io/csi/"+data.DriverName+"^"+data.VolumeHandle)) {
			continue
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(v.pods)), func(uid string) bool {
			_, err := os.Lstat(filepath.Join(tree.Dir, uid, csi, volume))
			return err == nil
		}) {
			return volume
		}
	}
	return ""
}
