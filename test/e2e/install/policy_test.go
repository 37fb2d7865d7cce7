//go:build linux

package install

import (
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube"
)

// steal gives a client with a token of the agents' account, bound to a pod or to nothing.
func (c cluster) steal(bound *authenticationv1.BoundObjectReference) kubernetes.Interface {
	token, err := c.lab.Client.CoreV1().ServiceAccounts(c.namespace).CreateToken(c.t.Context(), "swab-agent",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound}}, metav1.CreateOptions{})
	must(c.t, err)
	config := rest.AnonymousClientConfig(c.lab.Config)
	config.BearerToken = token.Status.Token
	return kubernetes.NewForConfigOrDie(config)
}

func (c cluster) stealFirst() kubernetes.Interface {
	return c.steal(&authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: c.agentOn(c.first).Name})
}

// refused waits for a refusal, since a new policy takes a moment to hold. The attempts are dry runs, or harmless.
func (c cluster) refused(what, why string, attempt func() error) {
	c.t.Helper()
	c.first.Await(what+" to be refused", func() error {
		if err := attempt(); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), why) {
			return fmt.Errorf("got %s", fmt.Sprint(err))
		}
		return nil
	})
}

func (c cluster) confinesTheAgent() {
	c.t.Log("The first node's token writes about that node, and about no other.")
	const elsewhere = "only on its own node"
	ctx, dryRun := c.t.Context(), metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	c.first.Start(c.first.Pod("on-node1"), c.second.Pod("on-node2"))
	labels := map[string]string{"swab.dev/agent": "true"}
	evict := func(client kubernetes.Interface, namespace, pod string) error {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: pod, Labels: labels}
		if client == c.lab.Client {
			meta.Labels = nil
		}
		return client.CoreV1().Pods(namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: meta, DeleteOptions: &dryRun})
	}
	thief, unbound := c.stealFirst(), c.steal(nil)
	for what, write := range map[string]func(client kubernetes.Interface, node string) error{
		"an eviction": func(client kubernetes.Interface, node string) error { return evict(client, "default", "on-"+node) },
		"a report": func(client kubernetes.Interface, node string) error {
			return client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("/apis/swab.dev/v1alpha1/nodereports", node).
				Param("dryRun", metav1.DryRunAll).SetHeader("Accept", "application/json").Body([]byte(`{"status": {"stuck": 99}}`)).Do(ctx).Error()
		},
		"an Event": func(client kubernetes.Interface, node string) error {
			about := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}
			return kube.Recorder{Client: client.CoreV1(), Part: "agent"}.Record(ctx, kube.NodeReference(about), corev1.EventTypeNormal, "Forged", "")
		},
	} {
		c.refused(what+" for another node", elsewhere, func() error { return write(thief, "node2") })
		c.refused(what+" with an unbound token", "must be bound", func() error { return write(unbound, "node1") })
		must(c.t, write(thief, "node1"))
		must(c.t, write(c.lab.Client, "node2"))
	}
	if err := evict(c.lab.Client, "kube-public", "absent"); !apierrors.IsNotFound(err) {
		c.t.Errorf("others' drains rely on a 404 in an empty namespace; got %v", err)
	}

	c.t.Log("When the policy cannot get its pods, as with a cache that has not synced, only the agent's evictions fail.")
	const setKind = `kubectl patch validatingadmissionpolicy/swab-agent-evictions --type=merge --field-manager=helm -p '{"spec": {"paramKind": {"kind": "%s"}}}'`
	c.run(fmt.Sprintf(setKind, "Unserved"))
	c.first.Await("the policy to break", func() error {
		if err := evict(thief, "default", "on-node1"); err == nil || !strings.Contains(err.Error(), "Unserved") {
			return fmt.Errorf("got %s", fmt.Sprint(err))
		}
		return nil
	})
	must(c.t, evict(c.lab.Client, "default", "on-node2"))
	labels = nil
	c.refused("an eviction that would slip past the policy", "must label", func() error { return evict(thief, "default", "on-node2") })
	remove := func(pod string) error { return thief.CoreV1().Pods("default").Delete(ctx, pod, dryRun) }
	c.refused("a delete, when repair evicts", "cannot delete", func() error { return remove("on-node1") })

	c.upgrade("agent.cniRepair.mode=delete")
	thief = c.stealFirst()
	c.refused("a delete on another node", elsewhere, func() error { return remove("on-node2") })
	c.refused("an eviction, when repair deletes", "cannot create", func() error { return evict(thief, "default", "on-node1") })
	must(c.t, remove("on-node1"))
	c.run("kubectl delete pod on-node1 on-node2")

	c.t.Log("Anyone else can delete a pod whose namespace was finalized by force.")
	c.run(`kubectl create namespace forced; until kubectl get serviceaccount/default -n forced; do sleep 0.1; done
		kubectl run left -n forced --image=none --overrides='{"apiVersion": "v1", "metadata": {"finalizers": ["example.com/hold"]}, "spec": {"nodeName": "absent"}}'
		kubectl delete namespace forced --wait=false
		echo '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "forced"}}' | kubectl replace --raw /api/v1/namespaces/forced/finalize -f -
		kubectl wait namespace/forced --for=delete`)
	// The server's cache has a namespace for a moment longer.
	c.await("kubectl create configmap late -n forced", "not found")
	must(c.t, c.lab.Client.CoreV1().Pods("forced").Delete(ctx, "left", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}
