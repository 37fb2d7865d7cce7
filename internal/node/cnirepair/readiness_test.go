package cnirepair

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
)

func TestWhatRepairWaitsFor(t *testing.T) {
	type pods = []corev1.Pod
	named := func(plugins ...string) Expected { return Expected{Plugins: plugins} }
	prefix := func(value string) corev1.Pod {
		return calicoPod(func(pod *corev1.Pod) {
			pod.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: calicoInterfaces, Value: value}}}}
		})
	}
	istio, istioDown := daemon("k8s-app", "istio-cni-node"), daemon("k8s-app", "istio-cni-node", notReady)
	meshed, aws := chain("calico", "istio-cni"), chain("aws-cni", "istio-cni")
	hidden := cni.Config{Name: "multus", Type: "multus-shim", ClusterNetwork: "x"}
	selected := Expected{Plugins: []string{"calico"}, Pods: cilium.Pods}
	for name, test := range map[string]struct {
		expected Expected
		pods     pods
		active   cni.Config
		shadowed []cni.Config
		after    time.Duration
		// checks are the names of the CNIs that pods are judged by. The other two are how the texts begin.
		checks, waiting, unused string
	}{
		"nothing": {pods: pods{calicoPod(), istio}, active: meshed, checks: "Calico Istio"},
		"a detected plugin does not hold up Calico": {pods: pods{calicoPod(), istioDown}, active: meshed, checks: "Calico", waiting: "Istio's CNI pod to be ready"},
		"a named plugin does":                       {expected: named("istio-cni"), pods: pods{calicoPod(), istioDown}, active: meshed, waiting: "Istio's CNI pod to be ready"},
		"a detected CNI holds up a named plugin": {expected: named("istio-cni"), pods: pods{daemon("k8s-app", "cilium", notReady), istio},
			active: chain("cilium-cni", "istio-cni"), waiting: "Cilium's pod to be ready"},
		"the pod of a known plugin":      {expected: named("istio-cni"), active: meshed, waiting: "a pod with the labels k8s-app=istio-cni-node"},
		"the pod that a selector names":  {expected: selected, pods: pods{calicoPod()}, active: meshed, waiting: "a pod with the labels app=cilium"},
		"no pod for a built-in Flannel":  {expected: named("flannel"), active: chain("flannel"), checks: "Flannel"},
		"a named plugin, however long":   {expected: named("istio-cni"), pods: pods{istio}, active: chain("calico"), after: time.Hour, waiting: "the runtime to use Istio"},
		"a configuration that is late":   {pods: pods{calicoPod()}, active: aws, after: time.Minute, waiting: "the runtime to use Calico"},
		"a configuration behind another": {pods: pods{calicoPod()}, active: aws, shadowed: []cni.Config{meshed}, after: time.Hour, waiting: "the runtime to use Calico"},
		"not one that never comes":       {pods: pods{calicoPod()}, active: aws, after: time.Hour, unused: "Calico runs on this node, but no"},
		"not Calico for policy only":     {pods: pods{prefix("eni")}, active: aws, unused: "Calico only enforces policy"},
		"Calico with its own interfaces": {pods: pods{prefix("cali,tap")}, active: aws, waiting: "the runtime to use Calico"},
		"policy only holds up no plugin": {expected: named("istio-cni"), pods: pods{prefix("azv"), istio}, active: aws, checks: "Istio", unused: "Calico only"},
		"Multus's default network":       {pods: pods{calicoPod()}, active: hidden, after: time.Hour, waiting: "Multus to use Calico"},
		"nothing once that is found": {expected: cilium, pods: pods{daemon("app", "cilium")},
			active: hidden.WithDelegates([]cni.Config{{File: "x", Name: "cilium", Type: "cilium-cni"}}), checks: "the network cilium"},
	} {
		for i := range test.pods {
			test.pods[i] = TrimPod(&test.pods[i])
		}
		setup := cni.Setup{Active: test.active, Configs: append(test.shadowed, test.active)}
		got := test.expected.readiness(test.pods, []state.Sandbox{podIn("cni", good).sandbox}, setup, cniReady.Add(test.after))
		var checks []string
		for _, c := range got.checks {
			checks = append(checks, c.name)
		}
		begins := func(text, start string) bool { return strings.HasPrefix(text, start) && (text == "") == (start == "") }
		if strings.Join(checks, " ") != test.checks || !begins(got.waiting, test.waiting) || !begins(strings.Join(got.unused, ""), test.unused) {
			t.Errorf("%s: checks %q, waits for %q, and says %q", name, checks, got.waiting, got.unused)
		}
	}
}
