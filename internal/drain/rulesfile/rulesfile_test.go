package rulesfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/swab-gc/swab/internal/drain/plan"
)

const sample = `rules:
  - {namespace: logging, selector: app=fluent-bit, priority: -100}
  - {selector: batch.kubernetes.io/job-name, action: wait, timeout: 2h}   # let it finish
  - namespaceSelector: mesh in (istio), !legacy
    ownerKind: Deployment
    deleteEmptyDir: &sidecar [istio-envoy]
  - {action: wait, timeout: 90, deleteEmptyDir: *sidecar}
  - {action: delete, deleteEmptyDir: true, priority: "+5"}
`

func read(t *testing.T, text string) (plan.Rules, error) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const want = `logging  <nil> app=fluent-bit -100  0s false []
  <nil> batch.kubernetes.io/job-name - wait 2h0m0s false []
 Deployment !legacy,mesh in (istio) <nil> -  0s false [istio-envoy]
  <nil> <nil> - wait 1m30s false [istio-envoy]
  <nil> <nil> 5 delete 0s true []
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(sample, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain": sample, "a byte order mark": "\ufeff" + sample, "UTF-16 from PowerShell": utf16, "no last newline": strings.TrimSpace(sample),
		"separators and comments": "# ours\n---\n" + sample + "---\n# the end\n",
	} {
		rules, err := read(t, text)
		var got strings.Builder
		for _, r := range rules {
			priority := "-"
			if r.Priority != nil {
				priority = fmt.Sprint(*r.Priority)
			}
			fmt.Fprintln(&got, r.Namespace, r.OwnerKind, r.NamespaceSelector, r.Selector, priority, r.Action, r.Timeout, r.AllEmptyDirs, r.EmptyDirs)
		}
		if err != nil || got.String() != want {
			t.Errorf("%s: got %v and\n%s", name, err, &got)
		}
	}
	if rules, err := read(t, "rules: []"); err != nil || len(rules) > 0 {
		t.Errorf("an empty list gives %v and %v", rules, err)
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	const second = "rules:\n- {action: skip}\n- "
	for text, want := range map[string]string{
		second + "{prority: 1}":                                    `line 3: "prority" is not a key of a rule; the keys are action, namespace,`,
		second + "action: skip\n  selector: app==,":                `line 4: selector is "app==,": `,
		second + "{selector: app=a,tier=b, action: skip}":          `line 3: "tier=b" is not a key of a rule; put a selector that has a comma in quotes`,
		second + "{selector: app=a,canary, action: skip}":          `line 3: "canary" is not a key`,
		second + "action: skip\n  selector: !canary":               `line 4: selector begins with "!", so it needs quotes`,
		second + "action: skip\n  selector:":                       "line 4: selector has no value",
		second + `{action: skip, selector: " "}`:                   "line 3: selector has no value",
		second + "{action: skip, selector: {matchLabels: {a: b}}}": "line 3: selector takes one value",
		second + "action: skip\n  action: wait":                    "line 4: the rule has action twice",
		second + "{action: Skip}":                                  "want evict, delete, surge, wait or skip",
		second + "{priority: 1.5}":                                 "want a 64-bit integer",
		second + "{action: wait, timeout: 1d}":                     "want a duration above 0",
		second + "{action: evict, timeout: 1h}":                    "line 3: timeout only goes with action: wait",
		second + "{action: skip, priority: 1}":                     "line 3: a pod that is skipped stays",
		second + "{selector: a}":                                   "line 3: the rule does nothing",
		second + "{namespace: kube-*, action: skip}":               "not the name of one namespace",
		second + "{ownerKind: CronJob, action: skip}":              "so write Job",
		second + "{ownerKind: deployments.apps, action: skip}":     "without its group",
		second + "{deleteEmptyDir: cache}":                         "line 3: deleteEmptyDir is true, false, or a list",
		second + "{deleteEmptyDir: [[a]]}":                         "is not the name of a volume",
		second + "skip":                                            "line 3: a rule has keys and values",
		second + "{selector: " + strings.Repeat("a,", 9) + "\n":    "not valid YAML: line",
		second + "{selector: " + strings.Repeat("a", 5000) + "}":   "limit of 4096 bytes",
		"rule: []":                 `line 1: the file has the one key "rules", and cannot have "rule" here`,
		"rules: []\nrules: []":     "line 2: ",
		"- {action: skip}":         `line 1: the file must begin with "rules:"`,
		"rules:\n":                 `"rules" must be a list`,
		"# nothing":                "it is empty",
		"rules: []\n---\nrule: []": "line 3: the file has the one key",
		"rules: [&a {action: skip}" + strings.Repeat(",*a", 1000) + "]": "limit of 1000 rules",
		"#" + strings.Repeat("x", maxMiB<<20):                           "limit of 1 MiB",
	} {
		if rules, err := read(t, text); rules != nil || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "rules.yaml: ") {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}
