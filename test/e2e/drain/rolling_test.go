//go:build linux

package drain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestARollingDrainStopsAtAFailureAndCarriesOn(t *testing.T) {
	w := newEnv(t)
	w.replicas("web", 1)
	second, third, dir := w.addNode("b", corev1.ConditionTrue), w.addNode("c", corev1.ConditionTrue), t.TempDir()
	w.pod("queued", on(third))
	command := fmt.Sprintf(`cd %s; echo "patching $NODE"; echo "$NODE" >>log; test "$NODE" != %s -o -e mended`, dir, second)
	wantLog := func(nodes ...string) {
		t.Helper()
		log, err := os.ReadFile(filepath.Join(dir, "log"))
		if w.must(err); !slices.Equal(strings.Fields(string(log)), nodes) {
			t.Fatalf("the command ran for %q, want %q", log, nodes)
		}
	}
	roll := func(more ...string) *process {
		return w.drain(append(more, second, third, "--rolling", "--exec", command, w.cluster())...)
	}
	w.pod("bare", bare, on(third))
	roll().exits(3).ends("refused")
	w.wantNode(w.node, false, false)
	w.remove("bare")

	p := roll().exits(1).ends("failed").says("patching "+w.node).says("node "+second+": the command failed: exit status 1").reports(third, "keep NotReached")
	wantLog(w.node, second)
	w.wantNode(w.node, false, false)
	w.wantNode(second, true, false)
	w.wantNode(third, false, false)
	w.wantUntouched("queued")
	p.follow("To give the drain up").exits(0)
	w.wantNode(second, false, false)

	w.must(os.WriteFile(filepath.Join(dir, "mended"), nil, 0o600))
	p.follow("To carry on").exits(0).ends("drained").reports(w.node, "keep MaintenanceDone", "skipped").reports(third, "keep MaintenanceDone").reports("queued", removed)
	wantLog(w.node, second, second, third)
	w.wantNode(third, false, false)
	w.Running("app=web", 1)

	// A finished run leaves no record, so the next patch night does every node.
	roll().exits(0)
	wantLog(w.node, second, second, third, w.node, second, third)
}

func TestARollingDrainWaitsForTheNodeAndThenForAPodThatIsTiedToIt(t *testing.T) {
	w := newEnv(t)
	w.replicas("db", 1)
	setReady := func(status corev1.ConditionStatus) string {
		return fmt.Sprintf(`kubectl patch node %s --subresource=status -p '{"status": {"conditions": [{"type": "Ready", "status": %q}]}}'`, w.node, status)
	}
	roll := func() *process { return w.drain("--rolling", "--exec", setReady(corev1.ConditionFalse)) }
	roll().says("it is not Ready").interrupt().exits(1).ends("interrupted")
	w.wantNode(w.node, true, false)

	// The command has succeeded, so it is not run again.
	w.must(w.Lab.Command(w.ctx, "sh", "-c", setReady(corev1.ConditionTrue)).Run())
	roll().exits(0)
	w.Running("app=db", 1)
	w.awaitReplicas("db", 1)
	w.drain("--rolling", "--exec=true").exits(0).says("is back in service")
	if pods, err := w.pods.List(w.ctx, metav1.ListOptions{}); err != nil || len(pods.Items) != 1 || !fixture.Serving(&pods.Items[0]) {
		t.Errorf("it ended before the replacement was ready: %v", err)
	}
}

func TestARollingDrainThatIsRunAgainStillWaitsForReplacements(t *testing.T) {
	w := newEnv(t)
	w.replicas("web", 1)
	second := w.addNode("b", corev1.ConditionTrue)
	w.pod("queued", on(second))
	// From now on the replacements never become ready.
	template := `{"spec": {"template": {"metadata": {"annotations": {"test/unready": "true"}}}}}`
	w.ok(w.client.AppsV1().ReplicaSets(w.Namespace).Patch(w.ctx, "web", types.MergePatchType, []byte(template), metav1.PatchOptions{}))
	w.awaitReplicas("web", 1)
	roll := func() *process { return w.drain(second, "--rolling", "--exec=true").says("has 0 of 1 pods ready") }
	roll().Kill()
	roll().interrupt().exits(3).reports("replicaset/web", "garbage AwaitsReplacement")
	w.wantUntouched("queued")
	w.wantNode(second, false, false)
}

func TestARollingDrainLeavesOthersNodesCordoned(t *testing.T) {
	w := newEnv(t)
	second := w.addNode("b", corev1.ConditionTrue)
	w.drain("--reason=bad disk").exits(0)
	w.cordon(second, true)
	w.drain(second, "--rolling", "--exec=true").exits(0).reports(w.node, "keep MaintenanceDone", "stays cordoned").reports(second, "keep MaintenanceDone", "stays cordoned")
	w.wantNode(second, true, false)
	w.drain().exits(0).says(`for the reason "bad disk"`)
}

func TestARollingDrainOfRealNodesFailsNoRequest(t *testing.T) {
	labtest.RequireNodes(t)
	t.Parallel()
	l, ctx := labtest.Start(t, lab.Options{Nodes: 3}), t.Context()
	w := &env{T: t, Workloads: fixture.Workloads{T: t, Lab: l, Namespace: metav1.NamespaceDefault}, ctx: ctx, client: l.Client}
	// It has no budget, so only swab's waiting keeps a replica up.
	w.deployServer(2, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: fixture.App("web"), TopologyKey: corev1.LabelHostname}},
		}}
	})
	w.eventually("each kubelet to have its Lease", func() bool {
		leases, err := l.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
		return err == nil && len(leases.Items) == len(l.Nodes)
	})
	original := w.Running("app=web", 2)

	dir, stop := t.TempDir(), w.startLoad()
	p := w.swab("drain", "-l", corev1.LabelHostname, "--rolling", "-o", "json", "--exec", "cd "+dir+`; echo "rebooting $NODE"; until test -e "$NODE"; do sleep 0.1; done`)
	for _, node := range l.Nodes {
		p.says("rebooting " + node.Name)
		// The command returns while the kubelet is down and the node still looks Ready, as in a reboot.
		w.must(node.StopKubelet(ctx))
		w.must(os.WriteFile(filepath.Join(dir, node.Name), nil, 0o600))
		p.says(node.Name + ": waiting, because")
		w.wantNode(node.Name, true, false)
		w.must(node.Reboot(ctx))
		w.must(node.StartKubelet(ctx))
	}
	p.exits(0).ends("drained").reports(original[0].Name, removed).reports(original[1].Name, removed)
	stop()
	for _, node := range l.Nodes {
		w.wantNode(node.Name, false, false)
	}
}
