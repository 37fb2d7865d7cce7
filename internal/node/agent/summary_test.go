package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/report"
)

// reportOf takes groups such as "71 ipam garbage SandboxGone", which may end in a result.
func reportOf(groups string) report.Report {
	var findings []report.Finding
	for group := range strings.SplitSeq(groups, ",") {
		words := append(strings.Fields(group), "", "", "", "", "")
		count, _ := strconv.Atoi(words[0])
		for i := range count {
			findings = append(findings, report.Finding{
				Kind: words[1], Name: strconv.Itoa(i), Verdict: report.Verdict(words[2]), Reason: report.Reason(words[3]), Result: report.Result(words[4]),
			})
		}
	}
	return report.Report{Findings: slices.Values(findings)}
}

// groupsOf is the reverse of reportOf.
func groupsOf(findings []v1alpha1.Finding) string {
	var groups []string
	count := 0
	for i, f := range findings {
		if count++; i == len(findings)-1 || causeOf(f) != causeOf(findings[i+1]) {
			groups = append(groups, strings.TrimSpace(fmt.Sprintln(count, f.Kind, f.Verdict, f.Reason, f.Result)))
			count = 0
		}
	}
	return strings.Join(groups, ", ")
}

func TestTheKindsShareTheReport(t *testing.T) {
	for name, test := range map[string]struct {
		sweep, repair, want string
		omitted             int
	}{
		"many addresses do not hide a few directories": {
			sweep: "71 ipam garbage, 2 pod-dir garbage, 3 pod-log garbage",
			want:  "2 pod-dir garbage, 45 ipam garbage, 3 pod-log garbage", omitted: 26,
		},
		"the riskiest kinds get what does not divide": {
			sweep: "99 sandbox garbage, 99 cgroup garbage, 99 pod-dir garbage",
			want:  "17 pod-dir garbage, 17 sandbox garbage, 16 cgroup garbage", omitted: 247,
		},
		"what is stuck comes first, and does not hide garbage": {
			sweep: "2 cgroup garbage, 60 cgroup stuck, 1 pod-dir garbage",
			want:  "47 cgroup stuck, 1 pod-dir garbage, 2 cgroup garbage", omitted: 13,
		},
		"a rare reason is shown, and gets its kind no more room": {
			sweep: "300 ipam garbage SandboxGone, 1 ipam garbage Damaged, 300 netns garbage",
			want:  "1 ipam garbage Damaged, 24 ipam garbage SandboxGone, 25 netns garbage", omitted: 551,
		},
		"what is kept gets only the room that is left": {
			sweep: "60 pod-dir keep, 60 cgroup keep, 46 netns garbage",
			want:  "46 netns garbage, 2 pod-dir keep, 2 cgroup keep", omitted: 116,
		},
		"the order is by urgency": {
			sweep: "1 ipam keep, 1 ipam garbage R removed, 1 ipam garbage R paused, 1 ipam unknown, 1 ipam stuck, 1 netns garbage R failed",
			want:  "1 netns garbage R failed, 1 ipam stuck, 1 ipam unknown, 1 ipam garbage R paused, 1 ipam garbage R removed, 1 ipam keep",
		},
		"CNI repair has its share": {sweep: "80 ipam garbage", repair: "3 cni garbage", want: "3 cni garbage, 47 ipam garbage", omitted: 33},
	} {
		status := merge(summarize(reportOf(test.sweep)), summarize(reportOf(test.repair)))
		if got := groupsOf(status.Findings); got != test.want || status.Omitted != test.omitted {
			t.Errorf("%s: got %q, with %d omitted", name, got, status.Omitted)
		}
	}
}

func TestTextFromTheNodeIsClipped(t *testing.T) {
	text := "\x1b[2J" + strings.Repeat("x", 1000)
	status := merge(summarize(report.Report{Detected: &report.Detected{
		Distribution: text, Runtime: text, Socket: text, CgroupDriver: text, MinAge: text,
		Kinds: []report.Coverage{{Kind: "ipam", Examined: true, Note: text, Paths: slices.Repeat([]string{text}, maxPaths+7)}},
	}}), summary{waiting: text})
	d, kind := status.Detected, status.Detected.Kinds[0]
	for i, got := range []string{status.CNIRepairWaiting, d.Distribution, d.Runtime, d.Socket, d.CgroupDriver, d.MinAge, kind.Note, kind.Paths[0]} {
		if len(got) != 500 || !strings.HasPrefix(got, `\x1b[2Jx`) {
			t.Errorf("field %d is %q", i, got)
		}
	}
	if kind.Kind != "ipam" || !kind.Examined || !slices.Equal(kind.Paths[maxPaths:], []string{"(7 more)"}) {
		t.Errorf("got %+v", kind)
	}
}
