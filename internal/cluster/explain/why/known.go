package why

import (
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// A known finalizer is one whose controller is not a guess.
type known struct {
	prefixes []string
	handler  string
	// workloads are words in the name of the handler's workload or Lease.
	workloads []string
	// leftBehind ends the sentence "its clean-up never runs, so".
	leftBehind string
}

const fluxFinalizer = "finalizers.fluxcd.io"

var knownFinalizers = []known{
	{[]string{ClaimProtection}, controllerManager, nil, "the claim goes at once, and " + dataRisk},
	{[]string{volumeProtection, "kubernetes.io/pv-controller"}, controllerManager, nil, "the disk may stay behind, and go on costing money"},
	{[]string{JobTracking}, controllerManager, nil, "its Job may not count the pod, and may run it again"},
	{[]string{"external-provisioner.volume.kubernetes.io/finalizer"}, "the volume's CSI driver", []string{"csi"}, "the disk stays behind, and goes on costing money"},
	{[]string{"snapshot.storage.kubernetes.io/"}, "the snapshot controller", []string{"snapshot-controller"}, "a snapshot that is being taken or restored may fail, or stay behind in the storage system"},
	{
		[]string{"service.kubernetes.io/load-balancer-cleanup"}, "the cloud controller manager", []string{"cloud-controller-manager", "cloud-provider"},
		"the cloud's load balancer, its address and its firewall rules stay behind, and go on costing money",
	},
	{
		[]string{"service.k8s.aws/resources", "ingress.k8s.aws/resources", "group.ingress.k8s.aws/", "elbv2.k8s.aws/resources"}, "the AWS Load Balancer Controller",
		[]string{"aws-load-balancer-controller"}, "the load balancer, its target groups and its security groups stay behind in AWS",
	},
	{[]string{"resources-finalizer.argocd.argoproj.io"}, "Argo CD's application controller", []string{"application-controller"}, "all that the Application deployed keeps running, and nothing manages it"},
	{[]string{"post-delete-finalizer.argocd.argoproj.io"}, "Argo CD's application controller", []string{"application-controller"}, "the Application's PostDelete hooks do not run"},
	{[]string{fluxFinalizer}, "Flux", nil, "what Flux applied or installed for it keeps running, and nothing manages it"},
	{[]string{"finalizer.managedresource.crossplane.io"}, "its Crossplane provider", []string{"provider"}, "the resource in the cloud stays behind, and goes on costing money"},
	{
		[]string{"composite.apiextensions.crossplane.io", "finalizer.apiextensions.crossplane.io"}, "Crossplane", []string{"crossplane"},
		"the resources that were composed for it, and their connection details, may stay behind",
	},
	{
		[]string{"controller.cattle.io/", "clusterscoped.controller.cattle.io/", "wrangler.cattle.io/"}, "Rancher", []string{"rancher", "cattle-cluster-agent", "k3s", "rke2"},
		"the roles, bindings and other objects that Rancher made for it stay behind",
	},
	{[]string{"karpenter.sh/termination"}, "Karpenter", []string{"karpenter"}, "the machine is not drained, keeps running, and goes on costing money"},
}

// knownFinalizer gives the zero value for any other.
func knownFinalizer(t *owners.Type, finalizer string) known {
	i := slices.IndexFunc(knownFinalizers, func(k known) bool {
		return slices.ContainsFunc(k.prefixes, func(prefix string) bool { return strings.HasPrefix(finalizer, prefix) })
	})
	if i < 0 {
		return known{}
	}
	found := knownFinalizers[i]
	// All of Flux's controllers use one finalizer, and each is named after its API group.
	if group, _, _ := strings.Cut(t.Group, "."); finalizer == fluxFinalizer {
		found.workloads = []string{group + "-controller", group}
	}
	return found
}
