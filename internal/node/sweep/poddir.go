package sweep

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

var podDirKind = kind{name: "pod-dir", risky: true, needsAllSandboxes: true, list: listPodDirs}

func listPodDirs(_ context.Context, p *pass) ([]candidate, error) {
	dirs, err := host.ChooseDirs([]string{filepath.Join(p.node.Kubelet.Root, "pods")})
	p.lookedIn("pod-dir", dirs...)
	return p.listEntries(dirs, err, func(dir *string, name string) candidate {
		return podDir{entryName{dir, name}}
	})
}

// podDir is a tenth of the size of its evidence, which counts when thousands have leaked.
type podDir struct{ entryName }

func (d podDir) observe(ctx context.Context, v *view) (evidence, error) {
	return podTree{Tree: host.Tree{Dir: *d.Dir, Name: d.Base, Expected: madeByKubelet}, PodUID: d.Base, HasVolumes: true}.observe(ctx, v)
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
	volumes, _ := v.pass.kernel.ReadNames(filepath.Join(tree.Path(), csi))
	for _, volume := range volumes {
		var data struct{ DriverName, VolumeHandle string }
		content, _, _ := v.pass.kernel.ReadSmall(filepath.Join(tree.Path(), csi, volume, "vol_data.json"), 64<<10)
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

const (
	reasonMounted  report.Reason = "Mounted"
	reasonDataLeft report.Reason = "DataLeft"
)

// podTree is a directory that the kubelet made for one pod: its own, or that of its logs.
type podTree struct {
	host.Tree
	PodUID string
	// Pod is "namespace/name", if the directory's name tells.
	Pod        string
	HasVolumes bool

	Gone, InManifest bool
	Mount            *host.Mount
	// Workload is the processes in the pod's cgroups, and Holders those with a file open in the tree.
	Workload, Holders []int
	// Unexpected is the path of something that the kubelet did not make.
	Unexpected string
	Attached   string
	Total      host.Usage
}

func (t podTree) observe(ctx context.Context, v *view) (evidence, error) {
	if v.knowsPod(t.PodUID) || !apiUID.MatchString(t.PodUID) {
		return t, nil
	}
	manifests, err := v.manifests()
	if t.InManifest = bytes.Contains(manifests, []byte(t.PodUID)); t.InManifest || err != nil {
		return t, err
	}
	// The mount tables come before any look at the tree, where a dead mount would hang.
	mounts, err := v.mounts()
	if err != nil {
		return nil, err
	}
	if t.Mount, err = mounts.Using(t.Dir, t.Name); t.Mount != nil || err != nil {
		return t, err
	}
	if t.Workload, err = v.workloadProcesses(t.PodUID); err != nil {
		return nil, err
	}
	open, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	t.Holders = open.ByName[t.Name]
	if t.Total, err = v.pass.kernel.Measure(ctx, t.Tree); err == nil && t.HasVolumes {
		t.Attached = v.attachedVolume(t.Tree)
	}
	return t.refusedAt(err)
}

// refusedAt turns a walk's refusal into evidence.
func (t podTree) refusedAt(err error) (evidence, error) {
	at, _ := errors.AsType[*os.PathError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		t.Gone = true
	case errors.Is(err, host.ErrMounted):
		t.Mount = &host.Mount{Point: at.Path}
	case errors.Is(err, host.ErrUnexpected):
		t.Unexpected = at.Path
	default:
		return t, err
	}
	return t, nil
}

func (t podTree) judge(o *owners) report.Finding {
	const podGone = "neither the API server nor the runtime knows its pod"
	var f report.Finding
	switch {
	case o.knowsPod(t.PodUID):
		return healthy
	case t.Gone:
		return uncounted
	case t.InManifest:
		f = finding(report.Keep, reasonStaticPod, "its UID is in a static pod's manifest")
	case !apiUID.MatchString(t.PodUID):
		f = finding(report.Keep, reasonStaticPod, "its UID is not one that an API server gives out, so it may be a static pod's")
	case t.Unexpected == t.Path():
		f = finding(report.Keep, reasonNotKubernetes, "%s is not a directory", t.Path())
	case t.Mount != nil:
		f = finding(report.Stuck, reasonMounted, "its pod is gone, but it is in use by the mount at %s; start the kubelet, or unmount that once nothing needs it", t.Mount)
	case t.Unexpected != "":
		f = finding(report.Stuck, reasonDataLeft, "its pod is gone, but %s may be somebody's data; move that away or delete it, and sweep again", t.Unexpected)
	case len(t.Workload) > 0:
		f = finding(report.Stuck, reasonProcessesLeft, "%s, but processes are left in its cgroups: %s", podGone, report.Some(t.Workload))
	case t.Attached != "":
		f = finding(report.Keep, reasonStillReported, "%s, but the Node still lists its volume %s as in use", podGone, t.Attached)
	case len(t.Holders) > 0:
		f = finding(report.Keep, reasonInUse, "%s, but processes have files open in it: %s", podGone, report.Some(t.Holders))
	default:
		f = finding(report.Garbage, reasonPodGone, podGone)
		if f.Bytes = t.Total.Bytes; t.Total.Misdated.Path != "" {
			f.Message += ignoredDate(t.Total.Misdated.Path, t.Total.Misdated.Time)
		}
	}
	f = o.exemptByFile(f, t.PodUID, t.Total.Newest)
	f.Pod = t.Pod
	return f
}

func (t podTree) remove(ctx context.Context, v *view) error {
	return v.pass.kernel.removeTree(ctx, t.Tree)
}

// readManifests gives the text of all static pod manifests. It is searched, not parsed, so that a manifest
// which is broken or half saved still protects its pod.
func (p *pass) readManifests() ([]byte, error) {
	const maxManifestSize = 10 << 20 // the kubelet's own limit
	places, err := host.ChooseDirs(p.options.Dirs.StaticPods, p.node.Kubelet.StaticPods, "/etc/kubernetes/manifests")
	if err != nil {
		return nil, err
	}
	paths := slices.Clone(places)
	for _, place := range places {
		names, err := p.kernel.ReadNames(place)
		if err != nil && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(place, name))
		}
	}
	var text []byte
	for _, path := range paths {
		var content []byte
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil {
			content, _, err = p.kernel.ReadSmall(resolved, maxManifestSize)
		}
		if ignore(err, fs.ErrNotExist) != nil {
			return nil, err
		}
		// Without its zeros, UTF-16 reads as ASCII.
		text = append(text, bytes.ReplaceAll(content, []byte{0}, nil)...)
	}
	return text, nil
}
