//go:build linux

package sweep

import (
	"context"
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/cri/critest"
	"github.com/swab-gc/swab/internal/report"
)

// These are defaults: -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "20261225", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// judge observes and judges a world with the product's own code, through a stand-in runtime and plain directories.
func (w *world) judge(ctx context.Context) map[[2]string]report.Finding {
	socket := filepath.Join(w.dir, "s")
	server, err := critest.Serve(ctx, socket, w.runtime)
	w.must(err)
	defer server.Close()
	runtime, err := cri.Connect(ctx, socket, time.Minute)
	w.must(err)
	defer runtime.Close()
	dirs := Dirs{CNI: node.CNIDirs{Config: []string{w.dir}, IPAM: []string{w.dir + "/networks"}, Cache: []string{w.dir + "/results"}}}
	p := newPass(ctx, &node.Node{Runtime: runtime}, Options{ItemLimit: time.Minute, MinAge: worldMinAge, Dirs: dirs})

	tree, err := walkCgroups(w.hierarchies(), "")
	w.must(err)
	candidates := map[string][]candidate{"cgroup": cgroupCandidates(tree)}
	for _, k := range []kind{sandboxKind, ipamKind, cniCacheKind} {
		candidates[k.name], err = k.list(ctx, p)
		w.must(err)
	}
	inventory, err := runtime.Inventory(ctx, nil)
	w.must(err)
	v := p.newView(ctx, node.Snapshot{Node: &w.node, Pods: w.pods, Runtime: inventory}, time.Now())
	v.cgroups = func() (*cgroupTree, error) { return tree, nil }
	v.addresses = func() (map[netip.Addr]string, error) { return w.addresses, nil }

	findings := map[[2]string]report.Finding{}
	for kind := range candidates {
		for _, c := range candidates[kind] {
			findings[[2]string{kind, c.name()}], _ = p.examine(ctx, c, v)
		}
	}
	for thing, e := range w.observed {
		findings[thing] = e.judge(v.witnesses)
	}
	return findings
}

// The converse is checked too, so that judges which keep everything would not pass.
func TestOnlyWhatNoWitnessCallsAliveIsGarbage(t *testing.T) {
	seen := map[report.Reason]int{}
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp("", "world")
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(dir)
		w := drawWorld(t, dir)
		findings := w.judge(t.Context())
		if len(findings) != len(w.protected) {
			t.Fatalf("%d things were judged, of %d", len(findings), len(w.protected))
		}
		for thing, f := range findings {
			if why := w.protected[thing]; (f.Verdict == report.Garbage) != (why == "") || f.Verdict == report.Unknown {
				t.Fatalf("%v was judged %+v; what protects it: %q", thing, f, why)
			}
			seen[f.Reason]++
		}
	})
	wanted := []report.Reason{
		reasonPodGone, reasonSuperseded, reasonContainerGone, reasonStaticPod, reasonOptedOut, reasonTooYoung,
		reasonWorkloadRunning, reasonProcessesLeft, reasonStillReported, reasonHeldByOrphan,
		reasonSandboxGone, reasonSandboxStopped, reasonInUse, reasonNotKubernetes, reasonMounted, reasonDataLeft,
	}
	if missing := slices.DeleteFunc(wanted, func(r report.Reason) bool { return seen[r] > 0 }); len(missing) > 0 {
		t.Errorf("no generated world led to %v", missing)
	}
}
