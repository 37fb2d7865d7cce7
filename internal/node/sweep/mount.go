package sweep

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

const (
	reasonStagedUnused report.Reason = "StagedUnused"
	reasonMayBeStaging report.Reason = "MayBeStaging"
	reasonStacked      report.Reason = "Stacked"
)

const (
	// stackedFrom is well above the two to four mounts at one point that propagation makes on a healthy node.
	stackedFrom = 10
	// unstageTime is how long a kubelet is given to unstage a volume, which it does only after the last pod has gone.
	unstageTime = 3 * time.Second
)

// This kind reads the mount table, and the files beside a mount point. It never touches a mount: a dead one hangs.
var mountKind = kind{name: "mount", reportOnly: true, list: listMounts}

func listMounts(_ context.Context, p *pass) ([]candidate, error) {
	roots, err := host.ChooseDirs([]string{p.node.Kubelet.Root})
	if err != nil {
		return nil, err
	}
	p.lookedIn("mount", "/proc/self/mountinfo")
	table, err := p.kernel.countMounts()
	if err != nil {
		return nil, err
	}
	listed := time.Now()
	var points []mountPoint
	for path, count := range table.ByPoint {
		if m := parseMountPoint(roots[0], path); count >= stackedFrom || m.StagingDir != "" {
			m.Count, m.Total, m.Limit, m.listed = count, table.Total, table.Limit, listed
			points = append(points, m)
		}
	}
	slices.SortFunc(points, func(a, b mountPoint) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Path, b.Path)) })
	candidates := make([]candidate, len(points))
	for i, m := range points {
		candidates[i] = m
	}
	return candidates, nil
}

// mountPoint is where a CSI driver has staged a volume, or where very many mounts lie on one another.
type mountPoint struct {
	Path, kubeletRoot string
	// StagingDir is the kubelet's directory for a staged volume: <driver>/<hash of the handle>, or pv/<name> before 1.24.
	StagingDir string
	// PodUID and PodVolume are set for a volume in a pod's directory.
	PodUID, PodVolume string
	// Count is the mounts at this point, Total those of the node, and Limit is fs.mount-max.
	Count, Total, Limit int
	listed              time.Time

	Gone bool
	// Volume is empty if the kubelet's note of it is missing.
	Volume csiVolume
	Staged time.Time
	// Users are the UIDs of the pods that have the volume in their directory, and whether it is mounted there.
	Users map[string]bool
	// InUsePerAPI is set if the Node's status lists the volume.
	InUsePerAPI bool
}

const csiStagingDir = "/plugins/kubernetes.io/csi/"

func parseMountPoint(kubeletRoot, path string) mountPoint {
	m := mountPoint{Path: path, kubeletRoot: kubeletRoot}
	below, _ := strings.CutPrefix(path, kubeletRoot)
	if rest, ok := strings.CutPrefix(below, csiStagingDir); ok && below != path {
		// Some drivers, such as Ceph's, mount one level further down.
		if parts := strings.Split(rest, "/"); (len(parts) == 3 || len(parts) == 4) && parts[2] == "globalmount" {
			m.StagingDir = parts[0] + "/" + parts[1]
		}
	} else if rest, ok := strings.CutPrefix(below, "/pods/"); ok && below != path {
		// <uid>/volumes/<type>/<volume>, or <uid>/volume-subpaths/<volume>/…
		switch parts := strings.Split(rest, "/"); {
		case len(parts) > 3 && parts[1] == "volumes":
			m.PodUID, m.PodVolume = parts[0], parts[3]
		case len(parts) > 3 && parts[1] == "volume-subpaths":
			m.PodUID, m.PodVolume = parts[0], parts[2]
		}
	}
	return m
}

func (m mountPoint) name() string { return m.Path }

// csiVolume is the kubelet's note of a volume, which it keeps in vol_data.json beside each mount point.
type csiVolume struct{ DriverName, VolumeHandle string }

func readCSIVolume(dir string) (volume csiVolume, written time.Time, err error) {
	content, file, err := host.ReadSmall(dir+"/vol_data.json", 64<<10)
	_ = json.Unmarshal(content, &volume) // A power cut leaves it empty.
	return volume, file.Changed, ignore(err, fs.ErrNotExist)
}

func (c csiVolume) stagingDir() string {
	return fmt.Sprintf("%s/%x", c.DriverName, sha256.Sum256([]byte(c.VolumeHandle)))
}

func (m mountPoint) observe(ctx context.Context, v *view) (_ evidence, err error) {
	if m.StagingDir == "" {
		return m, nil
	}
	if m.Volume, m.Staged, err = readCSIVolume(m.kubeletRoot + csiStagingDir + m.StagingDir); err != nil || m.Count >= stackedFrom {
		return m, err
	}
	m.InUsePerAPI = slices.Contains(v.node.Status.VolumesInUse, corev1.UniqueVolumeName("kubernetes.io/csi/"+m.Volume.DriverName+"^"+m.Volume.VolumeHandle))
	if err := m.findUsers(v, false); err != nil || m.judge(v.owners).Verdict != report.Stuck || !v.pass.node.Kubelet.Running {
		return m, err
	}
	if !backoff.Sleep(ctx, time.Until(m.listed.Add(min(unstageTime, v.minAge)))) {
		return nil, context.Cause(ctx)
	}
	return m, m.findUsers(v, true)
}

