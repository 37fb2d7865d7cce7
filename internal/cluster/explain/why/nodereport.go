package why

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// onNode gives what the report of a pod's node says about it.
func (t *Tracer) onNode(ctx context.Context, o *owners.Object) []*Trace {
	pod, _ := view.Read[corev1.Pod](ctx, t.View, view.Pods, o.Namespace, o.Name)
	if pod == nil || pod.Spec.NodeName == "" {
		return nil
	}
	return via(o, "(or an earlier pod of that name) is in its node's report", t.leftovers(o, t.NodeReport(ctx, pod.Spec.NodeName)))
}

// cniKind is the kind of a pod that is on the wrong network, which no sweep repairs.
const cniKind = "cni"

var podUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// findingsOf follows a pod's name to its UID, since a pod's directory is known by that alone.
func findingsOf(pod *owners.Object, r v1alpha1.NodeReport) []v1alpha1.Finding {
	uids := map[string]bool{string(pod.UID): true, pod.Name: true}
	for _, f := range r.Status.Findings {
		if f.Pod == view.Key(pod) {
			uids[podUID.FindString(f.Name)] = true
		}
	}
	delete(uids, "")
	return slices.DeleteFunc(slices.Clone(r.Status.Findings), func(f v1alpha1.Finding) bool {
		return f.Pod != view.Key(pod) && !uids[podUID.FindString(f.Name)]
	})
}

// leftovers gives a cause for each thing that needs a person, and one for all that a sweep would remove.
func (t *Tracer) leftovers(pod *owners.Object, r v1alpha1.NodeReport) []*Trace {
	var causes []*Cause
	var garbage []string
	for _, f := range findingsOf(pod, r) {
		switch verdict := report.Verdict(f.Verdict); {
		case !unresolved(f):
		case verdict == report.Garbage && f.Error == "" && f.Kind != cniKind && !needsRemoveFlag(f):
			garbage = append(garbage, f.Kind)
		default:
			causes = append(causes, NewCause(f.Kind, f.Name, verdict, LeftOnNode, r.Name+" reports "+describeFinding(f), t.stepsOnNode(r, f)...))
		}
	}
	if slices.Sort(garbage); len(garbage) > 0 {
		causes = append(causes, NewCause("node", r.Name, report.Garbage, LeftOnNode, r.Name+" reports garbage of it: "+strings.Join(slices.Compact(garbage), ", "), t.sweepSteps(r)...))
	}
	for _, cause := range causes {
		if cause.Pod = view.Key(pod); Stale(r, t.Now) {
			cause.Verdict = report.Unknown
			cause.Message += " (stale: written " + t.Since(r.Status.HeartbeatTime.Time) + " ago)"
		}
	}
	return ends(causes...)
}

// unresolved reports whether a finding of a node's report still needs something done.
func unresolved(f v1alpha1.Finding) bool {
	plain := report.Finding{Verdict: report.Verdict(f.Verdict), Result: report.Result(f.Result)}
	return plain.Remains() || plain.Verdict == report.Unknown
}

// Stale reports whether a working agent would have written again by now.
func Stale(r v1alpha1.NodeReport, now time.Time) bool { return now.After(r.Status.StaleAfter.Time) }

// Paused reports whether the node was marked swab.dev/keep. Under a CRD that lacks the field, only the findings say so.
func Paused(r v1alpha1.NodeReport) bool {
	return r.Status.Paused || slices.ContainsFunc(r.Status.Findings, func(f v1alpha1.Finding) bool { return report.Result(f.Result) == report.Paused })
}

// describeFinding words one finding of a node's report.
func describeFinding(f v1alpha1.Finding) string {
	return strings.TrimSuffix(fmt.Sprintf("a %s as %s (%s): %s: %s", f.Kind, f.Verdict, f.Reason, f.Message, f.Error), ": ")
}

