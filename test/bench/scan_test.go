//go:build linux && bench

package bench

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

// fill starts ordinary pods, each with a token.
func fill(n *fixture.Node, pods int) {
	var specs []*corev1.Pod
	for i := range pods {
		specs = append(specs, n.Pod(fmt.Sprint("pod", i), func(pod *corev1.Pod) { pod.Spec.AutomountServiceAccountToken = nil }))
	}
	n.Start(specs...)
}

// BenchmarkScanFullNode times a scan of 110 healthy pods beside the least that any tool must do: list the sandboxes, walk the cgroups, print the NAT rules.
func BenchmarkScanFullNode(b *testing.B) {
	const pods, rounds = 110, 21
	n := startNode(b)
	fill(n, pods)

	var swab, crictl, find, iptables []run
	for range rounds {
		crictl = append(crictl, measure(b, n, 0, "crictl", "pods"))
		find = append(find, measure(b, n, 0, "find", "/sys/fs/cgroup", "-type", "d"))
		iptables = append(iptables, measure(b, n, 0, "iptables-save"))
		swab = append(swab, measure(b, n, 0, n.Binary, "node", "scan", "-o", "json"))
	}
	for kind, perPod := range map[string]int{"sandbox": 1, "cgroup": 3, "ipam": 1, "cni-cache": 2, "netns": 1, "pod-dir": 1, "pod-log": 2} {
		if r := lastReport(n); r.Total(kind).Healthy != perPod*pods || len(r.Findings) > 0 {
			b.Fatalf("the scan did not see the %s of %d healthy pods: %s", kind, pods, r.Stdout)
		}
	}
	requests, err := n.Lab.Requests("swab")
	n.Must(err)

	b.ReportMetric(medianSeconds(swab), "s-swab")
	b.ReportMetric(medianSeconds(crictl), "s-crictl")
	b.ReportMetric(medianSeconds(find), "s-find")
	b.ReportMetric(medianSeconds(iptables), "s-iptables-save")
	target(b, "x-floor", medianSeconds(swab)/(medianSeconds(crictl)+medianSeconds(find)+medianSeconds(iptables)), 1.3)
	target(b, "requests/scan", float64(len(requests))/rounds, 5)
}

// BenchmarkLeakedCgroups compares 10,000 dead containers with 1,000, and with cat and rmdir. Each has a cgroup in every hierarchy.
func BenchmarkLeakedCgroups(b *testing.B) {
	const rounds = 3
	n := startNode(b)
	live := n.Start(n.Pod("live"))["live"]
	// A running kubelet would spend the machine on watching them, which is the leak's symptom and not swab's cost.
	n.Must(n.StopKubelet(b.Context()))
	scans, sweeps := map[int][]run{}, map[int][]run{}
	plant := func(parent string, count int) {
		paths := make([]string, count)
		for i := range paths {
			paths[i] = parent + "/" + fixture.NewID()
		}
		n.PlantCgroups(paths...)
	}
	const bareParent = "kubepods/besteffort/bare"
	bare := func(command string) run {
		return measure(b, n, 0, append([]string{"sh", "-ec", `for top; do cd "$top/` + bareParent + `"; ` + command + "; done", "sh"}, n.Hierarchies()...)...)
	}
	cats, rmdirs := map[int][]run{}, map[int][]run{}
	for range rounds {
		for _, count := range []int{1_000, 10_000} {
			plant(bareParent, count)
			cats[count], rmdirs[count] = append(cats[count], bare("cat */cgroup.procs")), append(rmdirs[count], bare("rmdir */"))
			plant(fixture.PodCgroup(fixture.UID(live)), count)
			scans[count] = append(scans[count], measure(b, n, 3, n.Binary, "node", "scan", "-o", "json"))
			sweeps[count] = append(sweeps[count], measure(b, n, 0, n.Binary, "node", "sweep", "-o", "json"))
			if removed := lastReport(n).Total("cgroup").Removed; removed != count {
				b.Fatalf("%d of %d were removed", removed, count)
			}
		}
	}
	b.Logf("scans: %+v\nsweeps: %+v\ncat: %+v\nrmdir: %+v", scans, sweeps, cats, rmdirs)
	targetGrowth(b, "scan", growth(scans[1_000], scans[10_000]), growth(cats[1_000], cats[10_000]))
	targetGrowth(b, "sweep", growth(sweeps[1_000], sweeps[10_000]), growth(rmdirs[1_000], rmdirs[10_000]))
	target(b, "x-rmdir", medianSeconds(sweeps[10_000])/medianSeconds(rmdirs[10_000]), 1.2)
}
