package scan_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/report"
)

func TestMarkdown(t *testing.T) {
	result, _ := testCase{forbidden: "secrets", objects: objects{
		object("Node", "n1").With("spec: {taints: [{key: swab.dev/draining, effect: NoSchedule}]}"),
		reportOf("n1", "13", `mode: remove, garbage: 2, totals: [{kind: "<b>|", garbage: 2, garbageBytes: 2048}],
			findings: [{kind: pod-log, name: a, verdict: garbage, reason: PodGone, message: "[a](http://www.b) *c*\n# d"}],
			removals: {total: 7, bytes: 1024, lastTime: "2030-01-01T11:00:00Z"}`),
	}}.scan(t)
	want := strings.ReplaceAll(`# swab scan of the cluster

2 findings in 2 objects, as of 2030-01-01T12:00:00Z.

**This report is incomplete.** See what could not be checked, below.

## What is stuck

### node n1 (DrainTaintLeft)

- Cause: it is uncordoned, and the taint swab.dev/draining still keeps pods off it
- Next: Remove the taint. Risk: pods are scheduled there again.

´´´sh
swab undrain n1
´´´

## What leaked

These are left on the nodes:

| KIND | NODES | GARBAGE | SIZE | STUCK | UNKNOWN |
|---|---|---|---|---|---|
| \<b\>\| | 1 | 2 | 2.0 KiB | 0 | 0 |

### node n1 (LeftOnNode)

- Cause: its agent reports 2 garbage, 0 stuck and 0 unknown; first, a pod-log as garbage (PodGone): \[a\](http\://www\.b) \*c\*\\n\# d
- Next: On n1, remove the garbage. Risk: the logs of pods that are gone go too.

´´´sh
swab node sweep
´´´

## What was freed

Removed so far: 7 (1.0 KiB), most recently 60m ago. Nodes: 1 in the mode remove.

## What could not be checked

| SOURCE | ERROR |
|---|---|
| secrets | forbidden: no access |
`, "´", "`")
	if diff := cmp.Diff(want, result.Markdown(scan.Options{}, nil)); diff != "" {
		t.Error(diff)
	}
}

func TestMarkdownOfACleanNamespace(t *testing.T) {
	result, _ := testCase{namespace: "shop", objects: objects{object("ConfigMap", "shop/a")}}.scan(t)
	page := result.Markdown(scan.Options{Namespace: "shop", Skip: []report.Reason{scan.FinishedPods}}, nil)
	for _, want := range []string{"# swab scan of the namespace shop", "Nothing stuck was found.", "No leak was found.", "limited by --skip", "Leaks on nodes were not looked for", "only in a scan of the whole cluster"} {
		if !strings.Contains(page, want) || strings.Contains(page, "could not be checked") {
			t.Errorf("want %q in:\n%s", want, page)
		}
	}
}
