//go:build linux

package install

import "strings"

// strictAdmission is like GKE's for critical pods, and like Talos's for privileged ones.
const strictAdmission = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
      exemptions: {namespaces: [kube-system]}
`

const (
	releasedChart = "test/released/testdata/swab-0.1.0.tgz"
	splitImage    = `image.repository="${IMAGE%:*}",image.tag=v1`
)

func (c cluster) upgradesTheReleasedChart() {
	c.t.Log("A release of the first chart stays in swab-system, though it is recorded in another namespace.")
	const features = "agent.cniRepair.mode=evict,controller.drain.marks={cordon},controller.priorityClassName=system-cluster-critical"
	c.run(`helm3 install swab ` + releasedChart + ` -n ops --create-namespace --set image="$IMAGE" --set '` + features + "'")
	const identity = "kubectl get namespace/swab-system daemonset/swab-agent deployment/swab-controller crd/nodereports.swab.dev -n swab-system " +
		`-o jsonpath='{range .items[*]}{.metadata.uid} {.metadata.labels.pod-security\.kubernetes\.io/enforce} {end}'`
	before := c.run(identity, "privileged")
	for _, values := range []string{"--reuse-values", "--set " + splitImage + " --set '" + features + "'"} {
		if notes := c.run("helm3 upgrade swab deploy/chart -n ops " + values); strings.Contains(notes, "arning") || strings.Contains(notes, "Pod Security") {
			c.t.Errorf("%s gives:\n%s", values, notes)
		}
		if after := c.run(identity); after != before {
			c.t.Errorf("%s has changed %s to %s", values, before, after)
		}
	}
	c.awaitRollout()

	c.t.Log("The uninstall Job is critical, and is admitted although the release's quota has gone.")
	c.run("kubectl taint node node1 swab.dev/draining:NoSchedule; kubectl cordon node1; helm3 uninstall swab -n ops --timeout=2m")
	c.leftNothing("node.kubernetes.io/unschedulable")
	c.run("kubectl uncordon node1; kubectl delete namespace swab-system --wait=false")
}

func (c cluster) installsWhereTheUserChooses() {
	c.t.Log("In a namespace that Helm has created, the agent starts once the commands in the notes have been run.")
	c.namespace = "platform"
	notes := c.run("helm3 install swab deploy/chart -n platform --create-namespace --set "+splitImage+",agent.podLabels.team=infra", "If your cluster enforces Pod Security")
	c.await("kubectl get events -n platform", "violates PodSecurity")
	_, notes, _ = strings.Cut(notes, "root on a node.\n\n")
	commands, _, _ := strings.Cut(notes, "\n\n")
	c.run(commands)
	c.awaitRollout()
	c.run("kubectl get pods -n platform -l team=infra", "swab-agent-")
	c.run("bin/swab node scan --node node1", "using the agent platform/swab-agent-")
	if notes := c.run("helm3 upgrade swab deploy/chart -n platform --reuse-values"); strings.Contains(notes, "Pod Security") {
		c.t.Errorf("the notes still say:\n%s", notes)
	}
	c.run("kubectl get daemonset/swab-agent -n platform; helm3 uninstall swab -n platform")
	c.leftNothing("")

	c.t.Log("The command that everyone types works, and so does an upgrade of what it made with Helm 4 and the first chart.")
	const usual = ` -n swab-system --create-namespace --set image="$IMAGE",agent.nodeSelector.none=none`
	c.run("kubectl wait namespace/swab-system --for=delete --timeout=2m; helm3 install swab deploy/chart" + usual)
	c.run("kubectl get daemonset/swab-agent -n swab-system; helm3 uninstall swab -n swab-system --wait; kubectl delete namespace swab-system --timeout=2m")
	c.run("helm install swab " + releasedChart + usual + "; helm upgrade swab deploy/chart" + usual)
	c.run("kubectl get namespace/swab-system --show-labels", "Active", "pod-security.kubernetes.io/enforce=privileged")
}
