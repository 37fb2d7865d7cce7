//go:build linux

package drain

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
)

func TestAWaveEndsWhenItsPodsAreGone(t *testing.T) {
	w := newEnv(t)
	w.pod("client", slow, fixture.Priority(" +5 "))
	w.pod("peer", slow, fixture.Annotated("node-detacher.variant.run/deletion-priority", "5"))
	w.pod("agent", slow)
	p := w.drain().says("/client: is stopping").says("/peer: is stopping")
	w.remove("client")
	p.says("/client: gone")
	w.drained().exits(3).reports("peer", "garbage Terminating")
	w.wantUntouched("agent")
	w.remove("peer")
	w.awaitTerminating("agent")
	if grace := *w.get("agent").DeletionGracePeriodSeconds; grace != 30 {
		t.Errorf("the pod got %d s, not its own 30", grace)
	}
	// The test can see the eviction before swab does.
	p.says("/agent: is stopping").interrupt().exits(3).reports("agent", "stuck Terminating")

	p = w.drain("--grace-period=7")
	w.eventually("the shorter grace period", func() bool { return *w.get("agent").DeletionGracePeriodSeconds < 30 })
	w.remove("agent")
	if p.exits(0); strings.Contains(p.Stderr.String(), "\x1b") {
		t.Fatal("a pipe got control sequences")
	}
	w.wantEvents("DrainStarted", "DrainWave", "Drained")
}

func TestRefusalsComeTogetherAndBeforeTheCordon(t *testing.T) {
	w := newEnv(t)
	w.pod("web")
	w.pod("bare", bare)
	w.pod("done", bare, completed)
	w.pod("typo", fixture.Priority("1O"))
	w.pod("cache", func(pod *corev1.PodTemplateSpec) { pod.Spec.Volumes = []corev1.Volume{{Name: "scratch"}} })
	w.drain().exits(3).says("changed nothing").reports("bare", "stuck NoController", "--force").
		reports("cache", "stuck LocalData", "--delete-emptydir-data").reports("typo", "stuck BadAnnotation", `"1O"`)
	w.drain("--force", "--delete-emptydir-data").exits(3)
	w.wantNode(w.node, false, false)
	w.wantUntouched("web", "bare", "done", "typo", "cache")
	w.drain("--force", "--delete-emptydir-data", "--ignore-annotations", "--chunk-size=2").exits(0).
		reports("typo", removed).reports("bare", removed).reports("cache", removed).reports("done", removed).reports("web", removed)
}

func TestOnlyAnnotatedOutlivesTheOthers(t *testing.T) {
	w := newEnv(t)
	w.pod("ingress", fixture.Priority("10"))
	w.pod("client", bare)
	w.pod("zero", fixture.Priority("0"))
	w.pod("logs", fixture.Priority("-10"))
	p := w.drain("--only-annotated").says("/ingress: gone").says("/client: it has no deletion priority")
	w.drained("--only-annotated").exits(3)
	w.wantUntouched("client", "zero", "logs")
	w.remove("client")
	p.exits(0).reports("client", "garbage InOrder gone").reports("zero", removed).reports("logs", removed)

	w.pod("other")
	w.drain("--only-annotated").exits(0).reports("other", "keep NotAnnotated")
	w.drained("--only-annotated").exits(0)
	w.wantUntouched("other")
}

func TestAStatefulSetPodReturnsUnderItsName(t *testing.T) {
	w := newEnv(t)
	w.ok(w.client.AppsV1().StatefulSets(w.Namespace).Create(w.ctx, &appsv1.StatefulSet{
		ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{Selector: fixture.App("db"), Template: fixture.Template("db", w.here)},
	}, metav1.CreateOptions{}))
	old := w.Running("app=db", 1)[0]
	spare := w.addNode("spare", corev1.ConditionTrue)
	w.drain().exits(0).reports("db-0", removed)
	if pod := w.Running("app=db", 1)[0]; pod.UID == old.UID || pod.Spec.NodeName != spare {
		t.Errorf("db-0 did not move: %s on %s", pod.UID, pod.Spec.NodeName)
	}
	if n := w.requests("create", "pods/db-0/eviction"); n != 1 {
		t.Errorf("%d evictions of db-0", n)
	}
}

