//go:build linux

package install

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/reference"
)

// plantAddress leaves a leak that a running kubelet does not clear.
func plantAddress(n *fixture.Node, address string) string {
	path := fixture.IPAMDir + "/net/" + address
	n.Write(path, fixture.NewID())
	n.Backdate(path)
	return path
}

// startSwab starts swab on this machine, as on a laptop.
func (c cluster) startSwab(line string) *fixture.Run {
	return fixture.NewRun(c.t, c.lab.Command(c.t.Context(), filepath.Join(reference.Root(), "bin/swab"), strings.Fields(line)...)).Start()
}

func (c cluster) reachesTheNodeThroughItsAgent() {
	c.t.Log("With --node, a scan and a sweep run in that node's agent.")
	n, other := c.first, c.second
	c.run("kubectl label --overwrite node node1 node2 swab.dev/mode=report")
	leak, elsewhere := plantAddress(n, "10.9.0.7"), plantAddress(other, "10.9.0.7")
	c.expect(c.readme.take(c.t, "bin/swab node scan --node"), 3, "using the agent swab-system/"+c.agentOn(other).Name, "net/10.9.0.7")
	bundle := filepath.Join(c.t.TempDir(), "bundle.json")
	c.expect("bin/swab node scan --node node1 --only ipam -o name --bundle "+bundle, 3, "ipam/net/10.9.0.7\n")
	saved, err := os.ReadFile(bundle)
	must(c.t, err)
	c.replays(saved)
	c.expect("bin/swab node sweep --node node1 --only ipam,cgroup --remove cgroup", 3, "a sweep removes 1 only with --remove ipam")
	c.expect("bin/swab node sweep --node node1 --as nobody", 1, "name swab's namespace with -n")
	c.expect("bin/swab node sweep --node node9 -o json", 1, `nodes \"node9\" not found`)

	c.t.Log("An interrupt stops the sweep on the node, which here waits for the lock.")
	holder := n.Hold("sh", "-c", "exec 9>>/run/swab.lock; flock 9; exec sleep 1d")
	run := c.startSwab("node sweep --node node1 --only ipam")
	c.awaitSweepAtLock(n)
	run.Signal(syscall.SIGINT)
	if code := run.Wait(); code != 1 || !strings.Contains(run.Stderr.String(), "swab: lock:") || strings.Contains(n.Sh("busybox ps"), "/swab node sweep") {
		c.t.Errorf("exit %d: %s\n%s", code, &run.Stderr, n.Sh("busybox ps"))
	}
	if n.Kill(holder); !n.Exists(leak) {
		c.t.Error("the leak has gone too early")
	}
	if c.run("bin/swab node sweep --node node1 --only ipam", "addresses freed: 1"); n.Exists(leak) || !other.Exists(elsewhere) {
		c.t.Error("the wrong node was swept")
	}
}

func (c cluster) awaitSweepAtLock(n *fixture.Node) {
	n.Await("the sweep to wait for the lock", func() error {
		_, err := n.Run(c.t.Context(), "sh", "-c", `for pid in $(grep -ls attached /proc/[0-9]*/cmdline | cut -d/ -f3); do ls -l /proc/$pid/fd; done | grep swab.lock`)
		return err
	})
}

