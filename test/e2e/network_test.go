//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

func TestCacheEntriesAndPins(t *testing.T) {
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("on-host", hostNetwork), n.Pod("lost-its-pause"))
	live := n.Sandbox(pod["live"])
	checkLivePods := watchLivePods(t, n, "live", "on-host")

	t.Run("cache entries", func(t *testing.T) {
		n := n.For(t)
		v := newFileVerdicts(n)
		plant := func(path, content, verdict string) {
			id := fixture.NewID()
			path = strings.ReplaceAll(path, "ID", id)
			n.Write(path, strings.ReplaceAll(content, "ID\"", id+"\""))
			v.note(path[strings.LastIndex(path, "/")+1:], path, verdict)
		}
		entry := strings.Replace(fixture.CacheEntry("ID"), "K8S_POD_UID", "IGNORED", 1)
		plant(fixture.CacheDir+"/a-dashed-name-ID-eth0", entry, "garbage SandboxGone")
		plant(fixture.CacheDir+"/lab-ID-eth0", "", "garbage Damaged")
		plant(fixture.CacheDir+"/lab-ID-eth0", entry[:60], "garbage Damaged")
		plant(fixture.CacheDir+"/lab-ID-eth0", strings.Repeat(" ", 2<<20), "garbage Damaged")
		plant(fixture.CacheDir+"/\x1b[2J\n", "", "garbage Damaged")
		plant("/var/lib/cni/multus/ID", `[{"Name": "delegate"}]`, "garbage SandboxGone")
		plant("/var/lib/cni/multus/results/macvlan-ID-net1", entry, "garbage SandboxGone")
		plant("/var/lib/cni/cache/results/lab-ID-eth0", entry, "garbage SandboxGone")
		plant(fixture.CacheDir+"/second-"+live+"-net1", "", "")
		plant(fixture.CacheDir+"/misnamed", fixture.CacheEntry(live), "")
		plant(fixture.CacheDir+"/podman-ID-eth0", `{"kind":"cniCacheV1","containerId":"ID"}`, "keep NotKubernetes")
		plant(fixture.CacheDir+"/lab-ID-eth0", strings.Replace(entry, "{", fmt.Sprintf(`{"netns":%q,`, networkPin(n, live)), 1), "keep InUse")
		plant(fixture.CacheDir+"/notes.txt", "somebody's", "keep NotKubernetes")
		plant("/var/lib/cni/multus/daemon.json", "", "")
		v.note("", fixture.CacheDir+"/lab-"+live+"-eth0", "")
		n.Backdate("/var/lib/cni")
		plant(fixture.CacheDir+"/lab-ID-eth0", entry, "keep TooYoung")

		if table := n.Exec(n.Binary, "node", "scan").Stdout; strings.Contains(table, "\x1b") || !strings.Contains(table, `\x1b[2J\n`) {
			t.Errorf("the table does not spell out a name's control characters: %q", table)
		}
		if r := v.sweep(t, "cni-cache", 0); r.Total("cni-cache").RemovedBytes < 2<<20 {
			t.Errorf("got %+v", r.Total("cni-cache"))
		}
	})

	n.Must(n.StopKubelet(t.Context()))
	t.Run("pins", func(t *testing.T) {
		n := n.For(t)
		v := newFileVerdicts(n)
		plant := func(name, verdict string) string {
			n.Sh(`ip netns add "$1"`, name)
			v.note(name, "/run/netns/"+name, verdict)
			return "/run/netns/" + name
		}
		newName := func() string { return "cni-" + fixture.NewUID() }
		plant(newName(), "garbage SandboxGone")
		n.Sh(`mount --bind "$1" "$1"`, plant(newName(), "garbage SandboxGone"))
		n.Sh(`umount "$1"`, plant(newName(), "garbage SandboxGone"))
		enterNetwork(n, plant(newName(), "keep InUse"))
		hold := func(path string) { n.Hold("sh", "-c", `exec 9<"$0"; exec sleep 1d`, path) }
		hold(plant(newName(), "keep InUse"))
		member := enterNetwork(n, plant(newName(), "keep InUse"))
		hold("/proc/" + member + "/ns/net")
		n.Kill(member)
		hidden := plant(newName(), "keep InUse")
		n.Sh(`umount "$1"`, hidden)
		n.Hold("unshare", "--mount", "--net", "sh", "-ec", `mount --bind /proc/self/ns/net "$0"; exec sleep 1d`, hidden)
		delete(v.paths, hidden)
		plant("qrouter-"+fixture.NewUID(), "")
		plant(fixture.NewUID(), "keep NotKubernetes")
		v.note("", networkPin(n, live), "")
		// No process is in this one, so only the runtime's word protects it.
		pauseless := n.Sandbox(pod["lost-its-pause"])
		v.note("", networkPin(n, pauseless), "")
		n.EndWorkload(pod["lost-its-pause"])
		n.Sh(`ctr -n k8s.io tasks kill -a -s KILL "$1"; until crictl pods -q --state notready | grep -q "$1"; do sleep 0.05; done`, pauseless)

		if r := n.Sweep("--only=netns"); r.Total("netns").Garbage > 0 {
			t.Errorf("young pins were removed: %s", r.Stdout)
		}
		v.sweep(t, "netns", 0, anyAge)
		for path, verdict := range v.paths {
			if mounted := strings.Contains(n.Read("/proc/1/mounts"), strings.TrimPrefix(path, "/var")); mounted == strings.HasPrefix(verdict, "garbage") {
				t.Errorf("%s is %q, and mounted: %v", path, verdict, mounted)
			}
		}
	})
	t.Run("an address goes with the pin that held it", func(t *testing.T) {
		n := n.For(t)
		n.Sh(`ip netns add "$1"; ip -n "$1" addr add 10.9.0.1/32 dev lo`, "cni-"+fixture.NewUID())
		n.Write(fixture.IPAMDir+"/net/10.9.0.1", fixture.NewID())
		expect(t, n.Sweep(anyAge, "--only=ipam"), "ipam", findings{"net/10.9.0.1": "keep InUse"})
		expect(t, n.Sweep(anyAge, "--only=ipam,netns"), "ipam", findings{"net/10.9.0.1": "garbage SandboxGone removed"})
	})
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()
}
