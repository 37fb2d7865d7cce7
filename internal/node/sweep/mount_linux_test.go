package sweep

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/host"
)

const (
	// The hash is that of "h".
	stagingPath = "plugins/kubernetes.io/csi/d/aaa9402664f1a41f40ebbc52c9993eb66aeb366602958fdfaa283b71e64db123"
	volumeNote  = `{"driverName": "d", "volumeHandle": "h"}`
)

func (n *fakeNode) countMounts() (host.MountCounts, error) {
	counts := host.MountCounts{ByPoint: maps.Clone(n.mountCounts), Total: 70, Limit: 100}
	if n.onCountMounts != nil {
		n.onCountMounts()
	}
	return counts, nil
}

func (n *fakeNode) mount(path string, times int) { n.mountCounts[n.dir+"/"+path] = times }

func hasClaim(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
}

func stagedNode(t *testing.T) *fakeNode {
	n := emptyNode(t)
	n.options.Kinds = []string{"mount"}
	n.write(stagingPath+"/vol_data.json", volumeNote)
	n.mount(stagingPath+"/globalmount", 1)
	return n
}

func TestMountRules(t *testing.T) {
	const podVolume = "pods/" + testUID + "/volumes/kubernetes.io~csi/pv/mount"
	publish := func(n *fakeNode) { n.write("pods/"+testUID+csiPath, volumeNote) }
	for name, test := range map[string]struct {
		change func(*fakeNode)
		want   string
	}{
		"reports a staged volume that no pod has":  {func(n *fakeNode) { n.add(apiPod()) }, "stuck StagedUnused"},
		"reports one that only a dead pod had":     {publish, "stuck StagedUnused"},
		"reports one whose note is damaged":        {func(n *fakeNode) { n.write(stagingPath+"/vol_data.json", "") }, "stuck StagedUnused"},
		"reports one beside a running pod's claim": {func(n *fakeNode) { n.add(apiPod(hasClaim), listed(ready)) }, "stuck StagedUnused"},
		"reports one beside a finished pod's":      {func(n *fakeNode) { n.add(apiPod(hasClaim, finished)) }, "stuck StagedUnused"},
		"reports one a level down": {func(n *fakeNode) {
			clear(n.mountCounts)
			n.mount(stagingPath+"/globalmount/h", 1)
		}, "stuck StagedUnused"},
		"does not report one that a pod has":          {func(n *fakeNode) { publish(n); n.add(apiPod()) }, ""},
		"does not report one that an orphan has":      {func(n *fakeNode) { publish(n); n.add(listed()) }, ""},
		"does not report one that a pod may have":     {func(n *fakeNode) { n.write("pods/"+testUID+csiPath, ""); n.add(apiPod()) }, ""},
		"does not report one that a dead pod mounts":  {func(n *fakeNode) { publish(n); n.mount(podVolume, 1) }, "keep InUse"},
		"does not report one that was just staged":    {func(n *fakeNode) { n.options.MinAge = time.Minute }, "keep TooYoung"},
		"does not report one that a pod may wait for": {func(n *fakeNode) { n.add(apiPod(hasClaim), listed()) }, "keep MayBeStaging"},
		"does not report one that the kubelet has yet to release": {func(n *fakeNode) {
			n.snapshot.Node.Status.VolumesInUse = []corev1.UniqueVolumeName{"kubernetes.io/csi/d^h"}
		}, "keep StillReported"},
		"does not report one that the kubelet is unstaging": {func(n *fakeNode) {
			readings := 0
			n.kubeletRuns, n.onCountMounts = true, func() {
				if readings++; readings == 2 {
					clear(n.mountCounts)
				}
			}
		}, ""},
		"does not report a pod's volume in the old layout": {func(n *fakeNode) {
			clear(n.mountCounts)
			n.mount("plugins/kubernetes.io/csi/pv/pv/globalmount", 1)
			publish(n)
			n.add(apiPod())
		}, ""},
		"does not report another kubelet's": {func(n *fakeNode) { n.mountCounts = map[string]int{"/" + stagingPath + "/globalmount": 1} }, ""},
		"reports a stack":                   {func(n *fakeNode) { n.mountCounts = map[string]int{"/mnt": stackedFrom} }, "stuck Stacked"},
		"reports a stack that a pod uses":   {func(n *fakeNode) { publish(n); n.add(apiPod()); n.mount(stagingPath+"/globalmount", 63) }, "stuck Stacked"},
		"does not report a small stack":     {func(n *fakeNode) { n.mountCounts = map[string]int{"/mnt": stackedFrom - 1} }, ""},
		"does not report the stack of a pod that opted out": {func(n *fakeNode) {
			clear(n.mountCounts)
			n.mount("pods/"+testUID+"/volume-subpaths/config/main/0", 63)
			n.add(apiPod(marked))
		}, "keep OptedOut"},
	} {
		t.Run(name, func(t *testing.T) {
			n := stagedNode(t)
			test.change(n)
			if got := strings.TrimPrefix(strings.Join(n.sweep(t.Context()), "; "), "mount: "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestAMountsMessageHasItsVolumeTheCountAndTheSteps(t *testing.T) {
	n := stagedNode(t)
	n.add(apiPod())
	n.mount("pods/"+testUID+"/volumes/kubernetes.io~nfs/it's", 31)
	var got []string
	for _, f := range slices.Collect(run(t.Context(), n.node(), n.options, n.kernel()).All()) {
		got = append(got, f.Pod+": "+strings.ReplaceAll(f.Message, n.dir, ""))
	}
	want := []string{
		`default/web: volume it's is mounted 31 times here; the node has 70 of the 100 mounts that fs.mount-max allows; stop whatever keeps mounting it, and drain and reboot the node; or stop all that uses the path, DaemonSets too, and then run: ` +
			`p='/pods/` + testUID + `/volumes/kubernetes.io~nfs/it'\''s'; while [ "$(findmnt -CnM "$p" | wc -l)" -gt 1 ] && umount -c "$p"; do :; done; findmnt -CM "$p"`,
		": volume h of d is staged here, and no pod uses it; the node has 70 of the 100 mounts that fs.mount-max allows; cordon the node, check that a new scan still says this, and then run: umount -c /" + stagingPath + "/globalmount",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
