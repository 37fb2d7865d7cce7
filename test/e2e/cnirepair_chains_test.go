//go:build linux

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/test/fixture"
)

const (
	ciliumPrefix, bridgePrefix, isolatedPrefix = "10.240.0.", "10.241.0.", "10.242.0."
	portmapPlugin                              = `"type": "portmap"`
)

var (
	ciliumPlugin = fixture.Bridged("cilium-cni", ciliumPrefix)
	bridgePlugin = fixture.Bridged("bridge", bridgePrefix)
)

// Each step builds on the one before it.
func TestRepairByPluginChains(t *testing.T) {
	n := startNode(t)
	installCRD(t, n)
	n.InstallPlugins()
	n.AddRuntimeClass("isolated", isolatedPrefix)
	n.RunDaemon("cilium")
	for _, step := range []struct {
		name string
		run  func(*testing.T, *fixture.Node)
	}{
		{"Cilium under another name, and pods that must stay", repairsForCilium},
		{"a mesh's plugin that was added later", repairsForAMesh},
		{"behind Multus, as on OpenShift", repairsBehindMultus},
		{"Calico for policy only, as on EKS", leavesPolicyOnlyCalico},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, n.For(t)) }) {
			return
		}
	}
}

func startEvicting(n *fixture.Node, flags ...string) *fixture.Agent {
	return n.StartAgent(repairFlags(append(flags, "--mode=remove", "--cni-repair=evict")...)...)
}

// awaitVerdicts waits for the NodeReport to have just these findings of CNI repair, by app, and gives their messages.
func awaitVerdicts(t *testing.T, n *fixture.Node, want map[string]string) map[string]string {
	t.Helper()
	messages := map[string]string{}
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool {
		got := map[string]string{}
		for _, f := range s.Findings {
			app, _, _ := strings.Cut(strings.TrimPrefix(f.Name, "default/"), "-")
			got[app], messages[app] = strings.TrimSpace(fmt.Sprint(f.Verdict, " ", f.Reason, " ", f.Result)), f.Message
		}
		return cmp.Equal(got, want)
	})
	return messages
}

// advisedFlags gives the flags that a message names.
func advisedFlags(message string) []string {
	return strings.Fields(strings.Join(regexp.MustCompile(`--cni-plugin [\w-]+|--cni-repair-\w+`).FindAllString(message, -1), " "))
}

// expectEvicted stops the agent, which must have removed one pod of this app and no other.
func expectEvicted(t *testing.T, agent *fixture.Agent, app string) {
	t.Helper()
	agent.Stop()
	if lines := agent.Log("removed"); len(lines) != 1 || !strings.HasPrefix(lines[0].Pod, "default/"+app+"-") {
		t.Errorf("want one pod of %s removed, got %+v", app, lines)
	}
}

func awaitReplaced(n *fixture.Node, old corev1.Pod, prefix string) {
	n.AwaitPods("app="+old.Labels["app"], 1, func(pod corev1.Pod) bool { return pod.UID != old.UID && fixture.RunningOn(prefix)(pod) })
}

func repairsForCilium(t *testing.T, n *fixture.Node) {
	n.UseChain("cilium", ciliumPlugin)
	n.Deploy("renamed", 1)
	n.Deploy("isolated", 1, func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = new("isolated") })
	checkRenamed, checkIsolated := watchPods(t, n, "app=renamed", 1, ciliumPrefix), watchPods(t, n, "app=isolated", 1, isolatedPrefix)
	n.UseChain("fallback", bridgePlugin)
	n.Deploy("early", 1)
	n.Deploy("chosen", 1, func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{"v1.multus-cni.io/default-network": "other"}
	})
	n.Deploy("scratch", 1, func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
	checkAll, checkChosen := watchPods(t, n, "app in (early, chosen, scratch)", 3, bridgePrefix), watchPods(t, n, "app=chosen", 1, bridgePrefix)
	n.UseChain("portmap", ciliumPlugin, portmapPlugin)

	t.Log("An agent that may evict only reports for a CNI that it detected.")
	agent := startEvicting(n)
	messages := awaitVerdicts(t, n, map[string]string{"early": "garbage Miswired", "chosen": "keep OwnNetwork", "scratch": "stuck WouldLoseData"})
	agent.Stop()
	checkAll()

	agent = startEvicting(n, "--cni-network=portmap", "--cni-pod-selector=k8s-app=cilium")
	n.AwaitPods("app=early", 1, fixture.RunningOn(ciliumPrefix))
	awaitVerdicts(t, n, map[string]string{"chosen": "keep OwnNetwork", "scratch": "stuck WouldLoseData"})
	expectEvicted(t, agent, "early")

	t.Log("The flags that the report names turn repair on.")
	agent = startEvicting(n, advisedFlags(messages["scratch"])...)
	n.AwaitPods("app=scratch", 1, fixture.RunningOn(ciliumPrefix))
	awaitVerdicts(t, n, map[string]string{"chosen": "keep OwnNetwork"})
	expectEvicted(t, agent, "scratch")
	checkRenamed()
	checkIsolated()
	checkChosen()
	kubectl(t, n, "delete", "replicaset", "chosen", "--wait=false")
}

