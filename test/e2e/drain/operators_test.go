//go:build linux

package drain

// The operators here are stand-ins: each test plays the part of one, as its documentation describes it.

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

// ownedBy names a custom resource whose type is not served, so that no collector takes the pod away.
func ownedBy(apiVersion, kind string) fixture.PodChange {
	return func(pod *corev1.PodTemplateSpec) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "main", UID: "1", Controller: new(true)}}
	}
}

// Longhorn, CloudNativePG and JuiceFS keep a budget that allows nothing until the pod's clients have left.
func TestAnOperatorThatWaitsForALaterPod(t *testing.T) {
	w := newEnv(t)
	w.pod("engine", ownedBy("storage.example.com/v1", "InstanceManager"))
	w.pod("client", fixture.Priority("-10"))
	w.Daemons("driver", w.here, fixture.Priority("-5"))
	driver := w.Running("app=driver", 1)[0].Name
	w.Budget("engine", fixture.MinAvailable("engine", 1), 1)
	w.drain("--dry-run").exits(0).reports("engine", "garbage WaitsForOperator", "InstanceManager")
	scan := w.swab("scan", "-n", w.Namespace, "-o", "json")
	if scan.Wait(); slices.ContainsFunc(scan.findings(), func(f finding) bool { return strings.HasPrefix(f.Reason, "Budget") }) {
		t.Error("scan reports the operator's budget")
	}

	p := w.drain().says("/client: gone").interrupt().exits(3).reports("engine", "stuck WaitsForOperator").says("Leave the budget as it is")
	if w.wantUntouched("engine", driver); strings.Contains(p.Stderr.String(), "relax") {
		t.Error("it suggests relaxing the budget")
	}
	p = w.drain().says("waits for the operator")
	w.must(w.client.PolicyV1().PodDisruptionBudgets(w.Namespace).Delete(w.ctx, "engine", metav1.DeleteOptions{}))
	if p.exits(0).reports("engine", removed).reports(driver, removed); p.finding(driver).LeftAt.Before(p.finding("engine").LeftAt) {
		t.Error("the driver left first")
	}
}

// Strimzi's drain cleaner refuses and rolls the broker. KubeVirt answers 429 and migrates the machine.
func TestAWebhookActsOnlyOnARealEviction(t *testing.T) {
	for name, c := range map[string]struct {
		code     int32
		planExit int
		want     string
	}{
		"it refuses":   {http.StatusInternalServerError, 3, "stuck RequestRefused"},
		"it postpones": {http.StatusTooManyRequests, 0, "garbage RequestRefused"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newEnv(t)
			pod := w.pod("broker", ownedBy("kafka.example.com/v1", "PodSet"))
			w.pod("last", fixture.Priority("-1"))
			forReal := w.refuseEvictions(pod, metav1.Status{Code: c.code, Message: "the operator will move it"})
			w.drain("--dry-run=server").exits(c.planExit).ends("planned").reports("broker", c.want, "the operator will move it")
			w.Budget("broker", fixture.MinAvailable("broker", 1), 1)
			w.drain("--dry-run=server").exits(0).reports("broker", "garbage WaitsForOperator", "the operator will move it")
			if forReal.Load() > 0 {
				t.Fatal("the webhook took a dry run for an eviction")
			}

			p := w.drain().says("/last: gone")
			w.eventually("a retry", func() bool { return forReal.Load() > 1 })
			w.remove("broker")
			p.exits(0).reports("broker", "garbage InOrder gone")
		})
	}
}

// OpenKruise has one.
func TestADaemonSetOfAnotherGroupStays(t *testing.T) {
	w := newEnv(t)
	w.pod("agent", ownedBy("apps.kruise.io/v1alpha1", "DaemonSet"))
	w.drain().exits(0).reports("agent", "keep DaemonSetPod")
	w.wantUntouched("agent")
}

// Autoscalers, kured and managed upgrades evict every pod at once.
func TestAnotherDrainerAtTheSameTime(t *testing.T) {
	w := newEnv(t)
	w.pod("first", slow, fixture.Priority("1"))
	w.pod("second")
	p := w.drain().says("/first: is stopping")
	kubectl := w.Lab.Command(w.ctx, "kubectl", "drain", w.node, "--ignore-daemonsets")
	other := (&process{fixture.NewRun(t, kubectl), w}).start()
	p.says("/second: gone")
	w.remove("first")
	p.exits(0).reports("first", removed).reports("second", "garbage InOrder gone")
	other.exits(0)
}

func TestLoadBalancersLoseEachNodeAtItsTurn(t *testing.T) {
	w := newEnv(t)
	queued, foreign := w.addNode("b", corev1.ConditionTrue), w.addNode("c", corev1.ConditionTrue)
	excluded := func(node string) bool {
		return metav1.HasLabel(w.nodeNamed(node).ObjectMeta, corev1.LabelNodeExcludeBalancers)
	}
	w.must(w.Lab.Command(w.ctx, "kubectl", "label", "node", foreign, corev1.LabelNodeExcludeBalancers+"=").Run())
	w.pod("web")
	p := w.drain(queued, foreign, "--exclude-from-load-balancers=1h").says("waits 1h0m0s for load balancers")
	if w.wantUntouched("web"); !excluded(w.node) || excluded(queued) {
		t.Fatal("only the first node should have the label")
	}
	p.interrupt().exits(3).reports(w.node, "garbage LoadBalancerWait")

	p = w.drain(queued, foreign, "--exclude-from-load-balancers", w.cluster()).exits(0).reports("web", removed)
	if !excluded(queued) {
		t.Fatal("the second node has no label")
	}
	p.follow("To take traffic again").exits(0)
	if w.swab("undrain", foreign).exits(0); excluded(w.node) || excluded(queued) || !excluded(foreign) {
		t.Error("only the label that was not swab's should be left")
	}
}
