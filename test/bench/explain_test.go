//go:build linux && bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/test/lab"
)

// BenchmarkExplain scans 10,000 and then 100,000 objects beside a bare list, and prints a deep chain and a wide fan among them.
func BenchmarkExplain(b *testing.B) {
	const small, large, rounds = 10_000, 100_000, 7
	s := startCluster(b, lab.Options{})
	create := func(name string, owner *corev1.ConfigMap) *corev1.ConfigMap {
		created, err := s.create(b.Context(), name, owner)
		s.must(err)
		return created
	}
	createDependents := func(name string, width int) {
		owner := create(name, nil)
		s.inParallel(width-1, func(ctx context.Context, i int) error {
			_, err := s.create(ctx, fmt.Sprint(name, "-", i), owner)
			return err
		})
	}
	scan := func(objects int) (swab, bare run, peak float64) {
		var scans, lists []run
		for range rounds {
			r, _ := s.timeSwab("scan")
			scans, lists = append(scans, r), append(lists, s.bareList(objects))
		}
		return median(scans), median(lists), peakMiB(scans)
	}
	createDependents("fan", small)
	few, fewBare, _ := scan(small)
	// A link needs the UID of the one before, so the chain is made beside the rest.
	s.inParallel(2, func(ctx context.Context, i int) (err error) {
		if i == 0 {
			createDependents("rest", large-2*small)
			return nil
		}
		var link *corev1.ConfigMap
		for depth := 0; depth < small && err == nil; depth++ {
			link, err = s.create(ctx, fmt.Sprint("link-", depth), link)
		}
		return err
	})
	many, bare, peak := scan(large)
	b.Logf("10,000: scan %+v, list %v; 100,000: scan %+v, list %v", few, fewBare.Took, many, bare.Took)
	target(b, "x-list", many.Took.Seconds()/bare.Took.Seconds(), 1.5)
	targetGrowth(b, "scan", many.Took.Seconds()/few.Took.Seconds(), bare.Took.Seconds()/fewBare.Took.Seconds())
	target(b, "MiB", peak, 200)

	longest := 0
	for _, line := range []string{"tree cm/fan --cascade=foreground", "tree cm/link-0 --cascade=foreground", "tree cm/link-9999", "why cm/link-9999"} {
		r, out := s.timeSwab(append(strings.Fields(line), "-n", benchNamespace)...)
		b.Logf("swab %s took %v:\n%s", line, r.Took, out)
		longest = max(longest, strings.Count(out, "\n"))
	}
	target(b, "lines", float64(longest), 24)
}

func (s *cluster) timeSwab(args ...string) (r run, out string) {
	self, err := os.Executable()
	s.must(err)
	dir := s.b.TempDir()
	s.must(os.Symlink(self, filepath.Join(dir, stopwatch)))
	command := s.Command(s.b.Context(), filepath.Join(dir, stopwatch), append([]string{s.binary}, args...)...)
	command.Stderr, command.Env = os.Stderr, append(command.Env, outputVariable+"="+filepath.Join(dir, "output"))
	timing, err := command.Output()
	s.must(err)
	s.must(json.Unmarshal(timing, &r))
	printed, err := os.ReadFile(filepath.Join(dir, "output"))
	if s.must(err); r.Code != 0 {
		s.b.Fatalf("swab %v: exit %d: %.2000s", args, r.Code, printed)
	}
	return r, string(printed)
}

// bareList reads the metadata of every type and keeps nothing. It runs in this process, and its discovery is not timed.
func (s *cluster) bareList(atLeast int) run {
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(s.Config).ServerPreferredResources()
	s.must(err)
	found, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	s.must(err)
	var resources []schema.GroupVersionResource
	for resource := range found {
		resources = append(resources, resource)
	}
	quiet := *s.Config
	quiet.WarningHandler = rest.NoWarnings{}
	client, counts, started := metadata.NewForConfigOrDie(&quiet), make([]int, len(resources)), time.Now()
	s.inParallel(len(resources), func(ctx context.Context, i int) error {
		for options := (metav1.ListOptions{Limit: kube.PageSize}); ; {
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
