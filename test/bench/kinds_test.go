//go:build linux && bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

// BenchmarkEveryKind sweeps what 2,000 and 20,000 dead pods have left in files and cgroups, beside rm and rmdir.
// That many sandboxes, shims or live namespaces would not fit on a node, so its pins have nothing mounted on them.
func BenchmarkEveryKind(b *testing.B) {
	const few, many, rounds = 2_000, 20_000, 3
	n := startNode(b)
	n.Start(n.Pod("live"))
	n.Must(n.StopKubelet(b.Context()))
	sweeps, floors := map[int][]run{}, map[int][]run{}
	for range rounds {
		for _, count := range []int{few, many} {
			plantDeadPods(n, "/opt/bare", "kubepods/besteffort/bare/pod", count)
			floors[count] = append(floors[count], measure(b, n, 0, append([]string{"sh", "-ec",
				`rm -r /opt/bare; for top; do cd "$top/kubepods/besteffort/bare"; rmdir */; done`, "sh"}, n.Hierarchies()...)...))
			plantDeadPods(n, "", fixture.PodCgroup(""), count)
			sweeps[count] = append(sweeps[count], measure(b, n, 0, n.Binary, "node", "sweep", "--min-age=0", "--max-removals=0", "--timeout=30m", "-o", "json"))
			r := lastReport(n)
			for _, kind := range []string{"cgroup", "ipam", "cni-cache", "netns", "pod-dir", "pod-log"} {
				if r.Total(kind).Removed != count {
					b.Fatalf("of %d, %+v", count, r.Total(kind))
				}
			}
		}
	}
	b.Logf("sweeps: %+v\nfloors: %+v", sweeps, floors)
	targetGrowth(b, "sweep", growth(sweeps[few], sweeps[many]), growth(floors[few], floors[many]))
	// The chart's memory limit for the agent.
	target(b, "MiB-peak", peakMiB(sweeps[many]), 256)
}

func plantDeadPods(n *fixture.Node, root, cgroupPrefix string, count int) {
	cgroups := make([]string, count)
	for i := range count {
		id, uid := fixture.NewID(), fixture.NewUID()
		cgroups[i] = cgroupPrefix + uid
		for path, content := range map[string]string{
			fmt.Sprintf("%s/net/10.9.%d.%d", fixture.IPAMDir, i/250, i%250): id + "\r\neth0",
			fixture.CacheDir + "/net-" + id + "-eth0":                       fixture.CacheEntry(id),
			"/run/netns/cni-" + uid:                                         "",
			fixture.PodsDir + "/" + uid + "/etc-hosts":                      "hosts",
			"/var/log/pods/default_gone_" + uid + "/main/0.log":             strings.Repeat("line\n", 10),
		} {
			path = n.Path(root + path)
			n.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o600)))
		}
	}
	n.PlantCgroups(cgroups...)
	n.Sh("sync -f /opt")
}
