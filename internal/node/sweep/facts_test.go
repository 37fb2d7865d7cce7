package sweep

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

var bundles = flag.String("bundle", "testdata/*.json", "the bundles that TestReplay judges again")

func replay(t *testing.T, bundle []byte) []report.Finding {
	t.Helper()
	var facts Facts
	if err := json.Unmarshal(bundle, &facts); err != nil {
		t.Fatal(err)
	}
	findings, err := facts.Replay()
	if err != nil {
		t.Fatal(err)
	}
	return findings
}

// survivesABundle fails if a judge has read something that a bundle leaves out.
func survivesABundle(t *testing.T, name string, snapshot state.Snapshot, o *owners, e evidence) {
	t.Helper()
	var facts Facts
	facts.recordOwners(snapshot, o)
	facts.record(kind{}, foreign{}, e)
	bundle, err := json.Marshal(&facts)
	if err != nil {
		t.Fatal(err)
	}
	want := slices.DeleteFunc([]report.Finding{o.judge(e)}, func(f report.Finding) bool { return f.Verdict == "" })
	if diff := cmp.Diff(want, replay(t, bundle), cmpopts.EquateEmpty(), cmpopts.IgnoreFields(report.Finding{}, "Owner")); diff != "" {
		t.Errorf("%s: its bundle is judged otherwise:\n%s", name, diff)
	}
}

// To turn a bug report into a test, put its bundle in testdata and correct the findings in it.
func TestReplay(t *testing.T) {
	paths, err := filepath.Glob(*bundles)
	if err != nil || len(paths) == 0 {
		t.Fatalf("there is no bundle at %s: %v", *bundles, err)
	}
	for _, path := range paths {
		bundle, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		recorded, err := report.Parse(bundle)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		got := replay(t, bundle)
		if diff := cmp.Diff(slices.SortedFunc(recorded.All(), CompareFindings), got, cmpopts.IgnoreFields(report.Finding{}, "Message", "Error")); diff != "" {
			t.Errorf("%s (-recorded +now):\n%s", path, diff)
		}
		for _, f := range got {
			t.Logf("%s %s: %s: %s", f.Kind, report.Printable(f.Name), outcome(f), report.Printable(f.Detail()))
		}
	}
}
