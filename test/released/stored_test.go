//go:build linux

package released

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/explain/tree"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fakecluster"
)

// survives reads a file into today's type, and writes it again.
func survives[T any](t *testing.T, path string) (value T) {
	t.Helper()
	must(t, yaml.UnmarshalStrict([]byte(read(t, path)), &value))
	again, err := json.Marshal(value)
	must(t, err)
	expectFields(t, path, read(t, path), string(again))
	return value
}

type document[T any] struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Node       string          `json:"node"`
	Findings   []T             `json:"findings"`
	Totals     []report.Total  `json:"totals"`
	Unseen     []report.Unseen `json:"unseen"`
	Objects    []tree.Node     `json:"objects"`
}

// expectWritten goes through the product's own writer, which has the names at the top.
func (d document[T]) expectWritten(t *testing.T, path string) {
	r := report.Report{Node: d.Node, Unseen: d.Unseen}
	for _, total := range d.Totals {
		r.Examined = append(r.Examined, report.Examined{Kind: total.Kind})
	}
	var written strings.Builder
	must(t, report.WriteDetailed(&written, report.JSON, r, d.Findings, report.ListOf("objects", d.Objects)))
	expectFields(t, path, read(t, path), written.String())
}

func TestTodaysTypesHaveEveryFieldOfTheReleasedDocuments(t *testing.T) {
	paths, _ := filepath.Glob("testdata/output/*.json")
	if len(paths) < 5 {
		t.Fatalf("there are only %v", paths)
	}
	for _, path := range paths {
		if strings.Contains(path, "drain") {
			survives[document[plan.Item]](t, path).expectWritten(t, path)
		} else {
			survives[document[why.Cause]](t, path).expectWritten(t, path)
		}
	}
}

func TestAReleasedNodeReportIsUnderstood(t *testing.T) {
	r := survives[v1alpha1.NodeReport](t, "testdata/nodereport.json")
	v := fakecluster.Cluster{}.View()
	v.Now = r.Status.HeartbeatTime.Time
	if cause := why.NewTracer(v).ReportCause(r); cause == nil || cause.Reason != why.LeftOnNode || cause.Verdict != report.Garbage {
		t.Errorf("got %+v", cause)
	}
}

func TestANodeThatTheReleaseHasDrainedIsUnderstood(t *testing.T) {
	node := survives[corev1.Node](t, "testdata/node.json")
	if _, began := plan.DrainBegan(&node); !began || len(node.Spec.Taints) == 0 || node.Annotations["swab.dev/stopped-daemons"] == "" {
		t.Fatalf("its drain is not recognised: %+v", node)
	}
	// This is there only while a drain runs.
	node.Annotations["swab.dev/drain-holder"] = "ABCDEFGH 2030-01-01T12:00:00Z"
	if until := plan.HeldUntil(&node); !until.Equal(fakecluster.Now.Add(time.Minute)) {
		t.Errorf("it is held until %s", until)
	}
	plan.Undrain(&node)
	left, err := json.Marshal(node.Annotations)
	if must(t, err); node.Spec.Unschedulable || strings.Contains(string(left), "swab.dev") || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "swab.dev/draining" }) {
		t.Errorf("an undrain leaves %+v and %s", node.Spec, left)
	}
}
