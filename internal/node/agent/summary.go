package agent

import (
	"cmp"
	"fmt"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/report"
)

// summary is a report cut down to a size that can be kept and published.
type summary struct {
	totals   []v1alpha1.Total
	findings []v1alpha1.Finding
	count    int
	unseen   []v1alpha1.Unseen
	detected *v1alpha1.Detected
	// waiting is what CNI repair is waiting for.
	waiting string
	// The counts by kind for Events, and the first error.
	removed, failed, stuck map[string]int
	firstError             string
}

func summarize(r report.Report) summary {
	s := summary{detected: clipDetected(r.Detected), removed: map[string]int{}, failed: map[string]int{}, stuck: map[string]int{}}
	for _, t := range r.Totals() {
		s.totals = append(s.totals, v1alpha1.Total(t))
	}
	for _, u := range r.Unseen {
		s.unseen = append(s.unseen, v1alpha1.Unseen{Source: u.Source, Error: clip(u.Error), Remedy: u.Remedy})
	}
	perCause := map[cause]int{}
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
		listed := v1alpha1.Finding{Kind: f.Kind, Verdict: string(f.Verdict), Reason: string(f.Reason), Bytes: f.Bytes, Result: string(f.Result)}
		if c := causeOf(listed); perCause[c] < v1alpha1.MaxFindings {
			perCause[c]++
			listed.Name, listed.Pod, listed.Message, listed.Error = clip(f.Name), clip(f.Pod), clip(f.Message), clip(f.Error)
			s.findings = append(s.findings, listed)
		}
	}
	s.findings = selectFindings(s.findings)
	return s
}

// clip bounds text from the node, and keeps it from acting on the terminal of whoever reads the report.
func clip(text string) string { return fmt.Sprintf("%.500s", report.Printable(text)) }

// maxPaths has room for every hierarchy of cgroup v1.
const maxPaths = 32

func clipDetected(d *report.Detected) *v1alpha1.Detected {
	if d == nil {
		return nil
	}
	clipped := &v1alpha1.Detected{
		Distribution: clip(d.Distribution), Runtime: clip(d.Runtime), Socket: clip(d.Socket), CgroupDriver: clip(d.CgroupDriver), MinAge: clip(d.MinAge),
	}
	for _, k := range d.Kinds {
		coverage := v1alpha1.Coverage{Kind: k.Kind, Examined: k.Examined, Note: clip(k.Note)}
		for _, path := range k.Paths[:min(len(k.Paths), maxPaths)] {
			coverage.Paths = append(coverage.Paths, clip(path))
		}
		if more := len(k.Paths) - maxPaths; more > 0 {
			coverage.Paths = append(coverage.Paths, fmt.Sprintf("(%d more)", more))
		}
		clipped.Kinds = append(clipped.Kinds, coverage)
	}
	return clipped
}

// merge gives the fields of a status that come from the summaries.
func merge(parts ...summary) v1alpha1.NodeReportStatus {
	var status v1alpha1.NodeReportStatus
	for _, s := range parts {
		status.Totals = append(status.Totals, s.totals...)
		status.Findings = append(status.Findings, s.findings...)
		status.Unseen = append(status.Unseen, s.unseen...)
		status.Omitted += s.count
		status.Detected = cmp.Or(status.Detected, s.detected)
		status.CNIRepairWaiting = cmp.Or(status.CNIRepairWaiting, clip(s.waiting))
	}
	status.Findings = selectFindings(status.Findings)
	status.Omitted -= len(status.Findings)
	for _, t := range status.Totals {
		status.Garbage += t.Garbage - t.Removed
		status.Stuck += t.Stuck
		status.Unknown += t.Unknown
		status.Removed += t.Removed
	}
	return status
}
