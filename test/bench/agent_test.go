//go:build linux && bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// usage is the sum over the processes of the agent's container. Pages that they share count once.
type usage struct {
	anonymousMiB, residentMiB float64
	cpu                       time.Duration
}

func readUsage(n *fixture.Node, pids []string) (u usage) {
	field := func(text, name string) (kib float64) {
		_, rest, _ := strings.Cut(text, "\n"+name+":")
		_, err := fmt.Sscan(rest, &kib)
		n.Must(err)
		return kib / 1024
	}
	var fileMiB float64
	for _, pid := range pids {
		status := n.Read("/proc/" + pid + "/status")
		u.anonymousMiB += field(status, "RssAnon")
		fileMiB = max(fileMiB, field(status, "RssFile"))
		// User and system time of all threads, also those that have ended, in hundredths of a second.
		var user, system int64
		_, err := fmt.Sscan(strings.Join(strings.Fields(n.Read("/proc/" + pid + "/stat"))[13:15], " "), &user, &system)
		n.Must(err)
		u.cpu += time.Duration(user+system) * 10 * time.Millisecond
	}
	u.residentMiB = u.anonymousMiB + fileMiB
	return u
}

func startFullNodeWithCalico(b *testing.B) *fixture.Node {
	b.Helper()
	n := startNode(b)
	n.Must(n.Lab.Command(b.Context(), "kubectl", "apply", "-f", "../../deploy/crds").Run())
	n.InstallCalico("etcdv3")
	n.SetCNIReady(true)
	fill(n, 108) // with calico-node and the agent, 110
	return n
}

// BenchmarkAgent measures the agent's pod at its default settings for one whole interval, and then 1,000 quick passes.
func BenchmarkAgent(b *testing.B) {
	n := startFullNodeWithCalico(b)
	measureDefaultAgent(b, n)
	measureManyPasses(b, n)
}

func measureDefaultAgent(b *testing.B, n *fixture.Node) {
	b.Helper()
	fixture.Grant(b, n.Lab, fixture.DefaultAccount, fixture.AgentRules...)
	n.Start(n.Pod("agent", n.RunsSwab(fixture.Static(b), "agent"), func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }))
	var pids []string
	var peak usage
	// From the end of the first pass to the end of the second, sampling all along.
	untilPass := func(count int) (usage, time.Time, []lab.Request) {
		for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if len(pids) < 2 {
				pids = strings.Fields(n.Sh(`grep -ls '^/swab' /proc/[0-9]*/cmdline | cut -d/ -f3`))
				continue
			}
			u := readUsage(n, pids)
			peak.anonymousMiB, peak.residentMiB = max(peak.anonymousMiB, u.anonymousMiB), max(peak.residentMiB, u.residentMiB)
			if strings.Count(podLog(n, "agent"), "pass ended") >= count {
				time.Sleep(2 * time.Second) // for the report and the round of CNI repair that follow
				requests, err := n.Lab.Requests("swab")
				n.Must(err)
				return readUsage(n, pids), time.Now(), requests
			}
		}
		b.Fatalf("pass %d did not end: %s", count, podLog(n, "agent"))
		return usage{}, time.Time{}, nil
	}
	first, began, earlier := untilPass(1)
	second, ended, requests := untilPass(2)
	if log := podLog(n, "agent"); strings.Contains(log, "level=ERROR") || strings.Contains(log, "level=WARN") {
		b.Fatalf("the agent was not working: %s", log)
	}
	if i := slices.IndexFunc(requests, func(r lab.Request) bool {
		return (r.Verb == "watch" || r.Verb == "list") && !strings.Contains(r.URI, "fieldSelector=spec.nodeName%3Dnode1")
	}); i >= 0 {
		b.Errorf("a request for more than the node's own: %+v", requests[i])
	}
	b.Logf("requests up to the first pass: %+v", earlier)
	b.Logf("requests of one interval: %+v", requests[len(earlier):])
	b.ReportMetric(float64(len(requests)-len(earlier)), "requests/interval")
	b.ReportMetric(second.anonymousMiB, "MiB-anonymous-idle")
	target(b, "MiB-anonymous-peak", peak.anonymousMiB, 16)
	target(b, "MiB-resident-peak", peak.residentMiB, 70)
	target(b, "millicores", 1000*(second.cpu-first.cpu).Seconds()/ended.Sub(began).Seconds(), 1)
	n.ForceDelete(n.Pod("agent"))
}

func podLog(n *fixture.Node, name string) string {
	paths, err := filepath.Glob(n.Path("/var/log/pods/default_" + name + "_*/main/0.log"))
	n.Must(err)
	content, err := os.ReadFile(paths[0])
	n.Must(err)
	return string(content)
}

func measureManyPasses(b *testing.B, n *fixture.Node) {
	b.Helper()
	agent := n.StartAgent("--interval=1ms", "--startup-delay=0")
	defer agent.Stop()
	// A sample can fall in the middle of a pass, so each figure is the least of those over a hundred passes.
	least := func(from, to float64) map[string]float64 {
		lows := map[string]float64{}
		for passes := 0.0; passes < to; time.Sleep(100 * time.Millisecond) {
			page := agent.Get("/metrics")
			if passes = fixture.MetricIn(page, `swab_node_passes_total{result="complete"}`); passes < from {
				time.Sleep(time.Second)
				continue
			}
			for unit, series := range map[string]string{"goroutines": "go_goroutines", "heap": "go_memstats_next_gc_bytes", "resident": "process_resident_memory_bytes", "files": "process_open_fds"} {
				if low, seen := lows[unit]; !seen || fixture.MetricIn(page, series) < low {
					lows[unit] = fixture.MetricIn(page, series)
				}
			}
		}
		return lows
	}
	early, late := least(50, 150), least(950, 1050)
	b.Logf("passes 50 to 150: %v; passes 950 to 1050: %v", early, late)
	for unit := range early {
		target(b, "x-"+unit+"-1000-passes", late[unit]/early[unit], 1.2)
	}
}
