package fix_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/fix"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/test/fakecluster"
)

type objects = []fakecluster.Object

const cleanup = "example.com/cleanup"

var (
	object    = fakecluster.New
	namespace = object("Namespace", "shop").Deleted().With("spec: {finalizers: [kubernetes]}")
	widget    = object("Widget", "shop/a").Deleted(cleanup).ManagedBy("shop-operator")
	operator  = object("Deployment", "ops/shop-operator")
	starting  = operator.With(`spec: {replicas: 1, template: {metadata: {labels: {app: shop}}}}, status: {conditions: [{lastTransitionTime: "2030-01-01T11:59:30Z"}]}`)
	webhook   = object("ValidatingWebhookConfiguration", "policy").With(`webhooks: [{name: check.example.com, clientConfig: {service: {namespace: ops, name: policy}},
		rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [widgets]}]}]`)
	claim  = object("PersistentVolumeClaim", "shop/data").Deleted(why.ClaimProtection).With("spec: {volumeName: disk}")
	volume = object("PersistentVolume", "disk").With("spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: shop, name: data}}")
	pod    = object("Pod", "shop/db").With("spec: {nodeName: n1, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}")
)

func consents(flags string) (all fix.Consents) {
	for _, flag := range strings.Fields(flags) {
		name, value, _ := strings.Cut(flag, "=")
		all = append(all, why.Consent{Flag: name, Name: value})
	}
	return all
}

// A planCase plans for the first of its objects.
type planCase struct {
	name, consents, forbidden string
	objects                   objects
	want                      string
}

