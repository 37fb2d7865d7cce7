//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

const (
	csiData  = "volumes/kubernetes.io~csi/pv/vol_data.json"
	csiMount = "volumes/kubernetes.io~csi/pv/mount/"
	scratch  = "volumes/kubernetes.io~empty-dir/scratch/"
)

func TestTheKubeletsOrphanLoopStops(t *testing.T) {
	n := startNode(t)
	uid := n.CauseOrphanLoop()
	r := n.Sweep(anyAge)
	expect(t, r, "pod-dir", findings{uid: "garbage PodGone removed"})
	expectExit(t, r, 0)
	n.AwaitHousekeeping()
	before := len(n.OrphanComplaints(uid))
	n.AwaitHousekeeping()
	if after := len(n.OrphanComplaints(uid)); after != before {
		t.Errorf("the kubelet's complaints grew from %d to %d", before, after)
	}
}

func withVolumes(pod *corev1.Pod) {
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "mkdir -p /scratch/deep; echo data >/scratch/deep/file; trap exit TERM; sleep 1d & wait"}
	pod.Spec.AutomountServiceAccountToken = nil
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}}}},
	}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{
		{Name: "scratch", MountPath: "/scratch"}, {Name: "scratch", MountPath: "/part", SubPath: "part"}, {Name: "config", MountPath: "/ca", SubPath: "ca.crt"},
	}
}

