package agent

import (
	"hash/maphash"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swab-gc/swab/internal/report"
)

func newLoggedFindings() *loggedFindings {
	return &loggedFindings{identity: (&policy{seed: maphash.MakeSeed()}).identity}
}

func TestEachLeakIsLoggedOnce(t *testing.T) {
	pass := func(findings ...report.Finding) report.Report {
		return report.Report{Findings: slices.Values(findings)}
	}
	partial := func(findings ...report.Finding) report.Report {
		return report.Report{Findings: slices.Values(findings), Unseen: []report.Unseen{{Source: "runtime"}}}
	}
	finding := func(name string, verdict report.Verdict, result report.Result) report.Finding {
		return report.Finding{Name: name, Verdict: verdict, Result: result}
	}
	a, b := finding("a", report.Garbage, ""), finding("b", report.Garbage, "")
	for name, test := range map[string]struct {
		passes []report.Report
		want   string
	}{
		"logs only what is new":                {[]report.Report{pass(a), pass(a, b), pass(a, b)}, "a b"},
		"logs what is stuck":                   {[]report.Report{pass(finding("a", report.Stuck, "")), pass(finding("a", report.Stuck, ""))}, "a"},
		"logs a leak that comes back":          {[]report.Report{pass(a), pass(), pass(a)}, "a a"},
		"not again after a skipped pass":       {[]report.Report{pass(a), partial(), pass(a)}, "a"},
		"not again after an incomplete pass":   {[]report.Report{pass(a), partial(b), pass(a, b)}, "a b"},
		"not again after it was unreadable":    {[]report.Report{pass(a), pass(finding("a", report.Unknown, ""), b), pass(a)}, "a b"},
		"not again when the node is paused":    {[]report.Report{pass(a), pass(finding("a", report.Garbage, report.Paused))}, "a"},
		"not what is kept, unknown or removed": {[]report.Report{pass(finding("a", report.Keep, ""), finding("b", report.Unknown, ""), finding("c", report.Garbage, report.Removed))}, ""},
	} {
		var names []string
		logged := newLoggedFindings()
		for _, r := range test.passes {
			logged.update(r, func(f report.Finding) { names = append(names, f.Name) })
		}
		if got := strings.Join(names, " "); got != test.want {
			t.Errorf("%s: logged %q, want %q", name, got, test.want)
		}
	}
}

// flood has count leaks, numbered from first.
func flood(first, count int, unseen ...report.Unseen) report.Report {
	return report.Report{Unseen: unseen, Findings: func(yield func(report.Finding) bool) {
		for i := range count {
			if !yield(report.Finding{Kind: "cni-cache", Name: strconv.Itoa(first + i), Verdict: report.Garbage}) {
				return
			}
		}
	}}
}

func TestTheLogsMemoryIsBounded(t *testing.T) {
	const leaks = 300_000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, logged, lines := heap(), newLoggedFindings(), 0
	count := func(report.Finding) { lines++ }
	unseen := report.Unseen{Source: "netns"}
	for _, r := range []report.Report{flood(0, leaks), flood(0, 0, unseen), flood(0, leaks)} {
		logged.update(r, count)
	}
	if lines != leaks {
		t.Errorf("%d lines for %d leaks", lines, leaks)
	}
	// No pass is complete from here on, and each finds other leaks.
	for pass := 1; pass <= 3; pass++ {
		logged.update(flood(pass*leaks, leaks, unseen), count)
	}
	if held := heap() - before; held > 5<<20 || lines != 4*leaks {
		t.Errorf("it holds %d bytes after %d lines", held, lines)
	}
	runtime.KeepAlive(logged)
}
