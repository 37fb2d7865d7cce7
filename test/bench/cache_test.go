//go:build linux && bench

package bench

import (
	"os"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

// BenchmarkCacheFlood compares the sweep of 300,000 stranded cache entries with that of 30,000, and with rm.
func BenchmarkCacheFlood(b *testing.B) {
	const small, large, rounds = 30_000, 300_000, 7
	n := startNode(b)
	n.Start(n.Pod("live"))
	plant := func(dir string, count int) {
		n.Sh(`mkdir -p "$1"`, dir)
		for range count {
			id := fixture.NewID()
			n.Must(os.WriteFile(n.Path(dir+"/k8s-pod-network-"+id+"-eth0"), []byte(fixture.CacheEntry(id)), 0o600))
		}
		n.Sh(`sync -f "$1"`, dir)
	}
	swab := func(code int, verb, format string) run {
		return measure(b, n, code, n.Binary, "node", verb, "--min-age=0", "--timeout=30m", "-o", format)
	}
	scans, sweeps, rm := map[int][]run{}, map[int][]run{}, map[int][]run{}
	for range rounds {
		for _, count := range []int{small, large} {
			plant(fixture.CacheDir, count)
			scans[count] = append(scans[count], swab(3, "scan", "table"))
			if strings.Count(n.Read(outputFile), "\n") > 30 {
				b.Fatalf("the table is not capped: %.2000s", n.Read(outputFile))
			}
			sweeps[count] = append(sweeps[count], swab(0, "sweep", "json"))
			if r := lastReport(n); len(r.Findings) != count || r.Total("cni-cache").Removed != count {
				b.Fatalf("%d findings and %d removals, of %d", len(r.Findings), r.Total("cni-cache").Removed, count)
			}
			plant("/opt/flood", count)
			rm[count] = append(rm[count], measure(b, n, 0, "rm", "-r", "/opt/flood"))
		}
	}
	b.Logf("sweep: %+v; rm: %+v; scan: %+v", sweeps, rm, scans)
	targetGrowth(b, "sweep", growth(sweeps[small], sweeps[large]), growth(rm[small], rm[large]))
	target(b, "x-rm", medianSeconds(sweeps[large])/medianSeconds(rm[large]), 1.3)
	target(b, "MiB-peak", max(peakMiB(scans[large]), peakMiB(sweeps[large])), 128)
}