func runPlans(t *testing.T, cases []planCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			v := fakecluster.Cluster{
				Objects: c.objects, Errors: map[string]error{c.forbidden: fakecluster.ErrForbidden},
				FailedAPIs: map[schema.GroupVersion]error{{Group: "down.example.com", Version: "v1"}: fakecluster.ErrForbidden},
			}.View()
			got := ""
			for _, s := range fix.Plan(why.Blockers(t.Context(), v, c.objects[0].InGraph()), consents(c.consents)) {
				got += strings.TrimRight(fmt.Sprintf("\n%s %s %v %s", s.State, s.Consent, s.Objects, s.Detail), " ")
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestFinalizers(t *testing.T) {
	const consent, step = "remove-finalizer=" + cleanup, " --remove-finalizer=example.com/cleanup [widget.example.com/a in shop]"
	lease := func(name, renewed string) fakecluster.Object {
		return object("Lease", name).With(`spec: {holderIdentity: me, renewTime: "2030-01-01T` + renewed + `:00.000000Z"}`)
	}
	stopped := operator.With("spec: {replicas: 0}")
	runPlans(t, []planCase{
		{name: "needs consent", objects: objects{widget}, want: "\nneedsConsent" + step},
		{name: "needs consent for its own name", consents: "remove-finalizer=example.com/other delete-webhook=" + cleanup, objects: objects{widget}, want: "\nneedsConsent" + step},
		{name: "takes only what blocks the object", consents: consent, objects: objects{namespace, widget, object("Widget", "ops/b").Deleted(cleanup), object("Widget", "shop/alive").Finalizers(cleanup)}, want: "\nready" + step},
		{name: "starts a stopped controller first", objects: objects{widget, stopped}, want: "\nready  [deployment.apps/shop-operator in ops]\nneedsConsent" + step},
		{name: "leaves it stopped with consent", consents: consent, objects: objects{widget, stopped}, want: "\nready" + step},
		{name: "refuses while the controller runs", consents: consent, objects: objects{widget, stopped, object("Deployment", "v2/shop-operator").UID("2").With("status: {readyReplicas: 1}")},
			want: "\nrefused" + step + " its controller may be deployment.apps/shop-operator in v2, which has 1 ready pod"},
		{name: "refuses while a workload with a longer name, or one for another hint, runs", consents: consent,
			objects: objects{widget, stopped, object("Deployment", "ops/example-reconciler").With("status: {readyReplicas: 1}")},
			want:    "\nready  [deployment.apps/shop-operator in ops]\nrefused" + step + " its controller may be deployment.apps/example-reconciler in ops, which has 1 ready pod"},
		{name: "refuses while the controller starts", consents: consent, objects: objects{widget, starting},
			want: "\nrefused" + step + " its controller may be deployment.apps/shop-operator in ops, which is starting"},
		{name: "refuses while it has a new pod", consents: consent,
			objects: objects{widget, operator.With("spec: {selector: {matchLabels: {app: shop}}}"), object("Pod", "ops/new").Label("app", "shop").Created(time.Minute)},
			want:    "\nrefused" + step + " its controller may be deployment.apps/shop-operator in ops, which is starting"},
		{name: "does not start a workload that only the domain hints at", objects: objects{widget, object("Deployment", "prod/example").With("spec: {replicas: 0}")}, want: "\nneedsConsent" + step},
		{name: "does not clear a namespace for one of an object's owners", consents: consent,
			objects: objects{object("Secret", "shop/key").OwnedBy(widget, object("ConfigMap", "shop/b")), widget, object("ConfigMap", "shop/b"), namespace, object("Widget", "shop/c").Deleted(cleanup).ManagedBy("shop-operator")}},
		{name: "refuses while its Lease is renewed", consents: consent, objects: objects{widget, lease("ops/1a2b.example.com", "11:59")},
			want: "\nrefused" + step + " its controller seems to be running, since the Lease ops/1a2b.example.com is being renewed"},
		{name: "goes on once the Lease has lapsed", consents: consent, objects: objects{widget, lease("ops/1a2b.example.com", "11:50")}, want: "\nready" + step},
		{name: "refuses when it cannot look for the controller", consents: consent, objects: objects{widget}, forbidden: "statefulsets.apps",
			want: "\nrefused" + step + " not all workloads and Leases could be read, so its controller may be running"},
		{name: "refuses one of kube-controller-manager", consents: consent, objects: objects{widget.ManagedBy("kube-controller-manager")},
			want: "\nrefused" + step + " nothing shows that kube-controller-manager has stopped"},
		{name: "does not clear an owner's way for an object that another keeps", consents: consent,
			objects: objects{object("Secret", "shop/key").OwnedBy(widget, operator.UID("1"), object("ConfigMap", "shop/b")), widget, object("ConfigMap", "shop/b")}},
		{name: "does not clear a namespace for one object in it", consents: consent, objects: objects{object("Secret", "shop/key"), namespace, widget}},
		{name: "never offers the finalizer kubernetes", consents: "remove-finalizer=kubernetes", objects: objects{namespace}, forbidden: "secrets"},
		{name: "never offers a CRD's own finalizer", consents: "remove-finalizer=" + why.InstanceCleanup,
			objects: objects{object("CustomResourceDefinition", "widgets.example.com").Deleted(why.InstanceCleanup), widget}, want: "\nneedsConsent" + step},
	})
}

func TestWebhooksAndAPIs(t *testing.T) {
	const hook, finalizer = " --delete-webhook=check.example.com [validatingwebhookconfiguration.admissionregistration.k8s.io/policy]", "\nneedsConsent --remove-finalizer=example.com/cleanup [widget.example.com/a in shop]"
	const api = " --delete-apiservice=v1.down.example.com [apiservice.apiregistration.k8s.io/v1.down.example.com]"
	down := object("APIService", "v1.down.example.com").With(`spec: {service: {namespace: ops, name: policy}}, status: {conditions: [{type: Available, status: "False"}]}`)
	backend := objects{object("Service", "ops/policy"), object("EndpointSlice", "ops/policy-1").Label("kubernetes.io/service-name", "policy").With("endpoints: [{}]")}
	runPlans(t, []planCase{
		{name: "puts the safest first", objects: objects{namespace, widget, webhook, down}, want: "\nneedsConsent" + api + "\nneedsConsent" + hook + finalizer},
		{name: "takes the name of the configuration", consents: "delete-webhook=policy", objects: objects{widget, webhook}, want: "\nready" + hook + finalizer},
		{name: "refuses what is served", consents: "delete-webhook=policy delete-apiservice=v1.down.example.com", objects: append(objects{namespace, object("Widget", "shop/a"), webhook, down}, backend...),
			want: "\nrefused" + api + " what serves it may be running or starting\nrefused" + hook + " what serves it may be running or starting"},
		{name: "refuses what is starting", consents: "delete-webhook=policy", objects: objects{widget.ManagedBy("gone"), webhook, starting, object("Service", "ops/policy").With("spec: {selector: {app: shop}}")},
			want: "\nrefused" + hook + " what serves it may be running or starting" + finalizer},
		{name: "refuses a webhook that may not apply", consents: "delete-webhook=policy", objects: objects{widget, webhook}, forbidden: "namespaces",
			want: "\nrefused" + hook + " it cannot tell whether the webhook applies to this object" + finalizer},
		{name: "leaves an API that does not block the object", consents: "delete-apiservice=v1.down.example.com", objects: objects{widget, down}, want: finalizer},
	})
}

func TestStorage(t *testing.T) {
	const all = "remove-finalizer=kubernetes.io/pvc-protection remove-finalizer=kubernetes.io/pv-protection remove-finalizer=external-attacher/disk-example-com"
	const detach = " --detach=csi-1 [volumeattachment.storage.k8s.io/csi-1]"
	attachment := object("VolumeAttachment", "csi-1").Deleted("external-attacher/disk-example-com").With("spec: {nodeName: n1, source: {persistentVolumeName: disk}}")
	silent := object("Node", "n1").With(`status: {conditions: [{type: Ready, status: Unknown}]}`)
	off := object("Node", "n1").With(`spec: {taints: [{key: node.kubernetes.io/out-of-service}]}`)
	runPlans(t, []planCase{
		{name: "protects the data before the pod goes", consents: all, objects: objects{claim, volume, pod},
			want: "\nneedsConsent --delete-pod=shop/db [persistentvolume/disk]\nneedsConsent --delete-pod=shop/db [pod/db in shop]"},
		{name: "refuses when the volume cannot be read", consents: "delete-pod=shop/db", objects: objects{claim, volume, pod}, forbidden: "persistentvolumes",
			want: "\nrefused --delete-pod=shop/db [pod/db in shop] the reclaim policy of its volume could not be read"},
		{name: "never deletes a claim", consents: all, objects: objects{volume.Deleted("kubernetes.io/pv-protection"), object("PersistentVolumeClaim", "shop/data")}},
		{name: "does not take a finalizer's name for --detach", consents: all, objects: objects{volume.Deleted("external-attacher/disk-example-com"), attachment}, want: "\nneedsConsent" + detach},
		{name: "detaches from a node that is out of service", consents: "detach=csi-1", objects: objects{attachment, off}, want: "\nready" + detach},
		{name: "does not detach from a node that may be running", consents: "detach=csi-1", objects: objects{attachment, silent},
			want: "\nrefused" + detach + " node/n1 may be running, since it is neither gone nor marked out of service"},
		{name: "does not detach when the driver's Lease cannot be read", consents: "detach=csi-1", objects: objects{attachment}, forbidden: "leases.coordination.k8s.io",
			want: "\nrefused" + detach + " its driver may be running, and has reported no failure"},
		{name: "forces a pod off a node that is gone only by name", objects: objects{pod.Deleted()}, want: "\nneedsConsent --delete-pod=shop/db [pod/db in shop]"},
		{name: "does not force a pod off a node that is only silent", consents: "delete-pod=shop/db", objects: objects{pod.Deleted(), silent},
			want: "\nrefused --delete-pod=shop/db [pod/db in shop] node/n1 may be running, since it is neither gone nor marked out of service"},
		{name: "protects the data before a pod is forced", consents: "delete-pod=shop/db", objects: objects{pod.Deleted(), claim, volume},
			want: "\nready --delete-pod=shop/db [persistentvolume/disk]\nready --delete-pod=shop/db [pod/db in shop]"},
		{name: "protects the data before a pod's finalizer goes", objects: objects{claim, volume, pod.Deleted(cleanup).DeletedAt(fakecluster.Now, 0)},
			want: "\nneedsConsent --remove-finalizer=example.com/cleanup [persistentvolume/disk]\nneedsConsent --remove-finalizer=example.com/cleanup [pod/db in shop]"},
		{name: "does not force a pod whose kubelet runs", consents: "delete-pod=shop/db", objects: objects{pod.Deleted(), object("Node", "n1")},
			want: "\nrefused --delete-pod=shop/db [pod/db in shop] its kubelet is running, and should confirm that the pod has stopped"},
	})
}
