package table_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

func TestATableFitsTheTerminal(t *testing.T) {
	for width, want := range map[int]string{
		0: `
KIND   NAME                        MESSAGE
netns  cni-0123456789-abcdefghijk  no sandbox refers to it, and no process uses it
mount  /mnt\x1b                    it is unused; to end that, run: umount -c '/mnt/a long name with spaces'
`,
		70: `
KIND   NAME                        MESSAGE
netns  cni-0123456789-abcdefghijk  no sandbox refers to it, and no
                                   process uses it
mount  /mnt\x1b                    it is unused; to end that, run:
                                   umount -c '/mnt/a long name with spaces'
`,
		26: `
KIND   NAME
netns  cni-0123...defghijk
  no sandbox refers to it,
  and no process uses it
mount  /mnt\x1b
  it is unused; to end
  that, run:
  umount -c '/mnt/a long name with spaces'
`,
	} {
		got := table.Style{Width: width}.Render([][]string{
			{"KIND", "NAME", "MESSAGE"},
			{"netns", "cni-0123456789-abcdefghijk", "no sandbox refers to it, and no process uses it"},
			{"mount", "/mnt\x1b", "it is unused; to end that, run: umount -c '/mnt/a long name with spaces'"},
		})
		if diff := cmp.Diff(want, "\n"+got); diff != "" {
			t.Errorf("%d columns:\n%s", width, diff)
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
	lines := strings.Split(table.Style{}.Report(r), "\n")
	want := []string{
		"KIND     NAME          POD          VERDICT  REASON   RESULT   MESSAGE",
		"sandbox  aaaaaaaaaaaa  default/web  garbage  PodGone  failed   gone: stop: no",
		"file     11            -            garbage  Old      removed  old",
		"file     (988 more)    -            garbage  Old      removed  -o wide lists them all",
		"",
		"sandbox: 2 healthy, 1 garbage, 0 removed",
		"file:    0 healthy, 1000 garbage (3.9 MiB), 1000 removed (3.9 MiB)",
		"",
	}
	if diff := cmp.Diff(want, slices.Delete(lines, 2, 13)); diff != "" {
		t.Error(diff)
	}

	wide := table.Style{Wide: true, Width: 40}.Report(r)
	if strings.Count(wide, "removed  4.0KiB  old\n") != 1000 || !strings.Contains(wide, findings[0].Name) || !strings.HasPrefix(wide, "KIND") {
		t.Errorf("-o wide starts with %.500s", wide)
	}
	r.Findings = slices.Values([]report.Finding{{Kind: "file", Name: "a", Verdict: report.Keep, Reason: "New", Message: "new"}})
	if got := (table.Style{NoHeaders: true}).Report(r); got != "file  a  -  keep  New  -  new\n" {
		t.Errorf("--no-headers gives %q", got)
	}
}

func TestDetectedAsATable(t *testing.T) {
	detected := report.Detected{Distribution: "k3s", Runtime: "containerd 2", Socket: "/s", CgroupDriver: "systemd", MinAge: "10m0s", Kinds: []report.Coverage{
		{Kind: "a", Note: "left out"}, {Kind: "b", Examined: true}, {Kind: "c", Examined: true, Paths: []string{"/x", "/\x1b[2J\u202e"}, Note: "elsewhere"},
	}}
	const want = `Distribution:   k3s
Runtime:        containerd 2 at /s
Cgroup driver:  systemd
Minimum age:    10m0s

KIND  EXAMINED  WHERE
a     no        (left out)
b     yes       -
c     yes       /x
                /\x1b[2J\u202e
                (elsewhere)
`
	if diff := cmp.Diff(want, table.Style{}.Detected(detected)); diff != "" {
		t.Error(diff)
	}
}

func TestTheTotalsNameTheFlagThatWouldRemoveExcludedGarbage(t *testing.T) {
	r := report.Report{
		Findings: slices.Values([]report.Finding{{Kind: "ipam", Verdict: report.Garbage, Result: report.Excluded}}),
		Examined: []report.Examined{{Kind: "ipam", Excluded: 1}},
	}
	const want = "ipam: 0 healthy, 1 garbage, 0 removed; a sweep removes 1 only with --remove ipam\n"
	if got := (table.Style{}).Report(r); !strings.HasSuffix(got, want) || r.ExitCode() != report.ExitRemains {
		t.Errorf("got %q and exit %d", got, r.ExitCode())
	}
}
