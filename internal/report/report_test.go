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
		for _, format := range []report.Format{report.JSON, report.YAML} {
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
		report.Report{}.WriteWith(&withList, report.YAML, report.ListOf("objects", []string{"a", "b"})),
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

func TestParseGivesBackWhatWasWritten(t *testing.T) {
	findings := []report.Finding{{Kind: "ipam", Name: "a\x1b", Verdict: report.Garbage, Result: report.Excluded, Bytes: 3}}
	r := report.Report{Node: "n", Findings: slices.Values(findings), Examined: []report.Examined{{Kind: "ipam", Healthy: 2, Frees: "addresses", Excluded: 1}}}
	var withList strings.Builder
	if err := r.WriteWith(&withList, report.JSON, report.ListOf("examined", r.Examined)); err != nil {
		t.Fatal(err)
	}
	for document, want := range map[string]report.Examined{withList.String(): r.Examined[0], render(t, r, report.JSON): {Kind: "ipam", Healthy: 2}} {
		got, err := report.Parse([]byte(document))
		if err != nil || got.Node != "n" || !slices.Equal(slices.Collect(got.All()), findings) || !slices.Equal(got.Examined, []report.Examined{want}) {
			t.Errorf("got %+v and %v from %s", got, err, document)
		}
	}
	for _, document := range []string{"", "{}", "null", withList.String()[:100], `{"apiVersion": "swab.dev/v2", "kind": "Report"}`} {
		if _, err := report.Parse([]byte(document)); err == nil {
			t.Errorf("%q passes for a clean node", document)
		}
	}
}