// publishedVolumes is the CSI volumes in the pods' directories.
type publishedVolumes struct {
	table host.MountCounts
	// users is mountPoint.users, by staging directory.
	users map[string]map[string]bool
}

// findUsers shares one reading with the other candidates, and another for those that look again.
func (m *mountPoint) findUsers(v *view, again bool) error {
	published, err := v.published.get(again, func() (publishedVolumes, error) { return v.pass.readPublished(m.kubeletRoot) })
	m.Users, m.Gone = map[string]bool{}, published.table.ByPoint[m.Path] == 0
	// A pod's volume whose note is damaged may be any volume.
	maps.Copy(m.Users, published.users[csiVolume{}.stagingDir()])
	maps.Copy(m.Users, published.users[m.StagingDir])
	return err
}

func (p *pass) readPublished(kubeletRoot string) (publishedVolumes, error) {
	table, err := p.kernel.countMounts()
	if err != nil {
		return publishedVolumes{}, err
	}
	published := publishedVolumes{table: table, users: map[string]map[string]bool{}}
	pods, err := host.ChooseDirs([]string{filepath.Join(kubeletRoot, "pods")})
	if err != nil {
		return published, err
	}
	uids, err := host.ReadNames(pods[0])
	for _, uid := range uids {
		err = errors.Join(err, published.addPod(uid, filepath.Join(pods[0], uid, "volumes/kubernetes.io~csi")))
	}
	return published, err
}

func (p publishedVolumes) addPod(uid, dir string) error {
	names, err := host.ReadNames(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	for _, name := range names {
		volume, _, err := readCSIVolume(dir + "/" + name)
		if err != nil {
			return err
		}
		for _, stagingDir := range []string{volume.stagingDir(), "pv/" + name} {
			if p.users[stagingDir] == nil {
				p.users[stagingDir] = map[string]bool{}
			}
			p.users[stagingDir][uid] = p.table.ByPoint[dir+"/"+name+"/mount"] > 0
		}
	}
	return nil
}

func (m mountPoint) judge(o *owners) report.Finding {
	switch {
	case m.Gone:
		return uncounted
	case m.Count >= stackedFrom:
		return m.judgeStacked(o)
	}
	uids := slices.Sorted(maps.Keys(m.Users))
	if slices.ContainsFunc(uids, o.knowsPod) {
		return healthy
	}
	unused := fmt.Sprintf("%s is staged here, and no pod uses it", m.describeVolume())
	mounted := slices.DeleteFunc(uids, func(uid string) bool { return !m.Users[uid] })
	switch waiting := o.waitingForClaims(); {
	case len(mounted) > 0:
		return finding(report.Keep, reasonInUse, "%s, but it is still mounted in the directory of pod %s", unused, report.Some(mounted))
	case o.young(m.Staged):
		return finding(report.Keep, reasonTooYoung, "%s, but it is younger than %s", unused, o.minAge)
	case m.InUsePerAPI:
		return finding(report.Keep, reasonStillReported, "%s, but the Node still lists it as in use", unused)
	case len(waiting) > 0:
		return finding(report.Keep, reasonMayBeStaging, "%s, but it may be for a pod that is waiting for its volumes: %s", unused, report.Some(waiting))
	}
	return o.exempt(finding(report.Stuck, reasonStagedUnused, "%s; %s; cordon the node, check that a new scan still says this, and then run: umount -c %s", unused, m.describeTotal(), report.ShellWord(m.Path)), "", m.Staged)
}

func (m mountPoint) judgeStacked(o *owners) report.Finding {
	what := "this path"
	if m.StagingDir != "" || m.PodVolume != "" {
		what = m.describeVolume()
	}
	// One umount can take several copies with it, the last one too, so no pod may be using the path.
	f := o.exempt(finding(report.Stuck, reasonStacked,
		`%s is mounted %d times here; %s; stop whatever keeps mounting it, and drain and reboot the node; or stop all that uses the path, DaemonSets too, and then run: p=%s; while [ "$(findmnt -CnM "$p" | wc -l)" -gt 1 ] && umount -c "$p"; do :; done; findmnt -CM "$p"`,
		what, m.Count, m.describeTotal(), report.ShellWord(m.Path)), m.PodUID, time.Time{})
	if m.PodUID != "" {
		f.Pod = o.podName(m.PodUID)
	}
	return f
}

func (m mountPoint) describeVolume() string {
	if m.Volume.VolumeHandle == "" {
		return "volume " + cmp.Or(m.PodVolume, m.StagingDir)
	}
	return fmt.Sprintf("volume %s of %s", m.Volume.VolumeHandle, m.Volume.DriverName)
}

func (m mountPoint) describeTotal() string {
	if m.Limit == 0 {
		return fmt.Sprintf("the node has %d mounts", m.Total)
	}
	return fmt.Sprintf("the node has %d of the %d mounts that fs.mount-max allows", m.Total, m.Limit)
}

// waitingForClaims names the pods that the kubelet may be staging a volume for. It starts a sandbox only after that.
func (o *owners) waitingForClaims() (names []string) {
	for _, pod := range o.pods {
		if usesClaim(pod) && !object.Finished(pod) && !o.newestSandbox[string(pod.UID)].Ready {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return sorted(names)
}

func usesClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}

func (mountPoint) remove(context.Context, *view) error { return errors.ErrUnsupported }
