package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/report"
)

// The parts of a NodeReport, which are brought up to date at different times.
const (
	sweepPart = iota
	repairPart
)

// publisher tells the cluster what the agent found: in the NodeReport, and in Events on the Node.
type publisher struct {
	api     *node.Node
	options Options

	mutex sync.Mutex
	parts [2]summary
	swept bool
	node  *corev1.Node
	// written is the last report that the API server took.
	written     v1alpha1.NodeReport
	warnedNoCRD bool
}

// publish takes the Node as its caller read it, or nil.
func (p *publisher) publish(ctx context.Context, part int, s summary, node *corev1.Node) {
	ctx, cancel := context.WithTimeout(ctx, p.options.Node.CallLimit)
	defer cancel()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	before := p.parts[part]
	p.parts[part], p.swept, p.node = s, p.swept || part == sweepPart, cmp.Or(node, p.node)
	// Before the first pass, a report with no findings would pass for a clean node's.
	if part == repairPart && (!p.swept && s.count == 0 || sameContent(merge([]summary{before}), merge([]summary{s}))) {
		return
	}
	if p.node == nil {
		var err error
		if p.node, err = p.api.Object(ctx); err != nil {
			return // The pass has just logged that it cannot see the Node.
		}
	}
	p.announce(ctx, before, s)
	p.writeReport(ctx)
}

// announce writes at most one Event for each reason, however many things it is about.
func (p *publisher) announce(ctx context.Context, before, now summary) {
	if len(now.removed) > 0 {
		p.event(ctx, p.node, corev1.EventTypeNormal, "Removed", "Removed "+byKind(now.removed))
	}
	if len(now.failed) > 0 && !maps.Equal(now.failed, before.failed) {
		p.event(ctx, p.node, corev1.EventTypeWarning, "RemovalFailed", "Could not remove "+byKind(now.failed)+". The first error: "+now.firstError)
	}
	if len(now.stuck) > 0 && !maps.Equal(now.stuck, before.stuck) {
		p.event(ctx, p.node, corev1.EventTypeWarning, "Stuck", "Stuck, and in need of a person: "+byKind(now.stuck)+". See the NodeReport.")
	}
}

func (p *publisher) event(ctx context.Context, node *corev1.Node, eventType, reason, message string) {
	if err := (kube.Recorder{Client: p.api.Core(), Part: "agent"}).Record(context.WithoutCancel(ctx), kube.NodeReference(node), eventType, reason, message); err != nil {
		p.options.Log.Warn("could not write an Event", "reason", reason, "error", err)
	}
}

func (p *publisher) writeReport(ctx context.Context) {
	now, o := time.Now(), p.options
	mode, _ := modeOn(p.node, o.Mode)
	r := v1alpha1.NodeReport{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeReport"},
		ObjectMeta: metav1.ObjectMeta{
			Name: p.node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: p.node.Name, UID: p.node.UID}},
		},
		Status: merge(p.parts[:]),
	}
	r.Status.Mode, r.Status.HeartbeatTime = string(mode), metav1.NewTime(now)
	// The heartbeat is written by the first pass after it is due, which may itself be late and slow.
	r.Status.StaleAfter = metav1.NewTime(now.Add(o.Heartbeat + 2*o.Interval + o.Timeout + o.StartupDelay))
	if sameContent(r.Status, p.written.Status) && equality.Semantic.DeepEqual(r.ObjectMeta, p.written.ObjectMeta) &&
		now.Sub(p.written.Status.HeartbeatTime.Time) < o.Heartbeat {
		return
	}
	body, err := json.Marshal(r)
	if err == nil {
		err = p.api.Core().RESTClient().Patch(types.ApplyPatchType).AbsPath("/apis", r.APIVersion, "nodereports", r.Name).
			Param("fieldManager", "swab").Param("force", "true").SetHeader("Accept", "application/json").Body(body).Do(ctx).Error()
	}
	switch {
	case err == nil:
		p.written, p.warnedNoCRD = r, false
	case !apierrors.IsNotFound(err):
		o.Log.Warn("could not write the NodeReport", "error", err)
	case !p.warnedNoCRD:
		p.warnedNoCRD = true
		o.Log.Warn("the NodeReport CRD is not installed, so findings are only in the log, the metrics and Events")
	}
}

// sameContent overlooks the times, and the healthy counts, which change with every pod.
func sameContent(a, b v1alpha1.NodeReportStatus) bool {
	content := func(status v1alpha1.NodeReportStatus) v1alpha1.NodeReportStatus {
		status.HeartbeatTime, status.StaleAfter, status.Totals = metav1.Time{}, metav1.Time{}, slices.Clone(status.Totals)
		for i := range status.Totals {
			status.Totals[i].Healthy = 0
		}
		return status
	}
	return equality.Semantic.DeepEqual(content(a), content(b))
}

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
