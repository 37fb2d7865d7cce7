package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestDrainCommandsRejectBadUsageBeforeConnecting(t *testing.T) {
	missing := "--kubeconfig=" + filepath.Join(t.TempDir(), "none")
	for line, want := range map[string]string{
		"drain":                                 "names of nodes or --selector",
		"drain a -l pool=old":                   "names of nodes or --selector",
		"undrain":                               "names of nodes or --selector",
		"drain -l ==":                           "--selector:",
		"drain pod/a":                           `"pod/a" cannot be a node's name`,
		"drain a --dry-run=yes":                 "client, server or none",
		"drain a --concurrency=0":               "at least 1",
		"drain a --chunk-size=-1":               "cannot be negative",
		"drain a --pod-selector===":             "--pod-selector:",
		"drain a --volume-timeout=0":            "--wait-for-volumes=false",
		"drain a --timeout=1m --force-after=2m": "would never apply",
		"drained a --only-annotated --ignore-annotations": "would select no pod",
		"drained": "names of nodes or --selector",
		"drain a --total-timeout=1m --force-after=2m":        "would never apply",
		"drain a --rolling":                                  "go together",
		"drain a --exec=true":                                "go together",
		"drain a --rolling --exec=true --concurrency=2":      "one node at a time",
		"drain a --exclude-from-load-balancers 30s":          "write --exclude-from-load-balancers=30s",
		"drain a --reason=" + strings.Repeat("x", 257):       "limit of 256",
		"drain a --rules=":                                   "--rules:",
		"drained a --rules=.":                                "is a directory",
		"controller --drain-on=cordon --rules=drain_test.go": "--rules: drain_test.go: ",
		"undrain a --dry-run=yes":                            "client, server or none",
		"drained a --retries=-1":                             "cannot be negative",
	} {
		var out, errs strings.Builder
		if code := Run(t.Context(), append(strings.Fields(line), missing), Streams{&out, &errs}); code != 2 || out.Len() > 0 || !strings.Contains(errs.String(), want) {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want exit 2 and %q", line, code, &out, &errs, want)
		}
	}
}

func TestDrainedWithoutAClusterIsNotClean(t *testing.T) {
	var out, errs strings.Builder
	code := Run(t.Context(), []string{"drained", "a", "-o", "yaml", "--kubeconfig", filepath.Join(t.TempDir(), "none")}, Streams{&out, &errs})
	if code != 1 || !strings.Contains(out.String(), "kind: Report") || !strings.Contains(out.String(), "source: kubeconfig") {
		t.Errorf("exit %d, stdout %q, stderr %q", code, &out, &errs)
	}
}
