package cmdutil

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/report"
)

func TestOutputFormats(t *testing.T) {
	r := report.Report{Findings: slices.Values([]report.Finding{
		{Kind: "pod-log", Name: "a", Verdict: report.Garbage, Reason: "PodGone", Message: "gone", Bytes: 5_000_000_000},
		{Kind: "netns", Name: "b\n\x1b[2J", Verdict: report.Keep, Reason: "InUse", Message: "used"},
	})}
	for line, want := range map[string]string{
		"-o=name": "pod-log/a\nnetns/b\\n\\x1b[2J\n",
		`-o=jsonpath={.findings[?(@.verdict=="garbage")].bytes}`: "5000000000",
		`-o=jsonpath={.findings[*].name}{.missing}{"\n"}`:        "a b\\n\\x1b[2J\n",
		"-o=wide --no-headers":                                   "netns    b\\n\\x1b[2J  -  keep     InUse    -  -       used\npod-log  a           -  garbage  PodGone  -  4.7GiB  gone\n",
	} {
		var out strings.Builder
		command := &cobra.Command{}
		command.SetOut(&out)
		output := AddOutputFlags(command, Wide, Name)
		if err := command.ParseFlags(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		if err := output.Print(ResultOf(r)); err != nil || out.String() != want {
			t.Errorf("%s: got %q and %v, want %q", line, &out, err, want)
		}
	}
}
