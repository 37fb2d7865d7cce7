//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

func TestUntrustworthyTimesAndHungFileSystems(t *testing.T) {
	n := startNode(t)
	n.Must(n.StopKubelet(t.Context()))
	const only = "--only=pod-dir"

	t.Run("a file dated 2100 is named, and keeps nothing", func(t *testing.T) {
		n := n.For(t)
		dated := func(date string) (uid, file string) {
			uid, dir := n.PlantPodDir(scratch + "file")
			n.Backdate(dir)
			n.Sh(`touch -d "$2" "$1"`, dir+"/"+scratch+"file", date)
			return uid, dir + "/" + scratch + "file"
		}
		far, farFile := dated("2100-01-01")
		near, nearFile := dated("2 hours")
		r := n.Sweep(only)
		expect(t, r, "pod-dir", findings{far: "garbage PodGone removed", near: "keep TooYoung"})
		expectText(t, r.Stdout, farFile+" is dated 2100-01-01", nearFile+" is dated 20")
		expectExit(t, n.Sweep(only, anyAge), 0)
	})
	t.Run("a sweep finishes what a killed one began", func(t *testing.T) {
		n := n.For(t)
		uid, dir := n.PlantPodDir(scratch + "a")
		n.Sh(`cd "$1"; seq -f z%.0f 30000 | xargs touch`, dir+"/"+scratch)
		n.Backdate(dir)
		n.Sh(`"$1" node sweep --only=pod-dir >/dev/null & while [ -e "$2" ] && kill -0 $!; do :; done; kill -9 $!; wait $! || true`, n.Binary, dir+"/"+scratch+"a")
		expect(t, n.Sweep(only), "pod-dir", findings{uid: "garbage PodGone removed"})
	})
	t.Run("a hung file system is stuck, and is not read again", func(t *testing.T) {
		n := n.For(t)
		link := "old_default_main-" + fixture.NewID() + ".log"
		n.Sh(`mkdir -p /opt/dead /var/log/containers /var/lib/cni; ln -s /opt/dead/log "/var/log/containers/$1"; ln -s /opt/dead /var/log/more`, link)
		// A FUSE server that never answers hangs every caller, as a dead NFS server does.
		server := n.Hold("sh", "-ec", `[ -e /dev/fuse ] || mknod /dev/fuse c 10 229; exec 9<>/dev/fuse
mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead /opt/dead; exec sleep 1d`)
		agent := n.StartAgent("--interval=50ms", noDelay, "--timeout=18s", "--only=pod-log,netns", "--netns-dir=/opt/dead/netns")
		for _, kind := range []string{"pod-log", "netns"} {
			agent.AwaitMetric(fmt.Sprintf(`swab_node_findings{kind=%q,verdict="stuck"}`, kind), 1)
		}
		agent.AwaitPasses(10)
		if waiting := strings.TrimSpace(n.Sh(`grep -lE '^(fuse_|request_wait_answer)' /proc/[0-9]*/task/*/wchan | wc -l`)); waiting != "2" {
			t.Errorf("%s threads wait for the file system, want one for the link and one for the directory", waiting)
		}
		n.Kill(server)
		agent.AwaitMetric(`swab_node_findings{kind="pod-log",verdict="stuck"}`, 0)
		agent.Stop()
	})
}