func repairsForAMesh(t *testing.T, n *fixture.Node) {
	n.Deploy("meshed", 1, func(pod *corev1.Pod) {
		pod.Annotations, pod.Spec.Containers[0].Name = map[string]string{"sidecar.istio.io/status": "{}"}, "istio-proxy"
	})
	n.RunDaemon("istio-cni-node")
	meshed := n.AwaitPods("app=meshed", 1, fixture.RunningOn(ciliumPrefix))[0]

	agent := startEvicting(n)
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.CNIRepairWaiting == "the runtime to use Istio" })
	n.UseChain("portmap", ciliumPlugin, portmapPlugin, `"type": "istio-cni"`)
	messages := awaitVerdicts(t, n, map[string]string{"meshed": "garbage Miswired"})
	agent.Stop()

	agent = startEvicting(n, advisedFlags(messages["meshed"])...)
	awaitReplaced(n, meshed, ciliumPrefix)
	awaitVerdicts(t, n, map[string]string{})
	expectEvicted(t, agent, "meshed")
	kubectl(t, n, "delete", "daemonset", "istio-cni-node", "--cascade=foreground")
}

func repairsBehindMultus(t *testing.T, n *fixture.Node) {
	const file = "/run/multus/cni/net.d/10-default.conf"
	delegate := func(name, plugin string) {
		n.Write(file, fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, %s}`, name, plugin))
	}
	delegate("fallback", bridgePlugin)
	n.UseChain("multus-cni-network", `"type": "multus-shim", "clusterNetwork": "/host`+file+`"`)
	n.Deploy("behind", 1)
	n.AwaitPods("app=behind", 1, fixture.RunningOn(bridgePrefix))

	n.Sh(`rm "$1"`, file)
	agent := startEvicting(n, "--cni-network=portmap", "--cni-pod-selector=k8s-app=cilium")
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool {
		return strings.HasPrefix(s.CNIRepairWaiting, "Multus to use the network portmap")
	})
	delegate("portmap", ciliumPlugin)
	n.AwaitPods("app=behind", 1, fixture.RunningOn(ciliumPrefix))
	awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return s.CNIRepairWaiting == "" && len(s.Findings) == 0 })
	expectEvicted(t, agent, "behind")
	kubectl(t, n, "delete", "daemonset", "cilium", "--cascade=foreground")
}

func leavesPolicyOnlyCalico(t *testing.T, n *fixture.Node) {
	const free, skips = `swab_node_free_pod_ips{family="ipv4"}`, "CNI repair skips a CNI"
	n.RunDaemon("calico-node", corev1.EnvVar{Name: "FELIX_INTERFACEPREFIX", Value: "eni"})
	egress := `"type": "egress-cni", "ipam": {"type": "host-local", "subnet": "169.254.172.0/22"}`
	n.UseChain("pool", bridgePlugin, egress)
	agent := n.StartAgent("--cni-repair=evict", "--only=pod-log", quickPasses, noDelay)
	agent.AwaitMetric(free, 253)
	n.UseChain("aws-cni", `"type": "aws-cni"`, egress, portmapPlugin)
	agent.AwaitMetric(free, -1)
	// Repair runs beside the passes, so they do not show that it has looked.
	agent.AwaitLog(skips, 1)
	agent.AwaitPasses(2)
	if lines := agent.Log(skips); len(lines) != 1 || len(agent.Log(waiting)) > 0 {
		t.Errorf("the log is:\n%s", &agent.Stderr)
	}
	agent.Stop()
}