func TestPodDirectories(t *testing.T) {
	n := startNode(t)
	pod := n.Start(n.Pod("live", withVolumes), n.Pod("real", withVolumes), n.Pod("real-unmounted", withVolumes), n.Pod("orphan"))
	checkLivePods := watchLivePods(t, n, "live")
	n.Must(n.StopKubelet(t.Context()))
	n.ForceDelete(pod["real"], pod["real-unmounted"], pod["orphan"])
	n.Sh(`crictl rmp -f "$@"`, n.Sandbox(pod["real"]), n.Sandbox(pod["real-unmounted"]))
	n.Sh(`grep "$1" /proc/mounts | cut -d' ' -f2 | sort -u | xargs umount`, fixture.UID(pod["real-unmounted"]))

	v := newFileVerdicts(n)
	for name, verdict := range map[string]string{"live": "", "orphan": "", "real": "stuck Mounted", "real-unmounted": "garbage PodGone"} {
		v.note(fixture.UID(pod[name]), fixture.PodsDir+"/"+fixture.UID(pod[name]), verdict)
	}
	plant := func(verdict string, files ...string) string {
		uid, dir := n.PlantPodDir(files...)
		v.note(uid, dir, verdict)
		return dir + "/"
	}
	n.Sh(`mkdir /opt/data; head -c 100000 /dev/urandom >/opt/data/file`)
	plant("garbage PodGone", csiData, csiMount, "volumes/kubernetes.io~nfs/share/")
	n.Sh(`ln -s /opt/data "$1/dir"; ln -s /opt/data/file "$1/file"`, plant("garbage PodGone", scratch)+scratch)
	n.Sh(`mount --bind /opt/data "$1"`, plant("stuck Mounted", csiData, csiMount)+csiMount)
	n.Sh(`mount --bind /opt/data "$1"`, plant("stuck Mounted", scratch+"deep/er/")+scratch+"deep/er")
	n.Sh(`mount --bind /opt/data "$1"`, plant("stuck Mounted"))
	n.Sh(`mount --bind /opt/data/file "$1"`, plant("stuck Mounted", "volume-subpaths/pv/main/0")+"volume-subpaths/pv/main/0")
	elsewhere := plant("stuck Mounted", csiData, csiMount)
	other := n.Hold("unshare", "--mount", "sh", "-ec", `mount --bind /opt/data "$0"; exec sleep 1d`, elsewhere+csiMount)
	dead := plant("stuck Mounted", csiData, csiMount) + csiMount
	unmounted := plant("stuck DataLeft", csiData, csiMount+"written-while-unmounted")
	plant("stuck DataLeft", "volumes/kubernetes.io~nfs/share/file")
	plant("stuck DataLeft", "somebody's notes")
	n.Sh(`ln -s /dev/null "$1volumeDevices/kubernetes.io~csi/pv"`, plant("stuck DataLeft", "volumeDevices/kubernetes.io~csi/"))
	// The Node lists two volumes as in use. The second is a live pod's by now.
	n.Write(plant("keep StillReported", csiData)+csiData, `{"driverName": "d", "volumeHandle": "1"}`)
	n.Write(plant("garbage PodGone", csiData)+"volumes/kubernetes.io~csi/moved/vol_data.json", `{"driverName": "d", "volumeHandle": "2"}`)
	n.Sh(`mkdir -p "$1/$2/volumes/kubernetes.io~csi/moved"`, fixture.PodsDir, fixture.UID(pod["live"]))
	kubectl(t, n, "patch", "node", n.Name, "--subresource=status", "-p", `{"status": {"volumesInUse": ["kubernetes.io/csi/d^1", "kubernetes.io/csi/d^2"]}}`)
	// A path too long for the kernel to show, in some other process, hides nothing.
	n.Hold("bash", "-ec", `cd /opt; for _ in $(seq 20); do mkdir "$0"; cd "$0"; done; exec sleep 1d`, strings.Repeat("d", 250))
	n.Sh(`ln -s /opt/data "${1%/}"`, plant("stuck DataLeft", csiData)+csiMount)
	n.Hold("sh", "-c", `cd "$0"; exec sleep 1d`, plant("keep InUse", scratch)+scratch)
	running := strings.TrimSuffix(strings.TrimPrefix(plant("stuck ProcessesLeft", scratch), fixture.PodsDir+"/"), "/")
	n.PlantCgroups(fixture.PodCgroup(running))
	n.Occupy(fixture.PodCgroup(running))
	n.Sh(`printf 'metadata:\n  uid: %s\n  half: [saved' "$(basename "$1")" >/etc/kubernetes/manifests/static.yaml`, plant("keep StaticPod", scratch+"file"))
	hash, link := fixture.NewID()[:32], fixture.NewUID()
	n.Sh(`mkdir "$1/$2"; ln -s /opt/data "$1/$3"`, fixture.PodsDir, hash, link)
	v.note(hash, fixture.PodsDir+"/"+hash, "keep StaticPod")
	v.note(link, fixture.PodsDir+"/"+link, "keep NotKubernetes")
	young := plant("keep TooYoung", scratch+"file")
	n.Backdate(fixture.PodsDir)
	n.Sh(`touch "$1"`, young+scratch+"file")
	// A FUSE server that never answers hangs every caller, as a dead NFS server does.
	n.Hold("sh", "-ec", `[ -e /dev/fuse ] || mknod /dev/fuse c 10 229; exec 9<>/dev/fuse
mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead "$0"; exec sleep 1d`, dead)

	mustStay := func() string {
		return n.Sh(`cat /proc/1/mounts "/proc/$1/mounts"; sha256sum /opt/data/* "$2"* "/proc/$1/root$3"*`, other, unmounted+csiMount, elsewhere+csiMount)
	}
	before := mustStay()
	r := v.sweep(t, "pod-dir", 3)
	expectText(t, r.Stdout, unmounted+csiMount+"written-while-unmounted may be somebody's data", "in the mount namespace /proc/"+other)
	if bytes := r.Find("pod-dir", fixture.UID(pod["real-unmounted"])).Bytes; bytes < 4096 {
		t.Errorf("a pod's directory freed %d bytes", bytes)
	}
	// In a private copy of the mounts, and with none of them left there.
	hidden := n.Parse(n.Exec("unshare", "--mount", "sh", "-c", `grep kubelet/pods /proc/mounts | cut -d' ' -f2 | sort -u | xargs umount -cil; exec "$@"`, "sh",
		n.Binary, "node", "sweep", "-o", "json", "--only=pod-dir"))
	expect(t, hidden, "pod-dir", v.want.kept())
	if diff := cmp.Diff(before, mustStay()); diff != "" {
		t.Errorf("mounts or data changed:\n%s", diff)
	}

	t.Run("does not remove a directory that gains a mount after its verdict", func(t *testing.T) {
		n := n.For(t)
		uid, dir := n.PlantPodDir(csiData, csiMount)
		n.Backdate(dir)
		r := n.Sweep("--only=pod-dir", beforeRecheck(t, n, func() { n.Sh(`mount --bind /opt/data "$1"`, dir+"/"+csiMount) }))
		expectText(t, r.Find("pod-dir", uid).Reason, "Mounted")
		n.Sh(`cmp /opt/data/file "$1/file"; test -e "$2"`, dir+"/"+csiMount, dir+"/"+csiData)
	})
	n.Sh(`grep -E 'fuse|kubernetes.io~csi|pv/main|deep/er|pods/[^/]* ' /proc/mounts | cut -d' ' -f2 | grep kubelet | sort -u | xargs umount -cil; rm "$1/$2"`, fixture.PodsDir, link)
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()
}

