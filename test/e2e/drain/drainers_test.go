//go:build linux

package drain

// These tests let kubectl drain, with swab's controller and its webhook beside it.

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// startController runs a replica that serves the webhook, and points the API server at it.
func (w *env) startController(flags ...string) *process {
	w.Helper()
	listener, err := w.Lab.Listen()
	w.must(err)
	address, dir := listener.Addr().(*net.TCPAddr).IP.String(), w.TempDir()
	w.must(listener.Close())
	certificate, key, err := cert.GenerateSelfSignedCertKey(address, nil, nil)
	w.must(err)
	w.must(os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600))
	w.must(os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
	p := w.swab(append([]string{
		"controller", "--drain-on=cordon", "--webhook-bind-address=" + address + ":0", "--webhook-cert-dir=" + dir,
		"--leader-elect-resource-namespace=" + w.Namespace, "--metrics-bind-address=0", "--health-probe-bind-address=0", "--log-format=json",
	}, flags...)...).says(`"path":"/evictions"`)

	configurations := w.client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	if err := configurations.Delete(w.ctx, "swab", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		w.must(err)
	}
	w.ok(configurations.Create(w.ctx, &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named("swab"), Webhooks: []registrationv1.ValidatingWebhook{{
		Name: "evictions.swab.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
		// An answer that comes too late lets the eviction pass, and the race detector can delay one by seconds.
		FailurePolicy: new(registrationv1.Ignore), TimeoutSeconds: new(int32(20)), Rules: []registrationv1.RuleWithOperations{evictions},
		ClientConfig: registrationv1.WebhookClientConfig{URL: new("https://" + p.Log("serving")[0].Address + "/evictions"), CABundle: certificate},
	}}}, metav1.CreateOptions{}))
	w.eventually("the webhook to hold an eviction", func() bool { return held(w.evict("canary", "second", true)) })
	return p
}

// evict asks as any other drainer does.
func (w *env) evict(namespace, name string, dryRun bool) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if dryRun {
		eviction.DeleteOptions = &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	}
	return w.client.CoreV1().Pods(namespace).EvictV1(w.ctx, eviction)
}

func held(err error) bool {
	return apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), "swab holds it until")
}

func (w *env) kubectlDrain() *process {
	w.Helper()
	return (&process{fixture.NewRun(w.T, w.Lab.Command(w.ctx, "kubectl", "drain", w.node, "--ignore-daemonsets")), w}).start()
}

// The subtests share a lab of their own, because a controller acts on every node.
func TestWithOtherDrainers(t *testing.T) {
	labtest.RequireNodes(t)
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2, ManagerFlags: managerFlags})
	// A bare pod that the controller may not evict keeps a later one held, which shows when a webhook is in force.
	canary := namespaceIn(t, l, "canary")
	canary.node = canary.addNode("a", corev1.ConditionTrue)
	canary.pod("first", bare, fixture.Priority("1"))
	canary.pod("second")
	canary.cordon(canary.node, true)
	for _, c := range []struct {
		name string
		test func(*env)
	}{
		{"surge", noRequestFailsUnderEitherDrainer}, {"order", kubectlKeepsTheOrderUntilTheControllerIsKilled},
		{"limits", theWebhookFailsOpen}, {"condition", aConditionDrainsOneNodeAtATime}, {"leftover", theControllerEndsASurgeThatWasLeft},
	} {
		if !t.Run(c.name, func(t *testing.T) { c.test(namespaceIn(t, l, c.name)) }) {
			return
		}
	}
}

func noRequestFailsUnderEitherDrainer(w *env) {
	w.deployServer(1)
	w.Budget("web", fixture.MinAvailable("web", 1), 1)
	move := func(drain func() *process) {
		w.Helper()
		w.node = w.Running("app=web", 1)[0].Spec.NodeName
		stop := w.startLoad()
		drain().exits(0)
		w.awaitWebCount(1)
		w.eventually("the extra pods to go", func() bool {
			pods, err := w.pods.List(w.ctx, metav1.ListOptions{})
			return err == nil && len(pods.Items) == 1 && pods.Items[0].Spec.NodeName != w.node
		})
		stop()
		w.wantAsBefore("web", 1)
		w.cordon(w.node, false)
	}
	move(func() *process { return w.drain("--surge") })
	controller := w.startController("--surge")
	move(w.kubectlDrain)

	// Without the budget, only the webhook keeps the pod until its successor is ready.
	w.must(w.client.PolicyV1().PodDisruptionBudgets(w.Namespace).Delete(w.ctx, "web", metav1.DeleteOptions{}))
	move(func() *process { return w.kubectlDrain().says("has a new pod available on another node") })
	controller.Stop()
	w.kubectl("delete", "deployment/web", "--cascade=foreground")
}

func kubectlKeepsTheOrderUntilTheControllerIsKilled(w *env) {
	n := fixture.On(w.T, w.Lab, fixture.Checked(w.T))
	w.node = n.Name
	n.Sh("mkdir " + stopRecords)
	onlyHere := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: w.node}
	}
	order := []string{"ingress", "queue", "web", "db", "logs"}
	for i, priority := range []string{"100", "9", "", "-2", "-10"} {
		changes := []fixture.PodChange{recordsItsStop, onlyHere}
		if priority != "" {
			changes = append(changes, fixture.Priority(priority))
		}
		w.Replicas(order[i], 1, changes...)
	}
	pods := w.Running("", len(order))
	w.eventually("the containers to set their traps", func() bool { return len(strings.Fields(n.Sh("ls "+stopRecords))) == len(pods) })
	controller := w.startController()
	w.kubectlDrain().exits(0).says("swab holds it until")
	w.wantStopOrder(n, pods, order)
	w.cordon(w.node, false)

	// This pod takes long to stop, and would hold the others for all that time.
	w.Running("", len(order))
	w.pod("stubborn", fixture.Priority("200"), finalized)
	kubectl := w.kubectlDrain().says("waits for " + w.Namespace + "/stubborn")
	controller.Kill()
	w.Running("app!=stubborn", 0)
	w.ok(w.pods.Patch(w.ctx, "stubborn", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{}))
	kubectl.exits(0)
	w.kubectl("delete", "replicasets", "--all")
	w.cordon(w.node, false)
}

