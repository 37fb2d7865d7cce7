//go:build linux

package sweep

import (
	"iter"
	"unique"

	"github.com/swab-gc/swab/internal/report"
)

// ledger holds one kind's candidates and what was made of each. Different indexes may be set at once.
type ledger struct {
	kind       kind
	quota      *quota
	candidates []candidate
	listErr    error
	entries    []entry
}

// entry is a finding without its name. Floods of leaks differ in little else, so the rest is stored once.
type entry struct {
	shared unique.Handle[report.Finding]
	bytes  int64
}

func (l *ledger) set(i int, f report.Finding) {
	bytes := f.Bytes
	f.Bytes = 0
	l.entries[i] = entry{shared: unique.Make(f), bytes: bytes}
}

func (l *ledger) get(i int) report.Finding {
	e := l.entries[i]
	if e == (entry{}) {
		return uncounted
	}
	f := e.shared.Value()
	f.Bytes = e.bytes
	return f
}

// finding is get with the kind and the name.
func (l *ledger) finding(i int) report.Finding {
	f := l.get(i)
	f.Kind, f.Name = l.kind.name, l.candidates[i].name()
	return f
}

func (l *ledger) where(matches func(report.Finding) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range l.entries {
			if matches(l.get(i)) && !yield(i) {
				return
			}
		}
	}
}

func buildReport(nodeName string, ledgers []*ledger, unseen []report.Unseen) report.Report {
	r := report.Report{Node: nodeName, Unseen: unseen}
	for _, l := range ledgers {
		examined := report.Examined{Kind: l.kind.name, Frees: l.kind.frees}
		for range l.where(func(f report.Finding) bool { return f == healthy }) {
			examined.Healthy++
		}
		r.Examined = append(r.Examined, examined)
	}
	r.Findings = func(yield func(report.Finding) bool) {
		for _, l := range ledgers {
			for i := range l.where(func(f report.Finding) bool { return f.Verdict != "" }) {
				if !yield(l.finding(i)) {
					return
				}
			}
		}
	}
	return r
}
