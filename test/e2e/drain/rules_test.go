//go:build linux

package drain

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
)

func emptyDirs(names ...string) fixture.PodChange {
	return func(pod *corev1.PodTemplateSpec) {
		for _, name := range names {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name})
		}
	}
}

func (w *env) rules(text string) string {
	w.Helper()
	path := filepath.Join(w.TempDir(), "rules.yaml")
	w.must(os.WriteFile(path, []byte(text), 0o600))
	return "--rules=" + path
}

func (w *env) finish(pod string) {
	w.Helper()
	w.ok(w.pods.Patch(w.ctx, pod, types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status"))
}

func TestRules(t *testing.T) {
	w := newEnv(t)
	w.Daemons("logs", w.here)
	logs := w.Running("app=logs", 1)[0].Name
	w.pod("report")
	w.pod("endless")
	w.pod("debug", bare)
	w.pod("meshed", emptyDirs("istio-envoy"), fixture.Priority("5"))
	w.pod("cache", emptyDirs("istio-envoy", "data"))
	w.drain(w.rules("rules:\n- {selector: app=logs,\n   prority: 1}")).exits(2).says(`rules.yaml: line 3: "prority"`)
	rules := w.rules(`rules:
  - {ownerKind: DaemonSet, selector: app=logs, priority: -100}
  - {selector: app=report, action: wait}
  - {selector: app=endless, action: wait, timeout: 1s}
  - {namespace: ` + w.Namespace + `, selector: app=debug, action: skip}
  - {namespaceSelector: kubernetes.io/metadata.name=` + w.Namespace + `, deleteEmptyDir: [istio-envoy], priority: 1}
`)
	w.swab("drain", w.node, rules, "--dry-run").exits(3).prints("rule 1: priority -100").prints("rule 5: deleteEmptyDir").prints("its emptyDir data in data would be lost")
	w.drain(rules, w.as("no-namespaces")).exits(1).says("namespaces for the rules")
	w.wantNode(w.node, false, false)
	w.remove("cache")

	p := w.drain(rules).says("/endless: gone")
	w.wantUntouched("report", logs)
	w.drained(rules).exits(3).reports("report", "garbage WaitsToFinish")
	w.finish("report")
	p.exits(0).reports("meshed", removed).reports(logs, removed).reports("debug", "keep RuleSkips")
	if f := p.finding(logs); f.Rule != 1 || f.RuleChose != "priority -100" || f.Wave != "-100" || p.finding("meshed").Wave != "5" {
		t.Errorf("%+v", f)
	}
	w.drained(rules).exits(0)
	w.drained().exits(3)
	w.wantUntouched("debug")
}

func TestMarks(t *testing.T) {
	w := newEnv(t)
	const karpenter, autoscaler = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	clusterAPI := func(value string) fixture.PodChange {
		return func(pod *corev1.PodTemplateSpec) { pod.Labels["cluster.x-k8s.io/drain"] = value }
	}
	w.pod("karpenter", fixture.Annotated(karpenter, "true"))
	w.pod("timed", fixture.Annotated(karpenter, "1h"))
	w.pod("unsafe", fixture.Annotated(autoscaler, "false"))
	w.pod("completes", clusterAPI("wait-completed"))
	w.pod("skip", clusterAPI("skip"))
	w.pod("safe", bare, emptyDirs("cache"), fixture.Annotated(autoscaler, "true"))
	w.swab("drain", w.node, "--dry-run").exits(3).prints(autoscaler + "=true").prints("is marked " + karpenter + "=true, and goes all the same")

	p := w.drain("--honor-marks").says("/safe: gone")
	w.wantUntouched("karpenter", "timed", "unsafe", "completes", "skip")
	w.ok(w.pods.Patch(w.ctx, "timed", types.MergePatchType, []byte(`{"status": {"startTime": "2020-01-01T00:00:00Z"}}`), metav1.PatchOptions{}, "status"))
	w.ok(w.pods.Patch(w.ctx, "karpenter", types.MergePatchType, []byte(`{"metadata": {"annotations": null}}`), metav1.PatchOptions{}))
	w.finish("completes")
	p.says("/timed: gone").says("/karpenter: gone").says("/completes: gone").interrupt().exits(3).reports("unsafe", "stuck DoNotDisrupt").reports("skip", "keep MarkSkips")
	w.drained("--honor-marks").exits(3)
	w.drain().exits(0).says("goes all the same").reports("unsafe", removed).reports("skip", removed)
}
