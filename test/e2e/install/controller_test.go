//go:build linux

package install

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func (c cluster) runsTheController() {
	log := "kubectl logs deployment/swab-controller -n " + c.namespace
	n := c.second
	n.Start(n.Pod("finished", func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy, pod.Spec.Containers[0].Command = corev1.RestartPolicyNever, []string{"true"}
	}))
	workloads := fixture.Workloads{T: c.t, Lab: c.lab, Namespace: metav1.NamespaceDefault}
	// It has no annotation, so only the chart's rule gets it drained.
	workloads.Daemons("logs")
	workloads.Running("app=logs", 2)
	c.run("kubectl taint node node2 example.com/leaving:PreferNoSchedule")

	c.t.Log("A dry run works with rights to read alone.")
	c.upgrade(`controller.nodeSelector.kubernetes\.io/hostname=node2,controller.dryRun=true,controller.drain.marks={cordon,taint:example.com/leaving},` +
		`controller.drain.rules[0].namespaceSelector=kubernetes.io/metadata.name=default,controller.drain.rules[0].selector=app=logs,controller.drain.rules[0].priority=10,` +
		"controller.podGC.enabled=true,controller.podGC.namespaces={default},controller.podGC.deleteSucceededAfter=1s,controller.extraArgs={--pod-gc-interval=1s}")
	c.await(log, "default/finished")
	c.await(log, "default/logs-")
	c.run("kubectl get pod/finished")
	workloads.Running("app=logs", 2)

	c.t.Log("Its pod passes the restricted profile.")
	c.run("kubectl create namespace strict; kubectl label namespace strict pod-security.kubernetes.io/enforce=restricted")
	c.first.Await("the restricted profile to admit the controller", func() error {
		deployment, err := c.lab.Client.AppsV1().Deployments(c.namespace).Get(c.t.Context(), "swab-controller", metav1.GetOptions{})
		must(c.t, err)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "controller"}, Spec: deployment.Spec.Template.Spec}
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		_, err = c.lab.Client.CoreV1().Pods("strict").Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})

	c.t.Log("It collects pods and drains without the owner collector's wide rights.")
	c.upgrade("controller.dryRun=false")
	c.await("kubectl get pod/finished", "NotFound")
	c.await("kubectl get node/node2 -o jsonpath='{..taints[*].key}'", "swab.dev/draining")
	workloads.Running("app=logs", 1)
	c.run("kubectl taint node node2 example.com/leaving-")
	workloads.Running("app=logs", 2)

	c.t.Log("It collects what the built-in collector never will.")
	_, err := c.lab.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(c.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "leaked", OwnerReferences: []metav1.OwnerReference{{APIVersion: "gone.example.com/v1", Kind: "Gone", Name: "g", UID: "1"}},
	}}, metav1.CreateOptions{})
	must(c.t, err)
	c.upgrade("controller.garbageCollector.enabled=true,controller.garbageCollector.collectUnservedReferences=true,controller.drain.webhook.enabled=true,controller.drain.surge=selected")
	c.await("kubectl get configmap/leaked", "NotFound")

	certificate := "kubectl get secret/swab-webhook -o jsonpath={.data} -n " + c.namespace
	before := c.run(certificate)
	if c.upgrade("controller.drain.maxConcurrent=1"); c.run(certificate) != before {
		c.t.Error("an upgrade has replaced the webhook's certificate")
	}
	c.run("kubectl cordon node2")
	c.await("kubectl get node/node2 -o jsonpath='{..taints[*].key}'", "swab.dev/draining")

	c.feedsTheDashboard()

	c.t.Log("The API server trusts the webhook, and reaches it through its Service.")
	c.second.Create(c.second.Pod("first", func(pod *corev1.Pod) { pod.Annotations = map[string]string{"swab.dev/deletion-priority": "1"} }))
	c.second.Create(c.second.Pod("second"))
	c.await(`echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "second"}}' | `+
		`kubectl create -f - --raw '/api/v1/namespaces/default/pods/second/eviction?dryRun=All'`, "waits for .*default/first.*swab holds it")
}