func theWebhookFailsOpen(w *env) {
	const record = "swab.dev/evictions-held-since"
	w.node = w.addNode("a", corev1.ConditionTrue)
	w.pod("first", bare, fixture.Priority("1"))
	w.pod("second")
	w.pod("own", func(pod *corev1.PodTemplateSpec) { pod.Labels["app.kubernetes.io/name"] = "swab" })
	system := *w
	system.pods = w.client.CoreV1().Pods(metav1.NamespaceSystem)
	system.create("dns", bare)
	leader := w.startController().says(`"msg":"starting"`)
	standby := w.startController("--hold-kube-system")
	if err := w.evict(w.Namespace, "second", true); err != nil {
		w.Fatalf("on a node without a mark: %v", err)
	}
	w.cordon(w.node, true)
	w.eventually("the standby to hold evictions", func() bool {
		return held(w.evict(w.Namespace, "second", true)) && held(w.evict(metav1.NamespaceSystem, "dns", true))
	})
	if w.must(w.evict(w.Namespace, "own", true)); len(standby.Log("starting")) > 0 || w.nodeNamed(w.node).Annotations[record] != "" {
		w.Fatalf("the standby leads, or a dry run has written to the node: %v", w.nodeNamed(w.node).Annotations)
	}
	w.drain("--dry-run=server", "--ignore-annotations", "--force").exits(0).reports("second", "garbage InOrder")

	// A replica that starts later goes by the first hold of any.
	if err := w.evict(w.Namespace, "second", false); !held(err) {
		w.Fatalf("the eviction gave %v", err)
	}
	w.eventually("the record", func() bool { return w.nodeNamed(w.node).Annotations[record] != "" })
	standby.Stop()
	later := w.startController()
	w.must(w.evict(metav1.NamespaceSystem, "dns", true))
	w.kubectl("annotate", "--overwrite", "node/"+w.node, record+"=2020-01-01T00:00:00Z")
	w.eventually("the hold to end", func() bool { return w.evict(w.Namespace, "second", true) == nil })
	w.cordon(w.node, false)
	w.eventually("the record to go with the mark", func() bool { return w.nodeNamed(w.node).Annotations[record] == "" })
	later.Stop()

	brief := w.startController("--max-hold=2s")
	w.cordon(w.node, true)
	w.eventually("a hold", func() bool { return held(w.evict(w.Namespace, "second", true)) })
	w.eventually("its end", func() bool { return w.evict(w.Namespace, "second", false) == nil })
	w.wantUntouched("first")
	brief.Stop()
	leader.Stop()
}

func aConditionDrainsOneNodeAtATime(w *env) {
	nodes := []string{w.addNode("a", corev1.ConditionTrue), w.addNode("b", corev1.ConditionTrue)}
	set := func(node string, status corev1.ConditionStatus) {
		w.ok(w.client.CoreV1().Nodes().PatchStatus(w.ctx, node, fmt.Appendf(nil, `{"status": {"conditions": [{"type": "KernelDeadlock", "status": %q}]}}`, status)))
	}
	w.pod("a", on(nodes[0]), fixture.Priority("1"))
	w.pod("b", on(nodes[1]), fixture.Priority("1"))
	set(nodes[0], corev1.ConditionTrue)
	set(nodes[1], corev1.ConditionFalse)
	controller := w.startController("--drain-on=condition:KernelDeadlock")
	w.awaitGone("a")
	w.wantNode(nodes[0], false, true)

	set(nodes[1], corev1.ConditionTrue)
	controller.says("too many nodes are out of service")
	w.wantUntouched("b")
	set(nodes[0], corev1.ConditionFalse)
	w.awaitGone("b")
	w.eventually("the first node's taint to go", func() bool {
		return !slices.ContainsFunc(w.nodeNamed(nodes[0]).Spec.Taints, func(t corev1.Taint) bool { return t.Key == "swab.dev/draining" })
	})
	controller.Stop()
}

func theControllerEndsASurgeThatWasLeft(w *env) {
	w.node = w.addNode("a", corev1.ConditionTrue)
	w.deploy("web", 1, rollingUpdate, w.here, fixture.Annotated("swab.dev/surge", "true"))
	flags := []string{"--leader-elect=false", w.asController("drain-on", "surge")}
	controller := w.startController(flags...)
	w.cordon(w.node, true)
	w.awaitWebCount(2)
	w.cordon(w.node, false)
	w.awaitWebCount(1)

	w.Running("app=web", 1)
	w.cordon(w.node, true)
	w.awaitWebCount(2)
	controller.Kill()
	w.must(w.client.CoreV1().Nodes().Delete(w.ctx, w.node, metav1.DeleteOptions{}))
	w.startController(flags...).says("removed the extra replica").Stop()
	w.wantAsBefore("web", 1)
}

// asController gives the flag that leaves swab only the rights which the chart grants for these features.
func (w *env) asController(features ...string) string {
	w.Helper()
	for _, feature := range features {
		var rules []rbacv1.PolicyRule
		file, err := os.ReadFile("../../../deploy/chart/rules/" + feature + ".yaml")
		w.must(err)
		w.must(yaml.UnmarshalStrict(file, &rules))
		fixture.Grant(w.T, w.Lab, w.Namespace, rules...)
	}
	return "--as=" + w.Namespace
}