func TestASymlinkedKubeletRootAndLogs(t *testing.T) {
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("gone"), n.Pod("shipping"))
	n.Must(n.StopKubelet(t.Context()))
	n.ForceDelete(pod["gone"], pod["shipping"])
	n.Sh(`crictl rmp -f "$@"`, n.Sandbox(pod["gone"]), n.Sandbox(pod["shipping"]))

	t.Run("logs", func(t *testing.T) {
		n := n.For(t)
		dir := func(name string) string { return fmt.Sprintf("default_%s_%s", name, pod[name].UID) }
		link := func(name string) string { return strings.TrimSpace(n.Sh(`cd /var/log/containers; ls "$1"_*`, name)) }
		// The runtime leaves the logs of a container that it removes, unless crictl takes them.
		for _, name := range []string{"gone", "shipping"} {
			n.Write("/var/log/pods/"+dir(name)+"/main/0.log", strings.Repeat("line\n", 10000))
		}
		v := newFileVerdicts(n)
		inPods := func(name, verdict string) { v.note(name, "/var/log/pods/"+name, verdict) }
		inLinks := func(name, verdict string) { v.note(name, "/var/log/containers/"+name, verdict) }
		inPods(dir("live"), "")
		inPods(dir("shipping"), "keep InUse")
		n.Hold("sh", "-c", `exec 9<"$0"; exec sleep 1d`, "/var/log/pods/"+dir("shipping")+"/main/0.log")
		static, dangling := "kube-system_etcd_"+fixture.NewID()[:32], "old_default_main-"+fixture.NewID()+".log"
		n.Sh(`cd /var/log; mkdir "pods/$1" pods/archive; ln -s /nowhere "containers/$2"; ln -s /nowhere containers/other; rm pods/default_live_*/main/0.log`, static, dangling)
		inPods(static, "keep StaticPod")
		inPods("archive", "keep NotKubernetes")
		inLinks(dangling, "garbage DanglingLink")
		inLinks("other", "keep NotKubernetes")
		inLinks(link("live"), "")
		inLinks(link("shipping"), "")
		n.Backdate("/var/log/pods", "/var/log/containers")
		n.Sh(`touch "$1"`, "/var/log/pods/"+dir("gone")+"/main/0.log")
		inPods(dir("gone"), "keep TooYoung")
		v.sweep(t, "pod-log", 0)

		goneLink := link("gone")
		r := n.Sweep(anyAge, "--only=pod-log")
		expect(t, r, "pod-log", v.want.kept().with(findings{dir("gone"): "garbage PodGone removed", goneLink: "garbage DanglingLink removed"}))
		if f := r.Find("pod-log", dir("gone")); f.Bytes < 50000 || f.Pod != "default/gone" || n.Exists("/var/log/pods/"+dir("gone")) {
			t.Errorf("got %+v", f)
		}
	})
	t.Run("pod directories behind a link", func(t *testing.T) {
		n := n.For(t)
		n.Sh(`umount -l /var/lib/kubelet 2>/dev/null || true; mv /var/lib/kubelet /opt/kubelet; ln -s ../../opt/kubelet /var/lib/kubelet`)
		mounted, dir := n.PlantPodDir(csiData, csiMount)
		n.Sh(`mount -t tmpfs none "$1"`, dir+"/"+csiMount)
		const removed = "garbage PodGone removed"
		expect(t, n.Sweep(anyAge, "--only=pod-dir"), "pod-dir", findings{mounted: "stuck Mounted", fixture.UID(pod["gone"]): removed, fixture.UID(pod["shipping"]): removed})
	})
}
