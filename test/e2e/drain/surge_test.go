//go:build linux

package drain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/test/fixture"
)

// deploy makes a Deployment, and waits until its replicas are ready.
func (w *env) deploy(name string, replicas int32, strategy appsv1.DeploymentStrategy, changes ...fixture.PodChange) {
	w.Helper()
	w.ok(w.client.AppsV1().Deployments(w.Namespace).Create(w.ctx, &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: fixture.App(name), Template: fixture.Template(name, changes...), Strategy: strategy,
	}}, metav1.CreateOptions{}))
	w.eventually("the replicas of "+name, func() bool { return w.deployment(name).Status.ReadyReplicas == replicas })
}

var rollingUpdate appsv1.DeploymentStrategy

func (w *env) deployment(name string) *appsv1.Deployment {
	w.Helper()
	deployment, err := w.client.AppsV1().Deployments(w.Namespace).Get(w.ctx, name, metav1.GetOptions{})
	w.must(err)
	return deployment
}

func (w *env) awaitWebCount(replicas int32) {
	w.Helper()
	w.eventually(fmt.Sprint("web to have the count ", replicas), func() bool { return *w.deployment("web").Spec.Replicas == replicas })
}

// awaitLastWebPod waits until the controllers have followed the count down to 1, and names the pod that they have kept.
func (w *env) awaitLastWebPod() string {
	w.Helper()
	var kept []corev1.Pod
	// Owners are read first: one pod proves nothing while its ReplicaSet may still make another.
	w.eventually("web to settle on one pod", func() bool {
		d := w.deployment("web")
		sets, err := w.client.AppsV1().ReplicaSets(w.Namespace).List(w.ctx, metav1.ListOptions{LabelSelector: "app=web"})
		w.must(err)
		if set := sets.Items[0]; d.Status.ObservedGeneration != d.Generation || *set.Spec.Replicas != 1 || set.Status.ObservedGeneration != set.Generation {
			return false
		}
		pods, err := w.pods.List(w.ctx, metav1.ListOptions{LabelSelector: "app=web"})
		w.must(err)
		kept = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		return len(kept) == 1 && fixture.Serving(&kept[0])
	})
	return kept[0].Name
}

// wantAsBefore insists on the count, on the first revision, and that nothing of swab's is left.
func (w *env) wantAsBefore(name string, replicas int32) {
	w.Helper()
	if d := w.deployment(name); *d.Spec.Replicas != replicas || len(d.Labels) > 0 || len(d.Annotations) != 1 || d.Annotations["deployment.kubernetes.io/revision"] != "1" {
		w.Fatalf("%s has the count %d, want %d, with %v and %v", name, *d.Spec.Replicas, replicas, d.Labels, d.Annotations)
	}
}

func (w *env) kubectl(args ...string) string {
	w.Helper()
	out, err := w.Lab.Command(w.ctx, "kubectl", append(args, "-n", w.Namespace)...).CombinedOutput()
	if err != nil {
		w.Fatalf("kubectl %v: %v: %s", args, err, out)
	}
	return string(out)
}

func TestASurgeGetsPastABudgetThatNeverAllows(t *testing.T) {
	w := newEnv(t)
	w.deploy("web", 1, rollingUpdate, w.here)
	w.deploy("plain", 1, rollingUpdate, w.here)
	w.Budget("web", fixture.MinAvailable("web", 1), 1)
	web, plain := w.Running("app=web", 1)[0].Name, w.Running("app=plain", 1)[0].Name
	w.addNode("spare", corev1.ConditionTrue)
	w.drain("--dry-run").exits(3).reports(web, "stuck BudgetNeverAllows", "pass --surge").prints("Deployment " + w.Namespace + "/plain loses every ready replica").prints("--surge starts the new one first")
	w.drain("--dry-run=server", "--surge").exits(0).reports(web, "garbage Surges", "deployment "+w.Namespace+"/web").reports(plain, "garbage Surges")
	w.wantAsBefore("web", 1)

	fewestReady := w.watchFewestReady("plain")
	w.drain("--surge").exits(0).reports(web, "garbage Surges removed").reports(plain, "garbage Surges removed")
	w.wantAsBefore("web", 1)
	w.wantAsBefore("plain", 1)
	w.wantEvents("DrainSurge")
	if fewest := fewestReady(); fewest != 1 {
		t.Errorf("at worst %d were ready", fewest)
	}
}

