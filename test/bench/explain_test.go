//go:build linux

package bench

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"

	"github.com/swab-gc/swab/internal/owners"
	"github.com/swab-gc/swab/test/lab"
)

// BenchmarkExplain scans 10,000 and then 100,000 objects beside a bare list, and prints a deep chain and a wide fan among them.
func BenchmarkExplain(b *testing.B) {
	const small, large, rounds = 10_000, 100_000, 3
	s := newCollectStage(b, lab.Options{})
	create := func(name string, owner *corev1.ConfigMap) *corev1.ConfigMap {
		created, err := s.create(b.Context(), name, owner)
		s.must(err)
		return created
	}
	fan := func(name string, width int) {
		owner := create(name, nil)
		s.inParallel(width-1, func(ctx context.Context, i int) error {
			_, err := s.create(ctx, fmt.Sprint(name, "-", i), owner)
			return err
		})
	}
	scan := func(objects int) (swab, bare, peak float64) {
		var scans, lists []run
		for range rounds {
			r, _ := s.timeSwab("scan")
			scans, lists, peak = append(scans, r), append(lists, s.bareList(objects)), max(peak, r.PeakMiB)
		}
		return medianSeconds(scans), medianSeconds(lists), peak
	}
	fan("fan", small)
	few, _, _ := scan(small)
	// A link needs the UID of the one before, so the chain is made beside the rest.
	s.inParallel(2, func(ctx context.Context, i int) (err error) {
		if i == 0 {
			fan("rest", large-2*small)
			return nil
		}
		var link *corev1.ConfigMap
		for depth := 0; depth < small && err == nil; depth++ {
			link, err = s.create(ctx, fmt.Sprint("link-", depth), link)
		}
		return err
	})
	many, bare, peak := scan(large)
	b.ReportMetric(few, "s-10k")
	b.ReportMetric(many, "s-100k")
	b.ReportMetric(bare, "s-list")
	target(b, "x-list", many/bare, 1.5)
	target(b, "x-10k", many/few, linear)
	target(b, "MiB", peak, 200)

	longest := 0
	for _, line := range []string{"tree cm/fan --cascade=foreground", "tree cm/link-0 --cascade=foreground", "tree cm/link-9999", "why cm/link-9999"} {
		r, out := s.timeSwab(append(strings.Fields(line), "-n", "stage")...)
		b.Logf("swab %s took %v:\n%s", line, r.Took, out)
		longest = max(longest, strings.Count(out, "\n"))
	}
	target(b, "lines", float64(longest), 24)
}

func (s *collectStage) timeSwab(args ...string) (run, string) {
	command, started := s.Command(s.b.Context(), s.binary, args...), time.Now()
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		s.b.Fatalf("swab %v: %v: %.2000s", args, err, out)
	}
	return run{Took: time.Since(started), PeakMiB: float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024}, string(out)
}

// bareList reads the metadata of every type and keeps nothing. It runs in this process, and its discovery is not timed.
func (s *collectStage) bareList(atLeast int) run {
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(s.Config).ServerPreferredResources()
	s.must(err)
	found, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	s.must(err)
	var resources []schema.GroupVersionResource
	for resource := range found {
		resources = append(resources, resource)
	}
	client, counts, started := metadata.NewForConfigOrDie(s.Config), make([]int, len(resources)), time.Now()
	s.inParallel(len(resources), func(ctx context.Context, i int) error {
		for options := (metav1.ListOptions{Limit: owners.PageSize}); ; {
			page, err := client.Resource(resources[i]).List(ctx, options)
			if err != nil {
				return err
			}
			if counts[i], options.Continue = counts[i]+len(page.Items), page.Continue; page.Continue == "" {
				return nil
			}
		}
	})
	took, total := time.Since(started), 0
	for _, count := range counts {
		total += count
	}
	if total < atLeast {
		s.b.Fatalf("listed %d objects of %d", total, atLeast)
	}
	return run{Took: took}
}
