//go:build linux

package install

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

// A leak is known by its name in a report, and by a path that lasts as long as it does.
type leak struct{ kind, name, path string }

// plantLeaks stops the kubelet, which would clear some kinds by itself.
func (c cluster) plantLeaks(n *fixture.Node, address string) []leak {
	must(c.t, n.StopKubelet(c.t.Context()))
	sandbox, _ := n.PlantSandbox("orphan")
	container, cached := fixture.NewID(), fixture.NewID()
	cgroup := fixture.PodCgroup(fixture.UID(c.agentOn(n)))
	cgroup = strings.ReplaceAll(cgroup, "besteffort", "burstable") + "/" + container
	n.PlantCgroups(cgroup)
	uid, dir := n.PlantPodDir("volumes/kubernetes.io~csi/pv/vol_data.json")
	pin, logs := "cni-"+fixture.NewUID(), "default_gone_"+fixture.NewUID()
	n.Sh(`ip netns add "$1"`, pin)
	n.Write(fixture.IPAMDir+"/net/"+address, fixture.NewID())
	n.Write(fixture.CacheDir+"/lab-"+cached+"-eth0", fixture.CacheEntry(cached))
	n.Write("/var/log/pods/"+logs+"/main/0.log", "line\n")
	return []leak{
		{"sandbox", sandbox, "/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + sandbox},
		{"cgroup", container, n.Hierarchies()[0] + "/" + cgroup},
		{"ipam", address, fixture.IPAMDir + "/net/" + address},
		{"cni-cache", cached, fixture.CacheDir + "/lab-" + cached + "-eth0"},
		{"netns", pin, "/run/netns/" + pin},
		{"pod-dir", uid, dir},
		{"pod-log", logs, "/var/log/pods/" + logs},
	}
}

func (c cluster) agentOn(n *fixture.Node) (agent *corev1.Pod) {
	c.t.Helper()
	n.Await("an agent on "+n.Name, func() error {
		pods, err := c.lab.Client.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/component=agent", FieldSelector: "status.phase=Running,spec.nodeName=" + n.Name,
		})
		if must(c.t, err); len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil {
			return fmt.Errorf("%d run or are stopping", len(pods.Items))
		}
		agent = &pods.Items[0]
		return nil
	})
	return agent
}

func awaitGone(n *fixture.Node, leaks []leak) {
	n.Await("the leaks on "+n.Name+" to go", func() error {
		if i := slices.IndexFunc(leaks, func(l leak) bool { return n.Exists(l.path) }); i >= 0 {
			return fmt.Errorf("%s is left, and the agent's log is:\n%s", leaks[i].path, agentLog(n))
		}
		return nil
	})
}

// agentLog works while the kubelet is stopped.
func agentLog(n *fixture.Node) string {
	return n.Sh("cat /var/log/pods/*_swab-agent-*/agent/*.log || true")
}

func (c cluster) miswireAPod() {
	c.first.InstallCalico("etcdv3")
	c.first.UseFallback()
	c.first.Deploy("web", 1)
	c.first.AwaitPods("app=web", 1, fixture.RunningOn(fixture.FallbackPrefix))
	c.first.DropFallback()
	c.first.SetCNIReady(true)
}

