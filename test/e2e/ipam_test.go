//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func TestAPodStartsOnceStrandedAddressesAreFreed(t *testing.T) {
	n := startNode(t)
	n.Start(n.Pod("live"))
	checkLivePods := watchLivePods(t, n, "live")
	blocked, _ := n.ExhaustAddresses()

	r := n.Sweep(anyAge, "--only=ipam")
	want := findings{}
	for i := 2; i <= 6; i++ {
		want[fmt.Sprint("small/10.250.0.", i)] = "garbage SandboxGone removed"
	}
	expect(t, r, "ipam", want)
	expectExit(t, r, 0)
	expectText(t, n.AwaitPhase(blocked.Name, corev1.PodRunning).Status.PodIP, "10.250.0.")
	// The cache entries that the change of network stranded are real too.
	if r := n.Sweep(anyAge, "--only=cni-cache"); r.Total("cni-cache").Removed < 5 || r.Total("cni-cache").Healthy < 4 {
		t.Errorf("got %s", r.Stdout)
	}
	checkLivePods()
}

func TestReservations(t *testing.T) {
	n := startNode(t)
	pod := n.Start(n.Pod("live"), n.Pod("unlisted"), n.Pod("finishing", runOnce("sh", "-c", "until [ -e /done ]; do sleep 0.1; done")), n.Pod("restarted", twoContainers))
	n.UseNetwork("01-other.conflist", "other", "10.251.0.0/24")
	// The container's end can kill touch before that has exited.
	n.Sh(`crictl exec "$(crictl ps -q --pod "$1")" touch /done || true`, n.Sandbox(pod["finishing"]))
	supersede(n, pod["restarted"])
	n.Await("the kubelet to stop the finished pod's sandbox", func() error {
		_, err := n.Run(t.Context(), "sh", "-c", "crictl pods -q --state notready | grep "+n.Sandbox(pod["finishing"]))
		return err
	})
	n.AwaitPhase("finishing", corev1.PodSucceeded)
	n.Must(n.StopKubelet(t.Context()))
	n.Sh(`crictl rmp -f "$1"`, n.Sandbox(pod["unlisted"]))

	v := newFileVerdicts(n)
	wired := func(name, verdict string) {
		v.note("lab/"+pod[name].Status.PodIP, fixture.IPAMDir+"/lab/"+pod[name].Status.PodIP, verdict)
	}
	wired("live", "")
	wired("finishing", "garbage SandboxStopped")
	wired("restarted", "garbage SandboxStopped")
	wired("unlisted", "keep StillReported")
	plant := func(name, content, verdict string) {
		n.Write(fixture.IPAMDir+"/"+name, content)
		v.note(name, fixture.IPAMDir+"/"+name, verdict)
	}
	gone := func() string { return fixture.NewID() + "\r\neth0" }
	plant("net/10.9.0.1", gone(), "garbage SandboxGone")
	plant("net/10.9.0.2", fixture.NewID(), "garbage SandboxGone")
	plant("net/10.9.0.3", "", "garbage Damaged")
	plant("net/fd00::4", gone(), "garbage SandboxGone")
	plant("net/10.9.0.5", "nomad-task\r\neth0", "keep NotKubernetes")
	podman := fixture.NewID()
	n.Write(fixture.CacheDir+"/net-"+podman+"-eth0", fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q}`, podman))
	plant("net/10.9.0.6", podman+"\r\neth0", "keep NotKubernetes")
	plant("net/10.9.0.7", strings.Repeat("a", 1<<20), "unknown Unreadable")
	plant("net/10.9.0.8", "\x1b[2J{}", "unknown Unreadable")
	plant("net/last_reserved_ip.0", "10.9.0.8", "")
	plant("net/10.9.0.9", gone(), "keep InUse")
	plant("net/fd00::a", "", "keep InUse")
	plant("net/10.9.0.11", gone(), "keep InUse")
	n.Sh(`ip addr add 10.9.0.9/32 dev lo; ip netns add other; ip -n other link set lo up; ip -n other addr add fd00::a/128 dev lo`)
	n.Hold("unshare", "--net", "sh", "-ec", "ip addr add 10.9.0.11/32 dev lo; exec sleep 1d")
	n.Sh(`mkfifo "$1"`, fixture.IPAMDir+"/net/10.9.0.12")
	v.note("net/10.9.0.12", fixture.IPAMDir+"/net/10.9.0.12", "unknown Unreadable")
	n.Write("/etc/cni/net.d/90-moved.conf", `{"name": "moved", "type": "ptp", "ipam": {"type": "host-local", "dataDir": "/opt/ipam"}}`)
	n.Write("/opt/ipam/moved/10.9.1.1", gone())
	v.note("moved/10.9.1.1", "/opt/ipam/moved/10.9.1.1", "garbage SandboxGone")
	n.Backdate(fixture.IPAMDir, "/opt/ipam")
	plant("net/10.9.0.13", gone(), "keep TooYoung")
	v.sweep(t, "ipam", 1)

	const file = "/opt/flagged/net/10.9.2.1"
	only := []string{anyAge, "--only=ipam", "--ipam-dir=/opt/flagged"}
	t.Run("a directory that does not exist is not a clean one", func(t *testing.T) {
		expectUnseen(t, n.For(t).Sweep(only...), "ipam", "/opt/flagged", "")
	})
	t.Run("does not remove without the plugin's lock", func(t *testing.T) {
		n := n.For(t)
		n.Write(file, gone())
		holder := n.Hold("sh", "-c", `exec 9>/opt/flagged/net/lock; flock 9; exec sleep 1d`)
		defer n.Kill(holder)
		r := n.Sweep(append(only, "--timeout=24s")...)
		expect(t, r, "ipam", findings{"net/10.9.2.1": "garbage SandboxGone failed"})
		expectText(t, r.Find("ipam", "net/10.9.2.1").Error, "another process holds it")
		n.Read(file)
	})
	t.Run("does not remove an address that has passed to a new sandbox", func(t *testing.T) {
		n := n.For(t)
		for when := 1; when <= 2; when++ {
			successor := gone()
			n.Sweep(append(only, faultyAPI(t, n, func(nth int, w http.ResponseWriter, r *http.Request, pass http.Handler) {
				if nth == when {
					n.Write(file, successor)
				}
				pass.ServeHTTP(w, r)
			}))...)
			expectText(t, n.Read(file), successor)
		}
	})
	t.Run("the cap holds, and the table says what was freed", func(t *testing.T) {
		n := n.For(t)
		n.Write("/opt/flagged/net/10.9.2.2", gone())
		n.Write("/opt/flagged/net/10.9.2.3", gone())
		table := n.Exec(append([]string{n.Binary, "node", "sweep", "--max-removals=2"}, only...)...).Stdout
		expectText(t, table, "capped", "ipam: 0 healthy, 3 garbage, 2 removed; addresses freed: 2\n")
	})
}
