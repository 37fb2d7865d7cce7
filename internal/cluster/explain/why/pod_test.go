package why_test

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/test/fakecluster"
)

func TestTerminatingPods(t *testing.T) {
	pod, node := object("Pod", "shop/web").Deleted().With("spec: {nodeName: n1}"), object("Node", "n1")
	silent := node.With("status: {conditions: [{type: Ready, status: Unknown}]}")
	lease := object("Lease", "kube-node-lease/n1").With(`spec: {renewTime: "2030-01-01T11:40:00.000000Z"}`)
	run(t, []testCase{
		{name: "does not call a pod stuck that has just gone", justGone: objects{pod}, want: `
keep: pod shop/web
it has just gone [GracePeriod]`},
		{name: "does not take a namesake for the pod", justGone: objects{pod}, objects: objects{pod.UID("uid-new")}, want: `
keep: pod shop/web
it has just gone [GracePeriod]`},
		{name: "does not call a pod stuck within its grace period", objects: objects{pod.DeletedAt(fakecluster.Now.Add(time.Second), 30), node}, want: `
keep: pod shop/web
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → its grace period has not ended [GracePeriod]`},
		{name: "blames the pod when its node is alive, and not its Job's finalizer", objects: objects{pod.Finalizers(why.JobTracking), node}, want: `
stuck: node n1
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → the grace period is over and the node looks alive, so a container, a sandbox or a volume probably will not stop [PodNotStopping]
Next: Read the pod's events.
    kubectl describe pod/web -n shop
  Risk: none, it only reads.
Last resort: Delete the pod without that confirmation.
    kubectl delete pod/web --force --grace-period=0 --wait=false -n shop
  Risk: it may still be running, and write to its volumes beside its replacement.`},
		{name: "blames the finalizer once the pod has stopped", objects: objects{
			pod.DeletedAt(fakecluster.Now, 0).Finalizers(why.JobTracking).ManagedBy("kube-controller-manager"), node,
		}, want: `
stuck: finalizer batch.kubernetes.io/job-tracking
pod/web in shop is being deleted, and waits for the finalizer batch.kubernetes.io/job-tracking
  → it is handled by kube-controller-manager, which has not removed it [FinalizerPending]
Next: Check that kube-controller-manager runs, and read its log.
  Risk: none, it only reads.
Last resort: Remove the finalizer.
    kubectl patch pod/web --type=json -p '[{"op":"test","path":"/metadata/uid","value":"uid-web"},{"op":"test","path":"/metadata/finalizers/0","value":"batch.kubernetes.io/job-tracking"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n shop
  Risk: its clean-up never runs, so its Job may not count the pod, and may run it again.`},
		{name: "names a node that is gone", objects: objects{pod}, want: `
stuck: node n1
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → node/n1 does not exist, and a pod collector should remove its pods within a minute or so [NodeGone]
Next: If they stay, check that kube-controller-manager runs.
  Risk: none, it only reads.
Last resort: Delete the pod without that confirmation.
    kubectl delete pod/web --force --grace-period=0 --wait=false -n shop
  Risk: it may still be running, and write to its volumes beside its replacement.`},
		{name: "names a silent kubelet", objects: objects{pod, silent, lease}, want: `
stuck: node n1
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → the kubelet of n1 has stopped reporting, and was last heard 20m ago [KubeletSilent]
Next: Bring the node back, or on it restart the kubelet.
    systemctl restart kubelet
  Risk: none, the containers of live pods are kept.
Or: If the machine is off for certain, say so.
    kubectl taint node n1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute
  Risk: all its pods and volumes are released, which corrupts data if it is still running.
Last resort: Delete the pod without that confirmation.
    kubectl delete pod/web --force --grace-period=0 --wait=false -n shop
  Risk: it may still be running, and write to its volumes beside its replacement.`},
		{name: "does without the Lease", objects: objects{pod, silent}, errors: failing{"leases.coordination.k8s.io": fakecluster.ErrForbidden}, want: `
stuck: node n1
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → the kubelet of n1 has stopped reporting [KubeletSilent]
Next: Bring the node back, or on it restart the kubelet.
    systemctl restart kubelet
  Risk: none, the containers of live pods are kept.
Or: If the machine is off for certain, say so.
    kubectl taint node n1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute
  Risk: all its pods and volumes are released, which corrupts data if it is still running.
Last resort: Delete the pod without that confirmation.
    kubectl delete pod/web --force --grace-period=0 --wait=false -n shop
  Risk: it may still be running, and write to its volumes beside its replacement.`},
		{name: "does not call a node gone that cannot be read", objects: objects{pod}, errors: failing{"nodes": fakecluster.ErrForbidden}, want: `
unknown: node n1
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → node/n1 could not be read, so the cause is not known [Unreadable]
Last resort: Delete the pod without that confirmation.
    kubectl delete pod/web --force --grace-period=0 --wait=false -n shop
  Risk: it may still be running, and write to its volumes beside its replacement.
unseen: nodes`},
		{name: "does not call a pod gone that cannot be read", objects: objects{pod}, errors: failing{"full pods": fakecluster.ErrForbidden}, want: `
unknown: pod shop/web
pod/web in shop is being deleted
  → the pod could not be read, so the cause is not known [Unreadable]
unseen: pods`},
		{name: "does not call a pod gone on a 404 that does not name it", objects: objects{pod},
			errors: failing{"full pods": apierrors.NewNotFound(schema.GroupResource{}, "")}, want: `
unknown: pod shop/web
pod/web in shop is being deleted
  → the pod could not be read, so the cause is not known [Unreadable]`},
		{name: "adds what the node reports", objects: objects{
			pod.DeletedAt(fakecluster.Now.Add(time.Second), 30), node, nodeReport("13", "{kind: sandbox, name: s, pod: shop/web, verdict: garbage}"),
		}, want: `
keep: pod shop/web
pod/web in shop is being deleted, and waits for the kubelet of n1 to confirm that it has stopped
  → its grace period has not ended [GracePeriod]
garbage: node n1 shop/web
pod/web in shop (or an earlier pod of that name) is in its node's report
  → n1 reports garbage of it: sandbox [LeftOnNode]
Next: On n1, remove the garbage.
    swab node sweep
  Risk: the logs of pods that are gone go too.`},
	})
}