// stepsOnNode gives the steps for a finding of a node's report, as docs/reasons.md has them.
func (t *Tracer) stepsOnNode(r v1alpha1.NodeReport, f v1alpha1.Finding) []Step {
	node := r.Name
	switch {
	case f.Reason == "WorkloadRunning" || f.Reason == "Mounted":
		return []Step{restartKubelet("On " + node + ", restart the kubelet, which stops and unmounts what is left")}
	case report.Verdict(f.Verdict) != report.Garbage || f.Error != "":
		return []Step{{Do: "On " + node + ", list what is left and why", Command: "swab node scan", Risk: OnlyReads}}
	case f.Kind == cniKind && !Paused(r):
		return []Step{{Do: "Replace the pod " + f.Pod + ", or let the agent do so with --mode=remove and --cni-repair=evict", Risk: "the pod stops, and its emptyDir volumes are lost"}}
	case needsRemoveFlag(f) && !Paused(r):
		return []Step{{Do: "On " + node + ", remove the garbage of this kind", Command: "swab node sweep --remove " + f.Kind, Risk: "swab removes this kind only when asked to, so read 'swab node scan' first"}}
	}
	return t.sweepSteps(r)
}

var kindName = regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`)

// needsRemoveFlag reports whether a plain sweep would leave the garbage. Anyone on a node can write its report, so the
// kind goes into a command only if it names one kind.
func needsRemoveFlag(f v1alpha1.Finding) bool {
	return f.Kind == "host-port" || f.Kind == "shim" || report.Result(f.Result) == report.Excluded && kindName.MatchString(f.Kind) && f.Kind != "all"
}

// sweepSteps does not suggest a sweep on a paused node, where it would remove nothing.
func (t *Tracer) sweepSteps(r v1alpha1.NodeReport) []Step {
	if Paused(r) {
		return []Step{t.unpause(r.Name)}
	}
	return []Step{{Do: "On " + r.Name + ", remove the garbage", Command: "swab node sweep", Risk: "the logs of pods that are gone go too"}}
}

// unpause is the step that takes swab.dev/keep off a node, whether that is a label or an annotation.
func (t *Tracer) unpause(node string) Step {
	unmark := fmt.Sprintf(`{"metadata":{"labels":{%[1]q:null},"annotations":{%[1]q:null}}}`, object.KeepKey)
	return Step{
		Do: "To let swab remove the garbage, take " + object.KeepKey + " off " + node, Command: t.Command("kubectl", "", "patch", "node/"+node, "-p", unmark),
		Risk: "someone may have paused the node to investigate it, and an agent in the mode remove acts in its next pass",
	}
}

// ListPodsOn is the step that shows whether a pod runs on a node.
func (t *Tracer) ListPodsOn(node, purpose string) Step {
	return Step{Do: purpose, Risk: OnlyReads, Command: t.Command("kubectl", "", "get", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+node)}
}

// ReportCause gives nil for a node that is known to be clean.
func (t *Tracer) ReportCause(r v1alpha1.NodeReport) *Cause {
	status := r.Status
	cause := NewCause("node", r.Name, report.Unknown, LeftOnNode,
		fmt.Sprintf("its agent reports %d garbage, %d stuck and %d unknown", status.Garbage, status.Stuck, status.Unknown), t.stepsOnNode(r, v1alpha1.Finding{})...)
	// The agent puts the most urgent first.
	if i := slices.IndexFunc(status.Findings, unresolved); i >= 0 {
		cause.Message, cause.Steps = cause.Message+"; first, "+describeFinding(status.Findings[i]), t.stepsOnNode(r, status.Findings[i])
	}
	for _, unseen := range status.Unseen {
		cause.Message += "; it cannot see " + unseen.Source
		if unseen.Error != "" {
			cause.Message += " (" + unseen.Error + ")"
		}
	}
	if Paused(r) {
		cause.Reason, cause.Message = NodePaused, "it is paused with "+object.KeepKey+", so nothing is removed; "+cause.Message
		if unpause := t.unpause(r.Name); status.Garbage > 0 && cause.Steps[0] != unpause {
			cause.Steps = append(cause.Steps, unpause)
		}
	}
	switch {
	case Stale(r, t.Now):
		written := "stale, written " + t.Since(status.HeartbeatTime.Time) + " ago"
		if status.Interval != "" {
			written += " by an agent with an interval of " + status.Interval
		}
		cause.Reason, cause.Message = ReportStale, written+": "+cause.Message
		cause.Steps = []Step{t.ListPodsOn(r.Name, "Find out why its agent has stopped")}
	case status.Stuck > 0:
		cause.Verdict = report.Stuck
	case status.Garbage > 0:
		cause.Verdict = report.Garbage
	case status.Unknown == 0 && len(status.Unseen) == 0:
		return nil
	}
	return cause
}
