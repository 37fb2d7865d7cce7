package why

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// onNode gives what the report of a pod's node says about it.
func (t *Tracer) onNode(ctx context.Context, o *owners.Object) []*Trail {
	pod, err := t.Client.CoreV1().Pods(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	if !t.Saw(o.Type.String(), err) || pod.Spec.NodeName == "" {
		return nil
	}
	r, _ := t.NodeReport(ctx, pod.Spec.NodeName)
	return via(o, "(or an earlier pod of that name) is in its node's report", t.leftovers(o, r))
}

var podUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// findingsOf follows a pod's name to its UID, since a pod's directory is known by that alone.
func findingsOf(pod *owners.Object, r v1alpha1.NodeReport) []v1alpha1.Finding {
	uids := map[string]bool{string(pod.UID): true, pod.Name: true}
	for _, f := range r.Status.Findings {
		if f.Pod == survey.Path(pod) {
			uids[podUID.FindString(f.Name)] = true
		}
	}
	delete(uids, "")
	return slices.DeleteFunc(slices.Clone(r.Status.Findings), func(f v1alpha1.Finding) bool {
		return f.Pod != survey.Path(pod) && !uids[podUID.FindString(f.Name)]
	})
}

// leftovers gives a cause for each thing that needs a person, and one for all that a sweep would remove.
func (t *Tracer) leftovers(pod *owners.Object, r v1alpha1.NodeReport) []*Trail {
	var causes []*Cause
	var garbage []string
	for _, f := range findingsOf(pod, r) {
		switch verdict := report.Verdict(f.Verdict); {
		case !Open(f):
		case verdict == report.Garbage && f.Error == "":
			garbage = append(garbage, f.Kind)
		default:
			causes = append(causes, NewCause(f.Kind, f.Name, verdict, LeftOnNode, r.Name+" reports "+Reported(f), OnNode(r.Name, f)...))
		}
	}
	if slices.Sort(garbage); len(garbage) > 0 {
		causes = append(causes, NewCause("node", r.Name, report.Garbage, LeftOnNode, r.Name+" reports garbage of it: "+strings.Join(slices.Compact(garbage), ", "), sweep(r.Name)))
	}
	for _, cause := range causes {
		if cause.Pod = survey.Path(pod); Stale(r, t.Now) {
			cause.Verdict = report.Unknown
			cause.Message += " (stale: written " + t.Since(r.Status.HeartbeatTime.Time) + " ago)"
		}
	}
	return ends(causes...)
}

// Open reports whether a finding of a node's report still needs something done.
func Open(f v1alpha1.Finding) bool {
	plain := report.Finding{Verdict: report.Verdict(f.Verdict), Result: report.Result(f.Result)}
	return plain.Remains() || plain.Verdict == report.Unknown
}

// Stale reports whether a working agent would have written again by now.
func Stale(r v1alpha1.NodeReport, now time.Time) bool { return now.After(r.Status.StaleAfter.Time) }

// Reported words one finding of a node's report.
func Reported(f v1alpha1.Finding) string {
	return strings.TrimSuffix(fmt.Sprintf("a %s as %s (%s): %s: %s", f.Kind, f.Verdict, f.Reason, f.Message, f.Error), ": ")
}

// OnNode gives the steps for a finding of a node's report, as docs/reasons.md has them.
func OnNode(node string, f v1alpha1.Finding) []Step {
	switch {
	case f.Reason == "WorkloadRunning" || f.Reason == "Mounted":
		return []Step{restartKubelet("On " + node + ", restart the kubelet, which stops and unmounts what is left")}
	case report.Verdict(f.Verdict) == report.Garbage && f.Error == "":
		return []Step{sweep(node)}
	}
	return []Step{{Do: "On " + node + ", list what is left and why", Command: "swab node scan", Risk: OnlyReads}}
}

func sweep(node string) Step {
	return Step{Do: "On " + node + ", remove the garbage", Command: "swab node sweep", Risk: "the logs of pods that are gone go too"}
}
