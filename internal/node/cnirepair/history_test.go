package cnirepair

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestAdvance(t *testing.T) {
	old, oldGood, newGood, newBad := podIn("a", bad), podIn("b", good), podIn("new", good), podIn("new", bad)
	chosen := podIn("new", bad)
	chosen.pod.Annotations = map[string]string{multusDefaultNetwork: "other"}
	started := history{CNIPod: "cni", Sandboxes: []string{"a", "b"}}
	once, twice := map[types.UID]int{"web": 1}, map[types.UID]int{"web": 2}
	halted := history{CNIPod: "cni", Sandboxes: []string{"a", "b"}, Halted: "default/x", Halts: once}
	givenUp := history{CNIPod: "cni", Sandboxes: []string{"a"}, Halts: twice}
	for name, test := range map[string]struct {
		from history
		pods []runningPod
		want history
	}{
		"does not halt before the first repair":          {history{CNIPod: "cni"}, []runningPod{newBad}, history{CNIPod: "cni"}},
		"does not take an old pod for a canary":          {started, []runningPod{old, oldGood}, started},
		"does not take an unknown pod for a canary":      {started, []runningPod{old, podIn("new", wiring{})}, started},
		"does not halt for a pod that chose its network": {started, []runningPod{old, chosen}, started},
		"does not end before a replacement is seen":      {started, []runningPod{oldGood}, started},
		"speeds up after a good replacement":             {started, []runningPod{old, newGood}, history{CNIPod: "cni", Sandboxes: []string{"a", "b"}, Verified: true}},
		"ends when nothing is left to repair":            {started, []runningPod{oldGood, newGood}, history{CNIPod: "cni"}},
		"halts at a bad replacement, even beside a good one": {started, []runningPod{podIn("c", good), newBad},
			history{CNIPod: "cni", Sandboxes: []string{"c", "new"}, Halted: "default/new", Halts: once}},
		"does not count one halt twice":                     {halted, []runningPod{newBad}, history{CNIPod: "cni", Sandboxes: []string{"new"}, Halted: "default/new", Halts: once}},
		"does not resume because the cause has gone":        {halted, []runningPod{old, oldGood}, halted},
		"starts over with a canary after a good new pod":    {halted, []runningPod{old, newGood}, history{CNIPod: "cni", Halts: once}},
		"does not halt for a controller that it gave up on": {givenUp, []runningPod{newBad}, givenUp},
		"forgets everything when the CNI's pod is replaced": {history{CNIPod: "older", Halted: "x", Halts: twice}, []runningPod{old}, history{}},
	} {
		if got := test.from.advance(observed(test.pods...)); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestRestrict(t *testing.T) {
	for name, test := range map[string]struct {
		history history
		cached  wiring
		want    string
	}{
		"replaces a pod after one halt has ended":            {history{Halts: map[types.UID]int{"web": 1}}, bad, "garbage Miswired"},
		"replaces the pods of other controllers":             {history{Halts: map[types.UID]int{"other": 2}}, bad, "garbage Miswired"},
		"does not replace a pod during a halt":               {history{Halted: "x"}, bad, "stuck RepairHalted"},
		"does not replace a pod whose controller caused two": {history{Halts: map[types.UID]int{"web": 2}}, bad, "stuck RepairHalted"},
		"does not report a good pod during a halt":           {history{Halted: "x"}, good, ""},
	} {
		p := podIn("a", test.cached)
		f, _ := observed().judge(p)
		if got := outcome(test.history.restrict(f, p.pod)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWhenTheNextRepairIsDue(t *testing.T) {
	for name, test := range map[string]struct {
		verified       bool
		grace          *int64
		interval, want time.Duration
	}{
		"a minute after the canary":           {false, nil, time.Second, time.Minute},
		"plus its grace period":               {false, new(int64(30)), time.Second, 90 * time.Second},
		"of at most an hour":                  {false, new(int64(1 << 50)), time.Second, 61 * time.Minute},
		"never before the interval":           {false, nil, time.Hour, time.Hour},
		"at the interval once it is verified": {true, new(int64(30)), time.Second, time.Second},
	} {
		p := podIn("a", bad)
		p.pod.Spec.TerminationGracePeriodSeconds = test.grace
		if got := (history{Verified: test.verified}).before(observed(p), p, cniReady).nextRepair(test.interval).Sub(cniReady); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestGivesUpOnAWorkloadThatIsAlwaysMiswired(t *testing.T) {
	var h history
	repairs := 0
	for i := range 5 {
		odd, replacement := podIn(fmt.Sprint("odd", i), bad), podIn(fmt.Sprint("odd", i+1), bad)
		if h.Halted == "" && !h.givesUpOn(odd.pod) {
			repairs++
			h = h.before(observed(odd), odd, cniReady).advance(observed(replacement))
		}
		healthy := podIn(fmt.Sprint("cron", i), good)
		healthy.pod.OwnerReferences = nil
		h = h.advance(observed(replacement, healthy))
	}
	if repairs != 2 || h.Halted != "" {
		t.Errorf("%d repairs, and then %+v; want 2, and no halt for the others", repairs, h)
	}
}

// An upgraded agent reads the file of the one before it.
func TestTheFormatOfTheHistoryFile(t *testing.T) {
	const content = `{"cniPod":"cni","sandboxes":["a"],"proven":true,"halted":"default/a","strikes":{"web":1},` +
		`"lastRepair":"1970-01-01T00:16:40Z","canaryDue":"0001-01-01T00:00:00Z"}`
	want := history{CNIPod: "cni", Sandboxes: []string{"a"}, Verified: true, Halted: "default/a", Halts: map[types.UID]int{"web": 1}, LastRepair: cniReady.UTC()}
	path := filepath.Join(t.TempDir(), "history")
	if err := want.store(path); err != nil {
		t.Fatal(err)
	}
	if written, err := os.ReadFile(path); string(written) != content {
		t.Errorf("wrote %s: %v", written, err)
	}
	if got, err := loadHistory(path); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v: %v", got, err)
	}
}
