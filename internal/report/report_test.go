package report_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/report"
)

func render(t *testing.T, r report.Report, format report.Format) string {
	t.Helper()
	var out strings.Builder
	if err := r.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestExitCode(t *testing.T) {
	garbage := func(result report.Result) report.Finding {
		return report.Finding{Verdict: report.Garbage, Result: result}
	}
	unseen := []report.Unseen{{Source: "runtime"}}
	for name, test := range map[string]struct {
		findings []report.Finding
		unseen   []report.Unseen
		want     int
	}{
		"nothing":                  {},
		"kept, removed or gone":    {findings: []report.Finding{{Verdict: report.Keep}, garbage(report.Removed), garbage(report.Gone)}},
		"scanned":                  {findings: []report.Finding{garbage("")}, want: 3},
		"failed":                   {findings: []report.Finding{garbage(report.Failed)}, want: 3},
		"capped":                   {findings: []report.Finding{garbage(report.Capped)}, want: 3},
		"skipped":                  {findings: []report.Finding{garbage(report.Skipped)}, want: 3},
		"unknown":                  {findings: []report.Finding{garbage(report.Removed), {Verdict: report.Unknown}}, want: 1},
		"unseen":                   {unseen: unseen, want: 1},
		"the definite comes first": {findings: []report.Finding{{Verdict: report.Unknown}, {Verdict: report.Stuck}}, unseen: unseen, want: 3},
	} {
		if got := (report.Report{Findings: slices.Values(test.findings), Unseen: test.unseen}).ExitCode(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestTableGroupsAndCaps(t *testing.T) {
	findings := []report.Finding{{
		Kind: "sandbox", Name: strings.Repeat("a", 64), Pod: "default/web", Verdict: report.Garbage, Reason: "PodGone",
		Message: "gone", Result: report.Failed, Error: "stop: no",
	}}
	for i := range 1000 {
		findings = append(findings, report.Finding{
			Kind: "file", Name: fmt.Sprint(i), Verdict: report.Garbage, Reason: "Old", Message: "old", Bytes: 4096, Result: report.Removed,
		})
	}
	r := report.Report{Findings: slices.Values(findings), Examined: []report.Examined{{Kind: "sandbox", Healthy: 2}, {Kind: "file"}}}
	lines := strings.Split(render(t, r, report.Table), "\n")
	want := []string{
		"KIND     NAME          POD          VERDICT  REASON   RESULT   MESSAGE",
		"sandbox  aaaaaaaaaaaa  default/web  garbage  PodGone  failed   gone: stop: no",
		"file     11            -            garbage  Old      removed  old",
		"file     (988 more)    -            garbage  Old      removed  -o json lists them all",
		"",
		"sandbox: 2 healthy, 1 garbage, 0 removed",
		"file:    0 healthy, 1000 garbage (3.9 MiB), 1000 removed (3.9 MiB)",
		"",
	}
	if diff := cmp.Diff(want, slices.Delete(lines, 2, 13)); diff != "" {
		t.Error(diff)
	}
}

type document struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Totals     []report.Total   `json:"totals"`
	Findings   []report.Finding `json:"findings"`
	Unseen     []report.Unseen  `json:"unseen"`
}

func TestDocumentsAreCompleteAndSafeToPrint(t *testing.T) {
	findings := []report.Finding{}
	for _, name := range []string{"a\x1b[2J\r\n\tb", "\u009b31m", "\x7f", "a\u202eb", "a\u2028b", "a\u00a0b", "\U000e0001", "é 😀", "null", "a: #b"} {
		findings = append(findings, report.Finding{Kind: "file", Name: name, Verdict: report.Keep, Message: name, Error: name})
	}
	for _, findings := range [][]report.Finding{findings, findings[:0]} {
		r := report.Report{Findings: slices.Values(findings), Unseen: []report.Unseen{{Source: "s", Error: "\x1b\u009b"}}}
		want := document{APIVersion: "swab.dev/v1alpha1", Kind: "Report", Totals: []report.Total{}, Findings: findings, Unseen: r.Unseen}
		var fromJSON, fromYAML document
		if err := json.Unmarshal([]byte(render(t, r, report.JSON)), &fromJSON); err != nil {
			t.Fatal(err)
		}
		if err := yaml.UnmarshalStrict([]byte(render(t, r, report.YAML)), &fromYAML); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff([]document{want, want}, []document{fromJSON, fromYAML}); diff != "" {
			t.Error(diff)
		}
		for _, format := range []report.Format{report.Table, report.JSON, report.YAML} {
			if out := render(t, r, format); strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%s lets a control character through: %q", format, out)
			}
		}
	}
}

func TestPrintable(t *testing.T) {
	if got, want := report.Printable("é\x1b[0m\n\xff\u202e\"\ufffd"), `é\x1b[0m\n\xff\u202e"`+"\ufffd"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDocumentsWithMoreFieldsAndLists(t *testing.T) {
	type detailed struct {
		report.Finding
		Extra int `json:"extra"`
	}
	var withFields, withList strings.Builder
	if err := errors.Join(
		report.WriteDetailed(&withFields, report.JSON, report.Report{}, []detailed{{Extra: 1}, {Extra: 2}}),
		report.WriteExtended(&withList, report.YAML, report.Report{}, "objects", []string{"a", "b"}),
	); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{`{
  "apiVersion": "swab.dev/v1alpha1",
  "kind": "Report",
  "findings": [
    {"kind":"","name":"","verdict":"","reason":"","message":"","extra":1},
    {"kind":"","name":"","verdict":"","reason":"","message":"","extra":2}
  ],
  "totals": [],
  "unseen": []
}
`, `apiVersion: swab.dev/v1alpha1
kind: Report
findings: []
totals: []
unseen: []
objects:
- a
- b
`}, []string{withFields.String(), withList.String()}); diff != "" {
		t.Error(diff)
	}
}

func TestUnseenFromPrefersTheErrorsOwnSource(t *testing.T) {
	plain := errors.New("refused")
	wrapped := fmt.Errorf("scan: %w", &report.UnseenError{Source: "runtime", Err: plain, Remedy: "start it"})
	want := []report.Unseen{{Source: "node", Error: "refused"}, {Source: "runtime", Error: "refused", Remedy: "start it"}}
	if diff := cmp.Diff(want, []report.Unseen{report.UnseenFrom("node", plain), report.UnseenFrom("node", wrapped)}); diff != "" || !errors.Is(wrapped, plain) {
		t.Errorf("%v: %s", wrapped, diff)
	}
}

func TestSomeAndCount(t *testing.T) {
	got := []string{report.Some([]int{1, 2, 3}), report.Some([]int{1, 2, 3, 4, 5}), report.Count(1, "pod"), report.Count(0, "pod")}
	if diff := cmp.Diff([]string{"1, 2, 3", "1, 2, 3 and 2 more", "1 pod", "0 pods"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheTotalsNameTheFlagThatWouldRemoveExcludedGarbage(t *testing.T) {
	var out strings.Builder
	r := report.Report{
		Findings: slices.Values([]report.Finding{{Kind: "ipam", Verdict: report.Garbage, Result: report.Excluded}}),
		Examined: []report.Examined{{Kind: "ipam", Excluded: 1}},
	}
	const want = "ipam: 0 healthy, 1 garbage, 0 removed; a sweep removes 1 only with --remove ipam\n"
	if err := r.Write(&out, report.Table); err != nil || !strings.HasSuffix(out.String(), want) || r.ExitCode() != report.ExitRemains {
		t.Errorf("got %q, exit %d and %v", &out, r.ExitCode(), err)
	}
}