func (c cluster) reachesANodeWithoutAnAgent() {
	c.t.Log("Without an agent it takes --image, and the pod has gone by the time the command ends, however that is.")
	const sweep, left = "bin/swab node sweep --node node1 --only ipam ", "kubectl get jobs,pods -A -o name"
	n := c.first
	leak := plantAddress(n, "10.9.0.7")
	for _, step := range []struct {
		flags string
		code  int
		want  string
	}{
		{"", 1, "add --image"},
		{`--image "$IMAGE"`, 1, "violates PodSecurity"},
		{"--image UPPER -n kube-system", 1, "InvalidImageName"},
		{`--image "$IMAGE" -n kube-system --min-age 1000h`, 0, "TooYoung"},
		{`--image "$IMAGE" -n kube-system`, 0, "addresses freed: 1"},
	} {
		if !n.Exists(leak) {
			c.t.Errorf("the leak has gone before %s", step.flags)
		}
		if c.expect(sweep+step.flags, step.code, step.want); c.run(left) != "" {
			c.t.Errorf("%s has left %s", step.flags, c.run(left))
		}
	}
	if n.Exists(leak) {
		c.t.Error("the leak is still there")
	}

	c.t.Log("If the command is killed, the sweep stops, and the cluster removes the pod at the Job's deadline.")
	holder := n.Hold("sh", "-c", "exec 9>>/run/swab.lock; flock 9; exec sleep 1d")
	run := c.startSwab("node sweep --node node1 -n kube-system --image " + c.run(`printf %s "$IMAGE"`))
	c.awaitSweepAtLock(n)
	run.Kill()
	n.Await("the sweep to stop", func() error {
		if strings.Contains(n.Sh("busybox ps"), "/swab node sweep") {
			return os.ErrExist
		}
		return nil
	})
	n.Kill(holder)
	// The test brings the deadline forward.
	c.run(`kubectl patch $(kubectl get jobs -n kube-system -o name) -n kube-system --type=json ` +
		`-p '[{"op": "test", "path": "/spec/activeDeadlineSeconds", "value": 465}, {"op": "replace", "path": "/spec/activeDeadlineSeconds", "value": 1}]'`)
	c.await(left, "^$")
}

// secret is a whole number of base64's groups, so that its encoded form can be searched for too.
const secret, encodedSecret = "hunter2hunter2hunter2", "aHVudGVyMmh1bnRlcjJodW50ZXIy"

func withSecrets(pod *corev1.Pod) {
	pod.Annotations, pod.Labels = map[string]string{"note": secret}, map[string]string{"note": secret}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "exec sleep 1d", secret}
}

func (c cluster) bundlesWhatTheJudgesSaw(leaks []leak) {
	c.t.Log("A bundle has every finding and no secret, and the judges come to the same verdicts on it.")
	n, id := c.first, fixture.NewID()
	entry := fixture.CacheDir + "/net-" + id + "-eth0"
	n.Write(entry, `{"kind": "cniCacheV1", "containerId": "`+id+`", "config": "`+encodedSecret+`", "cniArgs": [["K8S_POD_UID", "gone"], ["TOKEN", "`+secret+`"]]}`)
	n.Write(fixture.IPAMDir+"/net/10.9.0.8", id)
	_, dir := n.PlantPodDir("volumes/kubernetes.io~secret/key/file")
	n.Write(dir+"/volumes/kubernetes.io~secret/key/file", secret)
	if got := n.Exec("env", "PASSWORD="+secret, "sh", "-c", "cd /opt; swab node scan --min-age=1s --bundle bundle.json"); got.Code != 3 {
		c.t.Errorf("got %+v", got)
	}
	n.Sh(`rm -r "$@"`, entry, fixture.IPAMDir+"/net/10.9.0.8", dir)
	bundle := n.Read("/opt/bundle.json")
	if strings.Contains(bundle, secret) || strings.Contains(bundle, encodedSecret) || !strings.Contains(bundle, `"name":"confidential"`) || !strings.Contains(bundle, `"cgroupDriver"`) {
		c.t.Errorf("the bundle is:\n%s", bundle)
	}
	findings := c.replays([]byte(bundle))
	for _, l := range leaks {
		if !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Verdict == report.Garbage && strings.Contains(f.Name, l.name) }) {
			c.t.Errorf("the bundle lacks %+v", l)
		}
	}
}

func (c cluster) replays(bundle []byte) []report.Finding {
	recorded, err := report.Parse(bundle)
	must(c.t, err)
	var facts sweep.Facts
	must(c.t, json.Unmarshal(bundle, &facts))
	findings, err := facts.Replay()
	must(c.t, err)
	if diff := cmp.Diff(slices.SortedFunc(recorded.All(), sweep.CompareFindings), findings); diff != "" || len(findings) == 0 {
		c.t.Errorf("%d findings were replayed:\n%s", len(findings), diff)
	}
	return findings
}