func TestASurgeIsRefusedWhereTwoCopiesAreWrong(t *testing.T) {
	w := newEnv(t)
	w.deploy("recreate", 1, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, w.here)
	w.deploy("tight", 1, appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}}, w.here)
	w.deploy("disk", 1, rollingUpdate, w.here, w.localVolume())
	w.ok(w.client.AppsV1().StatefulSets(w.Namespace).Create(w.ctx, &appsv1.StatefulSet{
		ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{Selector: fixture.App("db"), Template: fixture.Template("db", w.here)},
	}, metav1.CreateOptions{}))
	for _, mode := range []string{"--dry-run=client", "--dry-run=none"} {
		for name, why := range map[string]string{"recreate": "Recreate", "tight": "maxSurge", "disk": "its claim data", "db": "StatefulSet"} {
			pod := w.Running("app="+name, 1)[0].Name
			w.drain("--surge", mode).exits(3).reports(pod, "stuck SurgeRefused", why)
		}
	}
	w.wantNode(w.node, false, false)
	w.drain("--surge").exits(3).says(`the annotation swab.dev/surge: "false", or a rule with action: evict`)
	w.kubectl("annotate", "pod/db-0", "swab.dev/surge=false")
	w.drain("--surge", w.rules("rules: [{ownerKind: Deployment, action: evict}]")).exits(0)
	w.wantAsBefore("recreate", 1)
}

func TestASurgeThatCannotStartLeavesTheOldPod(t *testing.T) {
	w := newEnv(t)
	w.deploy("web", 1, rollingUpdate, w.here, fixture.Annotated("swab.dev/surge", "true"))
	old := w.Running("app=web", 1)[0].Name
	p := w.drain("--surge-timeout=5s", w.cluster()).exits(3).reports(old, "stuck SurgeFailed", "within 5s")
	w.wantAsBefore("web", 1)
	w.eventually("the new pod's Event", func() bool {
		return strings.Contains(p.follow("See what became of its new pod").exits(0).Stdout.String(), "FailedScheduling")
	})

	w.drain().says("were unschedulable").interrupt().exits(3)
	w.wantAsBefore("web", 1)

	// Someone else's count stands, whether it leaves room for a new pod or not.
	p = w.drain().says("were unschedulable")
	w.kubectl("scale", "deployment/web", "--replicas=1")
	p.exits(3).reports(old, "stuck SurgeFailed", "someone else has changed the count")
	w.wantAsBefore("web", 1)
	w.wantUntouched(old)
	p = w.drain().says("were unschedulable")
	w.kubectl("scale", "deployment/web", "--replicas=4")
	w.addNode("spare", corev1.ConditionTrue)
	p.exits(0)
	w.wantAsBefore("web", 4)
}

func TestASurgeAfterKill(t *testing.T) {
	w := newEnv(t)
	w.deploy("web", 1, rollingUpdate, w.here, slow)
	rules := w.rules("rules: [{selector: app=web, action: surge}]")
	w.drain(rules).says("waits for the new pod").Kill()
	w.awaitWebCount(2)
	scan := w.swab("scan", "-n", w.Namespace, "--stuck-after=0", "-o", "json").exits(3).reports("web", "stuck SurgeLeft")
	scan.prints("swab undrain " + w.node + " --ignore-not-found")
	w.swab("undrain", w.node, "--dry-run=server").exits(0).prints("would remove the extra replica")
	w.awaitWebCount(2)
	w.swab("undrain", w.node, "--ignore-not-found").exits(0).prints("removed the extra replica from deployment " + w.Namespace + "/web")
	w.wantAsBefore("web", 1)

	// The extra pod may have started on the uncordoned node, and then the ReplicaSet can keep either.
	old := w.awaitLastWebPod()
	w.kubectl("delete", "pod", "-l", "app=web", "--field-selector=metadata.name!="+old, "--force")

	// The same command carries the surge on, and puts the count back even if the old pod has gone meanwhile.
	w.drain(rules).says("waits for the new pod").Kill()
	w.addNode("spare", corev1.ConditionTrue)
	w.drain(rules).says(old + ": is stopping").Kill()
	w.remove(old)
	w.awaitWebCount(2)
	w.drain(rules).exits(0).reports("deployment/web", "garbage SurgeUndone removed")
	w.wantAsBefore("web", 1)
}

func TestTwoNodesSurgeOneDeployment(t *testing.T) {
	w := newEnv(t)
	w.deploy("web", 1, rollingUpdate, w.here)
	second := w.addNode("b", corev1.ConditionTrue)
	w.cordon(w.node, true)
	w.kubectl("scale", "deployment/web", "--replicas=2")
	w.Budget("web", fixture.MinAvailable("web", 2), 2)
	w.cordon(second, true)
	fewestReady := w.watchFewestReady("web")
	one, other := w.drain("--surge"), w.swab("drain", second, "--surge")
	// The second raise may not be needed until the first is over, so only the first is certain.
	one.says("waits")
	other.says("waits")
	w.addNode("spare", corev1.ConditionTrue)
	one.exits(0)
	other.exits(0)
	w.wantAsBefore("web", 2)
	if fewest := fewestReady(); fewest < 2 {
		t.Errorf("at worst %d were ready", fewest)
	}
}

