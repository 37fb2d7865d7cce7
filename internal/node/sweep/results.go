package sweep

import (
	"iter"
	"unique"

	"github.com/swab-gc/swab/internal/report"
)

// results holds one kind's candidates and what was made of each. Different indexes may be set at once.
type results struct {
	kind       kind
	limit      *removalCap
	candidates []candidate
	listErr    error
	findings   []packedFinding
}

// packedFinding is a report.Finding without its name. Floods of leaks differ in little else, so the rest is stored once.
// Whole findings would add 34 MiB to the CacheFlood benchmark of 300,000 files, which peaks at 116 MiB of the 128 allowed.
type packedFinding struct {
	shared unique.Handle[report.Finding]
	bytes  int64
}

func (r *results) set(i int, f report.Finding) {
	bytes := f.Bytes
	f.Bytes = 0
	r.findings[i] = packedFinding{shared: unique.Make(f), bytes: bytes}
}

func (r *results) get(i int) report.Finding {
	e := r.findings[i]
	if e == (packedFinding{}) {
		return uncounted
	}
	f := e.shared.Value()
	f.Bytes = e.bytes
	return f
}

// finding is get with the kind and the name.
func (r *results) finding(i int) report.Finding {
	f := r.get(i)
	f.Kind, f.Name = r.kind.name, r.candidates[i].name()
	return f
}

func (r *results) where(matches func(report.Finding) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range r.findings {
			if matches(r.get(i)) && !yield(i) {
				return
			}
		}
	}
}

func buildReport(nodeName string, all []*results, unseen []report.Unseen) report.Report {
	whole := report.Report{Node: nodeName, Unseen: unseen}
	for _, r := range all {
		examined := report.Examined{Kind: r.kind.name, Frees: r.kind.frees}
		for range r.where(func(f report.Finding) bool { return f == healthy }) {
			examined.Healthy++
		}
		whole.Examined = append(whole.Examined, examined)
	}
	whole.Findings = func(yield func(report.Finding) bool) {
		for _, r := range all {
			for i := range r.where(func(f report.Finding) bool { return f.Verdict != "" }) {
				if !yield(r.finding(i)) {
					return
				}
			}
		}
	}
	return whole
}
