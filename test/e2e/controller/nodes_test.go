//go:build linux

package controller

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

const (
	node1, node2 = "node1", "node2"
	drainTaint   = "swab.dev/draining"
)

func TestOnRealNodes(t *testing.T) {
	c := startCluster(t, lab.Options{Nodes: 2, Audit: true, ManagerFlags: []string{"--controllers=*,-pod-garbage-collector-controller"}})
	run := func(name string, test func(cluster)) {
		c.run(name, func(c cluster) {
			test(c)
			c.clearNodes()
		})
		if t.Failed() {
			t.FailNow() // What it left on the nodes would fail the others.
		}
	}
	run("order", cordonDrainsInOrderAndUncordonUndoes)
	run("mark-goes", drainStopsWithItsMark)
	run("refusal", barePodsNeedForce)
	run("permits", blockedNodeStarvesNobody)
	run("keep", keptNodeIsNotDrained)
	run("leftover", leftoverTaintIsRemoved)
	run("swab-drain", personsDrainIsLeftAlone)
	run("swab-drain-queue", personsQueueIsLeftAlone)
	run("rules-and-marks", rulesAndMarksAreHonoured)
	run("stale-mark", staleMarkEvictsNothing)
	run("no-access", failedDrainIsTriedAgain)
	run("drain-dry-run", dryRunDrainsNothing)
	run("real-job", podsOfARealJobStayUntilItEnds)
	c.run("dead-node", podsOfADeadNodeAreCollected)
}

// clearNodes leaves the nodes empty and unmarked for the next subtest.
func (c cluster) clearNodes() {
	c.t.Helper()
	ctx := c.t.Context()
	c.must(c.Client.AppsV1().DaemonSets(c.ns).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.eventually("the pods to go", func() error {
		c.must(c.pods().DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
		return c.havePods()
	})
	for _, name := range []string{node1, node2} {
		c.patchNode(name, `{"metadata": {"annotations": {"`+keepKey+`": null}}, "spec": {"unschedulable": null, "taints": null}}`)
	}
}

func priority(value string) podChange { return annotated("swab.dev/deletion-priority", value) }

// slowToStop is for a pod that stays terminating until the test deletes it with no grace.
func slowToStop(p *corev1.Pod) {
	p.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	p.Spec.Containers[0].Command = []string{"sh", "-c", "trap '' TERM; while true; do sleep 3600; done"}
}

func (c cluster) finishStopping(name string) {
	c.t.Helper()
	c.must(c.pods().Delete(c.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

// awaitRunning waits until the namespace has this many pods, and all are Ready.
func (c cluster) awaitRunning(count int) {
	c.t.Helper()
	c.eventually("the pods to be Ready", func() error {
		list, err := c.pods().List(c.t.Context(), metav1.ListOptions{})
		c.must(err)
		ready := 0
		for _, pod := range list.Items {
			if fixture.Serving(&pod) {
				ready++
			}
		}
		return expect(ready == count && len(list.Items) == count, "%d of %d are", ready, len(list.Items))
	})
}

func (c cluster) awaitTerminating(name string) {
	c.t.Helper()
	c.eventually(name+" to be terminating", func() error { return expect(c.pod(name).DeletionTimestamp != nil, "it is not") })
}

func (c cluster) expectUntouched(names ...string) {
	c.t.Helper()
	for _, name := range names {
		if c.pod(name).DeletionTimestamp != nil {
			c.t.Fatalf("pod %s is terminating", name)
		}
	}
}

// makeAgent makes a DaemonSet for the first node, and gives the name of its pod.
func (c cluster) makeAgent(deletionPriority string) (name string) {
	c.t.Helper()
	template := corev1.PodTemplateSpec{Spec: podSpec(), ObjectMeta: metav1.ObjectMeta{
		Labels: map[string]string{"app": "agent"}, Annotations: map[string]string{"swab.dev/deletion-priority": deletionPriority},
	}}
	template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node1}
	template.Spec.Tolerations = []corev1.Toleration{{Key: scaleDown, Operator: corev1.TolerationOpExists}}
	_, err := c.Client.AppsV1().DaemonSets(c.ns).Create(c.t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	c.must(err)
	c.eventually("the agent's pod", func() error {
		list, err := c.pods().List(c.t.Context(), metav1.ListOptions{LabelSelector: "app=agent"})
		c.must(err)
		for _, pod := range list.Items {
			name = pod.Name
		}
		return expect(name != "", "there is none")
	})
	return name
}

func (c cluster) setCordon(name string, cordoned bool) {
	c.t.Helper()
	c.changeNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

func (c cluster) setTaint(name, key string, present bool) {
	c.t.Helper()
	c.changeNode(name, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
		if present {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	})
}

func (c cluster) changeNode(name string, change func(*corev1.Node)) {
	c.t.Helper()
	c.eventually("an update of "+name, func() error {
		node := c.node(name)
		change(node)
		_, err := c.Client.CoreV1().Nodes().Update(c.t.Context(), node, metav1.UpdateOptions{})
		return err
	})
}

func (c cluster) node(name string) *corev1.Node {
	c.t.Helper()
	node, err := c.Client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
	c.must(err)
	return node
}

func (c cluster) hasDrainTaint(name string, want bool) error {
	got := slices.ContainsFunc(c.node(name).Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == drainTaint })
	return expect(got == want, "that %s has the drain's taint is %v", name, got)
}

func (c cluster) awaitNoDrainTaint(name string) {
	c.t.Helper()
	c.eventually("the taint to go", func() error { return c.hasDrainTaint(name, false) })
}

func (c cluster) awaitEvent(reason, about string) {
	c.t.Helper()
	c.eventually("the Event "+reason, func() error {
		list, err := c.Client.CoreV1().Events("").List(c.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + about})
		c.must(err)
		return expect(len(list.Items) > 0, "there is none about %s", about)
	})
}
