//go:build unix

package sweep

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

var (
	lifecycles = flag.Int("lifecycles", 2000, "how many pods the simulation runs, with at least a twentieth as many faults")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the simulation's first node")
)

// lifecyclesPerNode keeps a failure quick to repeat: each node has a seed of its own.
const lifecyclesPerNode = 250

func TestSimulation(t *testing.T) {
	var total simCounts
	var mutex sync.Mutex
	nodes, workers := max(2, *lifecycles/lifecyclesPerNode), runtime.GOMAXPROCS(0)
	t.Run("nodes", func(all *testing.T) {
		for worker := range workers {
			all.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				root := simRoot(t)
				for i := worker; i < nodes && !all.Failed(); i += workers {
					c := simulate(t, root, *firstSeed+uint64(i))
					mutex.Lock()
					total = simCounts{total.Lifecycles + c.Lifecycles, total.Faults + c.Faults, total.Passes + c.Passes, total.Reads + c.Reads, total.Removals + c.Removals}
					mutex.Unlock()
				}
			})
		}
	})
	if t.Logf("%+v", total); !t.Failed() && (total.Faults < total.Lifecycles/20 || total.Removals < total.Lifecycles/20) {
		t.Error("that covers too little")
	}
}

func TestTheSimulationIsDeterministic(t *testing.T) {
	root := simRoot(t)
	if first, second := simulate(t, root, 1), simulate(t, root, 1); first != second {
		t.Errorf("one seed gives %+v and %+v", first, second)
	}
}

// simRoot has the directories that a pass makes sure of before it lists them. They stay empty.
func simRoot(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	for _, dir := range []string{"pods", "logs", "netns", "empty"} {
		if err != nil || os.Mkdir(filepath.Join(root, dir), 0o755) != nil {
			t.Fatal("cannot make", dir, err)
		}
	}
	return root
}

// simulate runs one node. Odd seeds have a minimum age, and even ones have none.
func simulate(t *testing.T, root string, seed uint64) (counts simCounts) {
	synctest.Test(t, func(t *testing.T) {
		n := &simNode{Rand: rand.New(rand.NewPCG(seed, 0)), root: root, minAge: simMinAge * time.Duration(seed%2), now: time.Now(), dirs: map[string]map[string]*simFile{
			"/cgroup": {"kubepods": {}}, "/networks": {"lab": {}},
		}}
		s := &simulation{simNode: n, pass: &simPass{}}
		for range simPods {
			n.addPod()
		}
		s.injectFaults()
		for n.Lifecycles < lifecyclesPerNode && len(n.violations) == 0 {
			s.runPass(t.Context(), !n.oneIn(4))
			n.advance(n.upTo(15 * time.Second))
		}
		s.end(t.Context())
		if counts = n.simCounts; len(n.violations) > 0 {
			t.Errorf("violation with -seed=%d: %s", seed, n.violations[0])
		}
	})
	return counts
}

type simulation struct {
	*simNode
	pass *simPass
	// stall is for the next pass.
	stall time.Duration
}

func (s *simulation) runPass(ctx context.Context, sweeps bool) {
	s.Passes++
	s.pass, s.stall = &simPass{simNode: s.simNode, stall: s.stall}, 0
	empty := []string{s.root + "/empty"}
	options := Options{
		Kinds: DefaultRemovals(), MinAge: s.minAge, CallLimit: time.Hour, ItemLimit: time.Hour,
		Dirs: Dirs{NetworkPins: []string{s.root + "/netns"}, PodLogs: []string{s.root + "/logs"}, ContainerLogs: empty, StaticPods: empty},
	}
	if sweeps {
		options.Policy = RemoveAll{}
	}
	r := run(ctx, Node{Reader: s.pass, Runtime: s.pass, RuntimeName: "containerd", Kubelet: state.Kubelet{Root: s.root}}, options, s.pass.kernel())
	for f := range r.All() {
		// A second check would save it, but a person may act on a scan.
		if f.Verdict == report.Garbage && s.isLive(f) {
			s.violate("%s %s is called garbage, and a live pod has it: %s", f.Kind, f.Name, f.Message)
		}
	}
}

// isLive goes by ids, which are never used again. Whatever is live now was so from the moment that it could be listed.
func (s *simulation) isLive(f report.Finding) bool {
	names := f.Name + " " + f.Owner
	return slices.ContainsFunc(s.pods, func(p *simPod) bool {
		sandbox := p.newest()
		return p.inAPI && strings.Contains(names, p.uid) ||
			sandbox.pod != nil && sandbox.inUse() && (strings.Contains(names, sandbox.id) || strings.HasSuffix(sandbox.pin, "/"+f.Name))
	})
}

func (s *simulation) injectFaults() {
	if s.ending {
		return
	}
	faults := []func(){
		s.restartRuntime, s.forceDelete, s.forceDelete, s.enterPin, s.markNode,
		func() { s.apiBack = s.now.Add(s.upTo(10 * time.Second)) },
		func() { s.kubeletBack = s.now.Add(s.upTo(2 * simMinAge)) },
		func() { s.pass.killed = true },
		func() { s.pass.failNext = true },
		func() { s.stall = 4 * simMinAge },
		// Another tool frees the addresses that have leaked, and new pods take them.
		func() { s.release(func(owner *simSandbox) bool { return !owner.address.IsValid() }) },
		func() {
			s.reboot()
			s.pass.killed = true
		},
	}
	s.Faults++
	faults[s.IntN(len(faults))]()
	s.after(s.upTo(30*time.Second), s.injectFaults)
}

func (s *simulation) forceDelete() {
	s.pods[s.IntN(len(s.pods))].inAPI = false
}

// enterPin is a person who looks around in a namespace that has leaked.
func (s *simulation) enterPin() {
	for _, name := range slices.Sorted(maps.Keys(s.dirs[s.root+"/netns"])) {
		if f := s.dirs[s.root+"/netns"][name]; f.sandbox.namespace == 0 {
			f.intruder = s.now
			s.after(s.upTo(4*simMinAge), func() { f.intruder = time.Time{} })
			return
		}
	}
}

func (s *simulation) markNode() {
	if s.keptSince.IsZero() {
		s.keptSince = s.now
		s.after(s.upTo(2*simMinAge), func() { s.keptSince = time.Time{} })
	}
}

// end lets the pods finish, and then nothing may be left.
func (s *simulation) end(ctx context.Context) {
	s.ending, s.stall = true, 0
	s.advance(time.Hour)
	s.runPass(ctx, true)
	for dir, entries := range s.dirs {
		if len(entries) > 0 && dir != "/cgroup" && dir != "/networks" {
			s.violate("%s still has %v", dir, slices.Collect(maps.Keys(entries)))
		}
	}
	if len(s.sandboxes) > 0 {
		s.violate("sandbox %s is left", s.sandboxes[0].id)
	}
}