func (c cluster) reportsAndThenRemoves() {
	c.t.Log("It reports leaks of every kind on both nodes, and a miswired pod, and touches none.")
	c.upgrade("agent.interval=2s,agent.minAge=15s,agent.extraArgs={--startup-delay=0},agent.updateStrategy.rollingUpdate.maxUnavailable=100%")
	c.miswireAPod()
	c.first.Start(c.first.Pod("confidential", withSecrets))
	nodes := []*fixture.Node{c.first, c.second}
	leaks := [][]leak{c.plantLeaks(c.first, "10.9.0.1"), c.plantLeaks(c.second, "10.9.0.1")}
	for i, n := range nodes {
		garbage := "kubectl get nodereport " + n.Name + ` -o jsonpath='{range .status.findings[?(@.verdict=="garbage")]}{.kind} {.name}{"\n"}{end}'`
		for _, l := range leaks[i] {
			c.await(garbage, "(?m)^"+l.kind+" .*"+regexp.QuoteMeta(l.name))
		}
	}
	c.await("kubectl get nodereport node1 -o jsonpath={..reason}", "Miswired")
	c.run(c.readme.take(c.t, "kubectl get nodereports"), "node1   report", "node2   report")
	c.expect(c.readme.take(c.t, "bin/swab scan"), 3, "node node1 [LeftOnNode]", "node node2 [LeftOnNode]")
	if got := c.first.Exec("sh", "-c", c.readme.take(c.t, "swab node scan")); got.Code != 3 || !strings.Contains(got.Stdout, "TooYoung") || !strings.Contains(got.Stdout, "ContainerGone") {
		c.t.Errorf("by the default age, only the backdated cgroup is garbage; got %+v", got)
	}

	c.run("bin/swab scan -o markdown | cat", "## What leaked", "| pod-log | 2 | 2 |", "The agents have removed nothing so far.")
	c.expect("bin/swab scan -o name", 3, "node/node1\n")
	c.bundlesWhatTheJudgesSaw(leaks[0])

	c.t.Log("The label turns removal on for one node.")
	c.run(c.readme.take(c.t, "kubectl label"))
	awaitGone(c.second, leaks[1])
	must(c.t, c.second.StartKubelet(c.t.Context()))
	for _, l := range leaks[0] {
		if !c.first.Exists(l.path) {
			c.t.Errorf("%s has gone from a node that only reports", l.path)
		}
	}

	c.t.Log("An upgrade turns it on for all. What the kubelet clears during the rollout is planted again.")
	must(c.t, c.first.StartKubelet(c.t.Context()))
	c.run(c.readme.take(c.t, "helm upgrade"))
	c.awaitRollout()
	awaitGone(c.first, append(leaks[0], c.plantLeaks(c.first, "10.9.0.2")...))
	must(c.t, c.first.StartKubelet(c.t.Context()))
	c.first.AwaitPods("app=web", 1, fixture.RunningOn(fixture.FallbackPrefix))

	c.t.Log("CNI repair has a value of its own.")
	c.upgrade("agent.cniRepair.mode=evict,agent.minAge=10m")
	c.first.AwaitPods("app=web", 1, fixture.RunningOn(fixture.CalicoPrefix))

	c.run(c.readme.take(c.t, "bin/swab why"), "[NotDeleted]")
	c.run(c.readme.take(c.t, "bin/swab drain"), "swab-agent-", "DaemonSetPod")
}

// mountPoints leaves out the ids that each new pod has of its own.
func mountPoints(n *fixture.Node) []string {
	table := regexp.MustCompile(`[0-9a-f-]{36,}|access-\w+`).ReplaceAllString(n.Sh("cut -d' ' -f2,3 /proc/1/mounts"), "ID")
	return slices.Sorted(strings.Lines(table))
}

func (c cluster) restartsLeaveNoMounts() {
	c.t.Log("Ten restarts leave the node's mounts as they were, and the agent holds no volume of a pod that was there first.")
	n := c.first
	c.agentOn(n)
	before := mountPoints(n)
	holder := n.Start(n.Pod("holder", func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}))["holder"]
	for range 10 {
		must(c.t, c.lab.Client.CoreV1().Pods(c.namespace).Delete(c.t.Context(), c.agentOn(n).Name, metav1.DeleteOptions{}))
		agent := c.agentOn(n)
		c.await("kubectl logs -n "+c.namespace+" "+agent.Name, "started")
	}
	mounters := func() string { return n.Sh(`grep -ls "$1" /proc/[0-9]*/mountinfo || true`, fixture.UID(holder)) }
	if mounters() == "" {
		c.t.Error("the volume is not mounted")
	}
	c.run("kubectl delete pod/holder")
	n.Await("the mounts to be as before", func() error {
		if left := mounters() + cmp.Diff(before, mountPoints(n)); left != "" {
			return errors.New(left)
		}
		return nil
	})
}
