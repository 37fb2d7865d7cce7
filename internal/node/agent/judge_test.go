package agent

import (
	"hash/maphash"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

func TestWhenTheAgentMayAct(t *testing.T) {
	for name, test := range map[string]struct {
		flag                      Mode
		label                     string
		draining, sweeps, repairs bool
	}{
		"acts in the mode remove":          {flag: Remove, sweeps: true, repairs: true},
		"acts on a labelled canary":        {flag: Report, label: "remove", sweeps: true, repairs: true},
		"does not act in the mode report":  {flag: Report},
		"does not act on a paused node":    {flag: Remove, label: "report"},
		"does not act on a mistyped label": {flag: Remove, label: "pause"},
		"does not repair during a drain":   {flag: Remove, draining: true, sweeps: true},
	} {
		node, p := &corev1.Node{}, &policy{flag: test.flag}
		if test.label != "" {
			node.Labels = map[string]string{modeLabel: test.label}
		}
		if test.draining {
			node.Spec.Taints = []corev1.Taint{{Key: object.DrainTaintKey}}
		}
		if p.Allows(node) != test.sweeps || p.mayRepair(node) != test.repairs {
			t.Errorf("%s: sweeps %v, repairs %v", name, p.Allows(node), p.mayRepair(node))
		}
	}
}

func TestRemovalNeedsTwoPasses(t *testing.T) {
	garbage := report.Finding{Kind: "ipam", Name: "lab/10.0.0.2", Verdict: report.Garbage, Reason: "SandboxGone", Owner: "a"}
	young, removed, another, reworded, otherReason := garbage, garbage, garbage, garbage, garbage
	young.Verdict, removed.Result, another.Owner = report.Keep, report.Removed, "b"
	reworded.Message, otherReason.Reason = "replaced by a newer sandbox", "SandboxStopped"
	for name, test := range map[string]struct {
		passes [][]report.Finding
		want   bool
	}{
		"removes what the last pass found":              {[][]report.Finding{{another, garbage}}, true},
		"removes what only has another message":         {[][]report.Finding{{reworded}}, true},
		"does not remove what had another reason":       {[][]report.Finding{{otherReason}}, false},
		"does not remove in the first pass":             {nil, false},
		"does not remove what was too young":            {[][]report.Finding{{young}}, false},
		"does not remove what has come back":            {[][]report.Finding{{removed}}, false},
		"does not remove the address's next owner":      {[][]report.Finding{{another}}, false},
		"does not remove after a pass that saw nothing": {[][]report.Finding{{garbage}, nil}, false},
	} {
		p := &policy{seed: maphash.MakeSeed()}
		for _, findings := range test.passes {
			p.remember(report.Report{Findings: slices.Values(findings)})
		}
		if p.Confirmed(garbage) != test.want {
			t.Errorf("%s: got %v", name, !test.want)
		}
	}
}