func TestAPodIsReplacedBetweenRetries(t *testing.T) {
	w := newEnv(t)
	w.pod("db-0", app("db"))
	w.pod("slow", slow)
	w.Budget("db", fixture.MinAvailable("db", 1), 1)
	p := w.drain().says("pod " + w.Namespace + "/db-0: budget").says("/slow: is stopping")
	w.remove("db-0")
	w.pod("db-0", app("db"))
	w.patchBudget("db", `{"minAvailable": 0}`)
	w.remove("slow")
	p.exits(3).reports("db-0", "garbage InOrder gone").reports("db-0", "stuck Returned")
	w.wantUntouched("db-0")
}

func TestAPodThatComesBackIsEvictedOnce(t *testing.T) {
	for name, change := range map[string]func(*env) fixture.PodChange{
		"it tolerates every taint": func(*env) fixture.PodChange { return tolerant },
		"it names the node":        func(w *env) fixture.PodChange { return on(w.node) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newEnv(t)
			w.Replicas("sticky", 1, w.here, slow, change(w))
			old := w.Running("app=sticky", 1)[0].Name
			p := w.drain().says("will return: " + w.Namespace + "/" + old)
			w.awaitTerminating(old)
			replacement := w.Running("app=sticky", 1)[0].Name
			w.remove(old)
			p.exits(3).reports(old, removed).reports(replacement, "stuck Returned")
			w.drained().exits(3)
			w.wantUntouched(replacement)
		})
	}
}

func TestADaemonSetPodThatComesBackIsEvictedOnce(t *testing.T) {
	w := newEnv(t)
	w.Daemons("logs", w.here, tolerant, fixture.Priority("-1"))
	old := w.Running("app=logs", 1)[0].Name
	w.drain("--dry-run").exits(0).reports(old, "garbage WillReturn")
	w.drain().exits(0).reports(old, removed)
	replacement := w.Running("app=logs", 1)[0].Name
	w.drained().exits(0).reports(replacement, "keep Returned")
	w.drain().exits(0).reports(replacement, "keep Returned")
	w.wantUntouched(replacement)

	w.swab("undrain", w.node).exits(0)
	w.drain().exits(0).reports(replacement, removed)
}

func TestAPodBoundJustAsTheNodeIsCordoned(t *testing.T) {
	w := newEnv(t)
	w.pod("web")
	w.create("late", on(""))
	var bind sync.Once
	// The pod lands after the last eviction, and no watch tells of it.
	flag := w.through(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/api/v1/pods" && isWatch(r) {
			r.URL.RawQuery = "labelSelector=app%3Dweb&timeoutSeconds=5&" + r.URL.RawQuery
		}
		if isEviction(r) {
			bind.Do(func() {
				if err := w.bind("late", w.node); err != nil {
					t.Error(err)
				}
			})
		}
		return false
	})
	w.drain(flag).exits(0).reports("web", removed).reports("late", removed)
}

func TestADeadKubeletEndsTheWait(t *testing.T) {
	w := newEnv(t)
	w.node = w.addNode("dead", corev1.ConditionUnknown)
	w.create("web")
	w.drain("--grace-period=1").exits(3).reports("web", "stuck Unconfirmed")
	w.drained().exits(3).reports("web", "stuck Unconfirmed")
	w.drain("--skip-wait-for-delete-timeout=1").exits(0).reports("web", "keep WaitSkipped")
	w.drained("--skip-wait-for-delete-timeout=1").exits(0)
}

func TestAFinalizerIsNamedAndNeverStripped(t *testing.T) {
	w := newEnv(t)
	w.pod("db", finalized)
	w.drain("--force-after=1ms").says("example.com/backup").interrupt().exits(3).reports("db", "stuck Finalizer", "example.com/backup")
	if len(w.get("db").Finalizers) != 1 {
		t.Fatal("the finalizer is gone")
	}
	p := w.drain().says("example.com/backup")
	w.ok(w.pods.Patch(w.ctx, "db", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{}))
	p.exits(0)
}

func TestTheDrainerSparesItsOwnPod(t *testing.T) {
	w := newEnv(t)
	w.pod("drainer", bare)
	w.pod("web", fixture.Annotated("swab.dev/keep", "true"))
	p := w.prepare("drain", w.node, "-o", "json")
	p.Command.Env = append(p.Command.Env, "POD_NAMESPACE="+w.Namespace, "POD_NAME=drainer")
	p.start().exits(0).reports("drainer", "keep OwnPod").reports("web", removed)
	w.wantUntouched("drainer")
}
