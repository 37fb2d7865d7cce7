package ignorefile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/cluster/explain/scan"
)

func read(t *testing.T, text string) ([]scan.Acceptance, error) {
	path := filepath.Join(t.TempDir(), "ignore.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const first, second = "  - {reason: FinishedPods, name: ci-*, because: &why we read their logs}\n",
		"  - reason: NodeGone\n    kind: node\n    because: *why\n    expires: 2030-01-31\n"
	const sample = "ignore:\n" + first + second
	want := []scan.Acceptance{
		{Reason: "FinishedPods", Name: "ci-*", Because: "we read their logs"},
		{Reason: "NodeGone", Kind: "node", Because: "we read their logs", Expires: time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)},
	}
	for name, text := range map[string]string{
		"plain": sample, "from Windows": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "a quoted date": strings.Replace(sample, "2030-01-31", `"2030-01-31"`, 1),
		"separators and comments": "# ours\n---\n" + sample + "---\nignore:\n---\n# the end\n",
	} {
		if got, err := read(t, text); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	for entry, want := range map[string]string{
		"{reason: FinishedPod, because: x}":                   `line 2: reason: a scan has no reason "FinishedPod"; did you mean "FinishedPods"?`,
		"{reason: NodeGone}":                                  `line 2: an entry needs the "reason" of the finding, and a "because"`,
		"{reason: NodeGone, because: x, nme: a}":              "line 2: nme: an entry has no such key",
		"{reason: NodeGone, because: x, name: }":              "line 2: name: it needs one value",
		"{reason: NodeGone, because: one, two}":               "line 2: two: it needs one value; put a text that has a comma in quotes",
		"{reason: NodeGone, because: x, name: '['}":           "line 2: name: syntax error in pattern",
		"{reason: NodeGone, because: x, expires: 31.01.2030}": `line 2: expires: "31.01.2030" is not a date`,
		"reason: NodeGone\n  reason: NodeGone":                "line 3: reason: the entry has it twice",
		"NodeGone":                                            "line 2: an entry has keys and values",
		"{":                                                   "it is not valid YAML",
		"{}\nrules: []":                                       `line 1: the file must have the one key "ignore"`,
	} {
		if _, err := read(t, "ignore:\n- "+entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", entry, err, want)
		}
	}
}
