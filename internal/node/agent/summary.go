//go:build linux

package agent

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/report"
)

// summary is a report cut down to a size that can be kept and published.
type summary struct {
	totals   []v1alpha1.Total
	findings []v1alpha1.Finding
	count    int
	unseen   []v1alpha1.Unseen
	// The counts by kind for Events, and the first error.
	removed, failed, stuck map[string]int
	firstError             string
}

func summarize(r report.Report) summary {
	s := summary{removed: map[string]int{}, failed: map[string]int{}, stuck: map[string]int{}}
	for _, t := range r.Totals() {
		s.totals = append(s.totals, v1alpha1.Total(t))
	}
	for _, u := range r.Unseen {
		s.unseen = append(s.unseen, v1alpha1.Unseen{Source: u.Source, Error: clip(u.Error), Remedy: u.Remedy})
	}
	for f := range r.All() {
		s.count++
		switch {
		case f.Result == report.Removed:
			s.removed[f.Kind]++
		case f.Result == report.Failed:
			s.failed[f.Kind]++
			s.firstError = cmp.Or(s.firstError, clip(f.Error))
		case f.Verdict == report.Stuck:
			s.stuck[f.Kind]++
		}
		s.findings = append(s.findings, v1alpha1.Finding{
			Kind: f.Kind, Name: clip(f.Name), Pod: clip(f.Pod), Verdict: string(f.Verdict), Reason: string(f.Reason),
			Message: clip(f.Message), Bytes: f.Bytes, Result: string(f.Result), Error: clip(f.Error),
		})
		if len(s.findings) > 4*v1alpha1.MaxFindings {
			s.findings = mostUrgent(s.findings)
		}
	}
	s.findings = mostUrgent(s.findings)
	return s
}

// clip bounds text from the node, and keeps it from acting on the terminal of whoever reads the report.
func clip(text string) string { return fmt.Sprintf("%.500s", report.Printable(text)) }

func mostUrgent(findings []v1alpha1.Finding) []v1alpha1.Finding {
	rank := func(f v1alpha1.Finding) int {
		if f.Result == string(report.Failed) {
			return 0
		}
		return slices.Index([]report.Verdict{report.Stuck, report.Unknown, report.Garbage, report.Keep}, report.Verdict(f.Verdict))
	}
	slices.SortStableFunc(findings, func(a, b v1alpha1.Finding) int { return rank(a) - rank(b) })
	return findings[:min(len(findings), v1alpha1.MaxFindings)]
}

// merge has no times and no mode yet.
func merge(parts []summary) v1alpha1.NodeReportStatus {
	var status v1alpha1.NodeReportStatus
	for _, s := range parts {
		status.Totals = append(status.Totals, s.totals...)
		status.Findings = append(status.Findings, s.findings...)
		status.Unseen = append(status.Unseen, s.unseen...)
		status.Omitted += s.count
	}
	status.Findings = mostUrgent(status.Findings)
	status.Omitted -= len(status.Findings)
	for _, t := range status.Totals {
		status.Garbage += t.Garbage - t.Removed
		status.Stuck += t.Stuck
		status.Unknown += t.Unknown
		status.Removed += t.Removed
	}
	return status
}

func byKind(counts map[string]int) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return strings.Join(parts, ", ")
}