func nodeReport(staleAfterHour, findings string) fakecluster.Object {
	return object("NodeReport", "n1").With(`status: {heartbeatTime: "2030-01-01T10:00:00Z", staleAfter: "2030-01-01T` + staleAfterHour + `:00:00Z", findings: [` + findings + "]}")
}

func TestPodsThatAreGone(t *testing.T) {
	const uid = "01234567-0123-0123-0123-0123456789ab"
	for _, c := range []testCase{
		{name: "says nothing of other pods, or of what is kept or removed", objects: objects{nodeReport("13", `{kind: sandbox, name: a, pod: shop/db, verdict: stuck},
			{kind: sandbox, name: b, pod: shop/web, verdict: keep}, {kind: sandbox, name: c, pod: shop/web, verdict: garbage, result: removed}`)}, want: ""},
		{name: "sums up the garbage, and finds a directory by the pod's UID", objects: objects{nodeReport("13", `{kind: logs, name: shop_web_`+uid+`, pod: shop/web, verdict: garbage},
			{kind: poddir, name: `+uid+`, verdict: garbage}, {kind: logs, name: more, pod: shop/web, verdict: garbage}`)}, want: `
garbage: node n1 shop/web
pod/web in shop is gone from the API server
  → n1 reports garbage of it: logs, poddir [LeftOnNode]
Next: On n1, remove the garbage.
    swab node sweep
  Risk: the logs of pods that are gone go too.`},
		{name: "gives a cause for each thing that needs a person", objects: objects{nodeReport("13", `
			{kind: sandbox, name: a, pod: shop/web, verdict: stuck, reason: WorkloadRunning, message: it runs},
			{kind: cgroup, name: b, pod: shop/web, verdict: garbage, reason: PodGone, message: its pod is gone, result: failed, error: busy}`)}, want: `
stuck: sandbox a shop/web
pod/web in shop is gone from the API server
  → n1 reports a sandbox as stuck (WorkloadRunning): it runs [LeftOnNode]
Next: On n1, restart the kubelet, which stops and unmounts what is left.
    systemctl restart kubelet
  Risk: none, the containers of live pods are kept.
garbage: cgroup b shop/web
pod/web in shop is gone from the API server
  → n1 reports a cgroup as garbage (PodGone): its pod is gone: busy [LeftOnNode]
Next: On n1, list what is left and why.
    swab node scan
  Risk: none, it only reads.`},
		{name: "does not suggest a sweep on a paused node", objects: objects{nodeReport("13", "{kind: sandbox, name: a, pod: shop/web, verdict: garbage, result: paused}")}, want: `
garbage: node n1 shop/web
pod/web in shop is gone from the API server
  → n1 reports garbage of it: sandbox [LeftOnNode]
Next: To let swab remove the garbage, take swab.dev/keep off n1.
    kubectl patch node/n1 -p '{"metadata":{"labels":{"swab.dev/keep":null},"annotations":{"swab.dev/keep":null}}}'
  Risk: someone may have paused the node to investigate it, and an agent in the mode remove acts in its next pass.`},
		{name: "does not trust a stale report", objects: objects{nodeReport("11", "{kind: sandbox, name: a, pod: shop/web, verdict: garbage}")}, want: `
unknown: node n1 shop/web
pod/web in shop is gone from the API server
  → n1 reports garbage of it: sandbox (stale: written 120m ago) [LeftOnNode]
Next: On n1, remove the garbage.
    swab node sweep
  Risk: the logs of pods that are gone go too.`},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := c.view()
			check(t, v, why.ExplainGone(t.Context(), v, object("Pod", "shop/web").UID("").InGraph()), c.want)
		})
	}
}