func TestTwoNodesRaiseOneCountAtOnce(t *testing.T) {
	w := newEnv(t)
	w.deploy("web", 1, rollingUpdate, w.here)
	second := w.addNode("b", corev1.ConditionTrue)
	w.cordon(w.node, true)
	w.kubectl("scale", "deployment/web", "--replicas=2")
	w.eventually("both replicas", func() bool { return w.deployment("web").Status.ReadyReplicas == 2 })
	w.cordon(second, true)
	one, other := w.drain("--surge"), w.swab("drain", second, "--surge")
	w.awaitWebCount(4)
	w.addNode("spare", corev1.ConditionTrue)
	one.exits(0)
	other.exits(0)
	w.wantAsBefore("web", 2)
}

func (w *env) autoscale(name string, owners ...metav1.OwnerReference) {
	w.Helper()
	w.ok(w.client.AutoscalingV2().HorizontalPodAutoscalers(w.Namespace).Create(w.ctx, &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: "scaler", OwnerReferences: owners},
		Spec:       autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 1, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name}},
	}, metav1.CreateOptions{}))
}

func TestASurgeGoesThroughTheAutoscaler(t *testing.T) {
	w := newEnv(t)
	w.deploy("web", 1, rollingUpdate, w.here)
	w.autoscale("web")
	limits := func() string {
		return w.kubectl("get", "hpa/scaler", "-o", "jsonpath={.spec.minReplicas} {.spec.maxReplicas} {.metadata.labels}")
	}
	p := w.drain("--surge").says("waits for the new pod of horizontalpodautoscaler")
	w.awaitWebCount(2)
	if got := limits(); got != `2 2 {"swab.dev/surged":"true"}` || len(w.deployment("web").Labels) > 0 {
		t.Fatalf("the autoscaler has %s", got)
	}
	scan := w.swab("scan", "-n", w.Namespace, "-o", "json")
	scan.Wait()
	scan.reports("scaler", "keep SurgeLeft", "may still be running")
	w.addNode("spare", corev1.ConditionTrue)
	if p.exits(0); limits() != "1 1 " {
		t.Errorf("the autoscaler has %s", limits())
	}
	w.awaitWebCount(1)
}

const scaledObjects = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: scaledobjects.keda.sh}, spec: {group: keda.sh, scope: Namespaced,
names: {kind: ScaledObject, plural: scaledobjects}, versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// The test stands in for KEDA: it owns the autoscaler, and copies the minimum to it.
func TestASurgeGoesThroughKEDA(t *testing.T) {
	w := newEnv(t)
	apply := func(manifest string) bool {
		command := w.Lab.Command(w.ctx, "kubectl", "create", "--validate=false", "-n", w.Namespace, "-f", "-")
		command.Stdin = strings.NewReader("---\n" + manifest)
		return command.Run() == nil
	}
	w.eventually("the CRD", func() bool { return apply(scaledObjects) })
	w.eventually("the ScaledObject", func() bool {
		return apply(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: web}, spec: {scaleTargetRef: {name: web}, cooldownPeriod: 5}}`)
	})
	field := func(path string) string { return w.kubectl("get", "scaledobject/web", "-o", "jsonpath={"+path+"}") }
	before := field(".spec")
	w.deploy("web", 1, rollingUpdate, w.here)
	w.autoscale("web", metav1.OwnerReference{APIVersion: "keda.sh/v1alpha1", Kind: "ScaledObject", Name: "web", UID: types.UID(field(".metadata.uid")), Controller: new(true)})
	w.addNode("spare", corev1.ConditionTrue)
	p := w.drain("--surge").says("waits for the new pod of scaledobject")
	if w.wantAsBefore("web", 1); field(".spec.minReplicaCount") != "2" {
		t.Fatalf("the ScaledObject has %s", field(".spec"))
	}
	w.kubectl("patch", "hpa/scaler", "-p", `{"spec": {"minReplicas": 2, "maxReplicas": 2}}`)
	if p.exits(0); field(".spec") != before || field(".metadata.labels") != "" {
		t.Errorf("the ScaledObject has %s, and had %s", field(".spec"), before)
	}
}
