//go:build linux

package collect

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/swab-gc/swab/test/lab"
)

var (
	controllers = newKind("v1", "ReplicationController", false)
	deployments = newKind("apps/v1", "Deployment", false)
	replicaSets = newKind("apps/v1", "ReplicaSet", false)
	jobs        = newKind("batch/v1", "Job", false)
)

const (
	builtInOff = "--controllers=*,-garbage-collector-controller"
	replicas   = 6
)

// TestController runs the swab binary with the real workload controllers, and the built-in collector off.
func TestController(t *testing.T) {
	c := startCluster(t, lab.Options{ManagerFlags: []string{builtInOff}})
	c.run("conformance", func(c cluster) {
		c.startController("--leader-elect=false")
		c.run("a ReplicationController in background", inBackground(controllers))
		c.run("a ReplicationController as orphan", orphanedPods)
		c.run("a ReplicationController in foreground", foregroundPods)
		c.run("a Deployment in background", inBackground(deployments))
		c.run("a Deployment as orphan", orphanedReplicaSet)
		c.run("a Deployment in foreground", foregroundDeployment)
		c.run("a Job in background", inBackground(jobs))
		c.run("two owners, one waiting", twoOwners)
		c.run("a cycle", podCycle)
		c.run("custom resources", customResources)
	})
	c.run("the leader is killed in mid-cascade", leaderKilled)
	c.run("the API server restarts in mid-cascade", serverRestarts)
}

const podSpec = "{containers: [{name: main, image: " + lab.Image + "}]}"

// workload returns once its controller has made the pods.
func (c cluster) workload(k kind, name string, count int) (object, []object) {
	c.t.Helper()
	template := fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: %s}", name, podSpec)
	spec := map[kind]string{
		controllers: fmt.Sprintf("replicas: %d, %s", count, template),
		deployments: fmt.Sprintf("replicas: %d, selector: {matchLabels: {app: %s}}, %s", count, name, template),
		jobs:        fmt.Sprintf("parallelism: %d, template: {spec: {restartPolicy: Never, %s}", count, podSpec[1:]),
	}[k]
	owner := c.createFrom(k, name, "spec: {"+spec+"}")
	c.eventually("the pods of "+name, func() bool { return len(c.list(pods)) >= count })
	return owner, c.all(pods)
}

func (c cluster) all(k kind) (objects []object) {
	for _, item := range c.list(k) {
		objects = append(objects, object{k, item.GetNamespace(), item.GetName(), item.GetUID()})
	}
	return objects
}

func inBackground(k kind) func(cluster) {
	return func(c cluster) {
		owner, _ := c.workload(k, "web", replicas)
		c.delete(owner, background)
		c.eventually("all to go", func() bool { return len(c.list(replicaSets))+len(c.list(pods)) == 0 })
	}
}

func orphanedPods(c cluster) {
	owner, made := c.workload(controllers, "web", replicas)
	c.delete(owner, orphan)
	c.awaitGone(owner)
	c.catchUp(configMaps)
	for _, pod := range made {
		c.awaitOwners(pod)
	}
}

func foregroundPods(c cluster) {
	owner, made := c.workload(controllers, "web", replicas)
	last := c.pinned(made[0])
	c.awaitPodsSeen()
	c.delete(owner, foreground)
	c.awaitGone(made[1:]...)
	c.awaitTerminating(last)
	c.catchUp(configMaps)
	c.expectPresent(owner)
	c.unpin(last)
	c.awaitGone(last, owner)
}

func (c cluster) awaitPodsSeen() {
	c.awaitGone(c.createFrom(pods, "canary", "spec: "+podSpec, absentOwner(configMaps).ref()))
}

func orphanedReplicaSet(c cluster) {
	owner, made := c.workload(deployments, "web", replicas)
	set := c.all(replicaSets)[0]
	c.delete(owner, orphan)
	c.awaitGone(owner)
	c.catchUp(configMaps)
	c.awaitOwners(set)
	for _, pod := range made {
		c.awaitOwners(pod, set)
	}
}

func foregroundDeployment(c cluster) {
	owner, made := c.workload(deployments, "web", replicas)
	set, last := c.all(replicaSets)[0], c.pinned(made[0])
	c.awaitPodsSeen()
	c.delete(owner, foreground)
	c.awaitTerminating(last)
	c.awaitTerminating(set)
	c.catchUp(configMaps)
	c.expectPresent(owner)
	c.unpin(last)
	c.awaitGone(append(made, set, owner)...)
}

func twoOwners(c cluster) {
	leaving, made := c.workload(controllers, "leaving", replicas)
	staying, _ := c.workload(controllers, "staying", 0)
	shared := made[:replicas/2]
	for _, pod := range shared {
		c.setOwners(pod, append(c.get(pod).GetOwnerReferences(), staying.ref())...)
	}
	c.delete(leaving, foreground)
	c.awaitGone(append(slices.Clone(made[replicas/2:]), leaving)...)
	for _, pod := range shared {
		c.awaitOwners(pod, staying)
	}
}

func podCycle(c cluster) {
	c.eventually("the service account", func() bool { return len(c.list(newKind("v1", "ServiceAccount", false))) > 0 })
	var ring []object
	for i := range 3 {
		ring = append(ring, c.createFrom(pods, fmt.Sprint("pod", i), "spec: "+podSpec))
	}
	for i, pod := range ring {
		c.setOwners(pod, ring[(i+1)%len(ring)].ref())
	}
	c.awaitPodsSeen()
	if live := slices.DeleteFunc(c.list(pods), func(u unstructured.Unstructured) bool { return u.GetDeletionTimestamp() != nil }); len(live) != len(ring) {
		c.t.Fatalf("%d pods are left of a live ring of %d", len(live), len(ring))
	}
	c.delete(ring[0], foreground)
	c.awaitGone(ring...)
}

func customResources(c cluster) {
	widgets, _ := c.define("Widget")
	collected, orphaned := c.create(widgets, "collected"), c.create(widgets, "orphaned")
	gone, kept := c.create(widgets, "gone", collected.ref()), c.create(widgets, "kept", orphaned.ref())
	c.delete(collected, background)
	c.delete(orphaned, orphan)
	c.awaitGone(gone, orphaned)
	c.catchUp(widgets)
	c.awaitOwners(kept)
}
