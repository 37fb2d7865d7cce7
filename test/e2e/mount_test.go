//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

const onlyMounts = "--only=mount"

// follow runs the command that a text ends with.
func follow(t *testing.T, n *fixture.Node, advice string) {
	t.Helper()
	_, command, found := strings.Cut(advice, "run: ")
	if !found {
		t.Fatalf("there is no command in %q", advice)
	}
	n.Sh(command)
}

// unstaging unmounts a volume while a scan that has already seen it is still at work.
func unstaging(t *testing.T, n *fixture.Node) {
	point := n.StageVolume("unstaging", "/mnt/unstaging")
	n.Spawn("sh", "-c", `sleep 1.5; umount "$0"`, point)
	r := n.Scan(onlyMounts)
	expect(t, r, "mount", nil)
	expectExit(t, r, 0)
}

func leakedMounts(t *testing.T, n *fixture.Node, live *corev1.Pod) {
	n.Write("/mnt/leaked/data", "precious")
	leaked, used, fresh := n.StageVolume("vol-leaked", "/mnt/leaked"), n.StageVolume("vol-used", "/mnt/used"), n.StageVolume("vol-fresh", "/mnt/fresh")
	published := fixture.PodsDir + "/" + fixture.UID(live) + "/volumes/kubernetes.io~csi/pv"
	n.Write(published+"/vol_data.json", fixture.VolumeNote("vol-used"))
	n.Sh(`touch "${1%/*}/vol_data.json"`, fresh)
	// Nothing answers this filesystem's requests, so whatever touches it hangs.
	dead := n.StagingDir("vol-dead")
	n.Hold("sh", "-ec", `[ -e /dev/fuse ] || mknod /dev/fuse c 10 229; exec 9<>/dev/fuse; mount -ci -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead "$0"; exec sleep 1d`, dead)
	const stack = "/mnt/it's a $(stack)"
	n.Sh(`mkdir "$1"; mount -t tmpfs lowest "$1"; echo lowest >"$1/data"; for i in $(seq 11); do mount -t tmpfs none "$1"; done`, stack)

	r := n.Sweep(onlyMounts, "--remove=all", "--timeout=90s")
	expect(t, r, "mount", findings{leaked: "stuck StagedUnused", dead: "stuck StagedUnused", stack: "stuck Stacked", fresh: "keep TooYoung"})
	expectExit(t, r, 3)
	total := fmt.Sprintf("the node has %d of the %s mounts", strings.Count(n.Read("/proc/1/mounts"), "\n"), strings.TrimSpace(n.Sh("cat /proc/sys/fs/mount-max")))
	expectText(t, r.Find("mount", leaked).Message, "volume vol-leaked of "+fixture.CSIDriver, total)
	expectText(t, r.Find("mount", stack).Message, "mounted 12 times", total)
	if n.MountsAt(leaked) != 1 || n.MountsAt(dead) != 1 || n.MountsAt(stack) != 12 {
		t.Fatal("the sweep unmounted something")
	}

	for _, point := range []string{leaked, dead, stack} {
		follow(t, n, r.Find("mount", point).Message)
	}
	r = n.Scan(onlyMounts)
	expect(t, r, "mount", findings{fresh: "keep TooYoung"})
	expectExit(t, r, 0)
	if n.Read("/mnt/leaked/data") != "precious" || n.Read(stack+"/data") != "lowest\n" || n.MountsAt(used) != 1 {
		t.Error("the steps lost something")
	}
	n.Sh(`rm -r "$1"`, published)
}
