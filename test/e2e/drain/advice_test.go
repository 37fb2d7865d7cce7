//go:build linux

package drain

// These tests run each command that a drain suggests, and check what it promises.

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

// cluster gives the flag without which a suggested command finds no cluster.
func (w *env) cluster() string { return "--kubeconfig=" + w.Lab.Kubeconfig }

func TestAdviceAfterARefusal(t *testing.T) {
	w := newEnv(t)
	w.pod("web")
	w.pod("typo", fixture.Priority("1O"))
	w.pod("scratch", bare, emptyDirs("cache"))
	w.Daemons("network", w.here)
	w.Running("app=network", 1)
	w.swab("drain", w.node).exits(3).prints("3 pods still to go, 1 pod staying")
	p := w.drain(w.cluster(), "--ignore-daemonsets=false", "--reason=it's $HOME").exits(3).ends("refused").reports("web", "garbage InOrder skipped")
	p = p.follow("If you can lose the data in the emptyDirs and the pods that have no controller").exits(3)
	p = p.follow("Let the DaemonSet pods stay").exits(3)
	w.wantNode(w.node, false, false)
	p.follow("Correct the deletion priority").exits(0).ends("drained").reports("scratch", removed).reports("typo", removed)
	if reason := w.nodeNamed(w.node).Annotations["swab.dev/drain-reason"]; reason != "it's $HOME" {
		t.Errorf("the reason has become %q", reason)
	}
}

func TestAdviceOnADeadNode(t *testing.T) {
	w := newEnv(t)
	w.node = w.addNode("dead", corev1.ConditionUnknown)
	w.create("web")
	p := w.drain("--grace-period=1", w.cluster()).exits(3).ends("incomplete")
	p.follow("count the node as drained").exits(0).reports("web", "keep WaitSkipped")
	p.follow("mark it out of service").exits(0)
	w.awaitGone("web")
	p.follow("run the same command again").exits(0)
}

func TestAdviceOnPodsThatWait(t *testing.T) {
	w := newEnv(t)
	w.pod("db")
	w.pod("backup", finalized)
	w.Budget("keep-db", fixture.MinAvailable("db", 1), 1)
	w.Daemons("logs", w.here, fixture.Priority("-1"))
	w.Running("app=logs", 1)
	const secret = "not-for-the-screen"
	p := w.drain(w.cluster(), "--token="+secret).says(w.node + ": pod " + w.Namespace + "/db: budget").says("example.com/backup").interrupt().exits(3).ends("interrupted")
	if strings.Contains(p.Stdout.String()+p.Stderr.String(), secret) {
		t.Error("a suggested command has the token")
	}
	p.follow("See which budget").exits(0).prints("keep-db").prints("Min available")
	why := p.follow("Find out what pod")
	why.Wait()
	why.prints("example.com/backup")
	p.follow("To take pods again").exits(0)
	w.wantNode(w.node, false, false)
}

func TestAdviceOnPodsThatAreLeftToOthers(t *testing.T) {
	w := newEnv(t)
	w.pod("client")
	w.pod("db", fixture.Priority("-1"))
	p := w.drain("--only-annotated", w.cluster()).says("/client: it has no deletion priority").interrupt().exits(3)
	p.follow("Remove the pods that have no deletion priority").exits(0).reports("client", removed).reports("db", removed)
}

func TestAdviceOnATerminatingNamespace(t *testing.T) {
	w := newEnv(t)
	w.pod("web", finalized)
	terminating := w.through(func(out http.ResponseWriter, r *http.Request) bool {
		if isEviction(r) {
			// The namespace controller would delete the pod within seconds, so the server's answer is given for it.
			out.Header().Set("Content-Type", "application/json")
			out.WriteHeader(http.StatusForbidden)
			fmt.Fprint(out, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "details": {"causes": [{"reason": "NamespaceTerminating"}]}}`)
		}
		return isEviction(r)
	})
	p := w.drain(terminating).says("will take it along").interrupt().exits(3)
	w.must(w.client.CoreV1().Namespaces().Delete(w.ctx, w.Namespace, metav1.DeleteOptions{}))
	w.awaitTerminating("web")
	why := p.follow("Find out what namespace")
	why.Wait()
	why.prints("namespace/" + w.Namespace)
}

func TestAPodThatHasOutlivedItsNamespace(t *testing.T) {
	w := newEnv(t)
	other := newNamespace(t)
	other.node = w.node
	other.create("later", fixture.Priority("-1"), func(pod *corev1.PodTemplateSpec) { pod.Spec.TerminationGracePeriodSeconds = new(int64(0)) })
	w.pod("orphan")
	namespaces := w.client.CoreV1().Namespaces()
	// Without its finalizer, the namespace goes before anything has emptied it.
	w.eventually("the namespace to lose its finalizer", func() bool {
		namespace, err := namespaces.Get(w.ctx, w.Namespace, metav1.GetOptions{})
		w.must(err)
		namespace.Spec.Finalizers = nil
		_, err = namespaces.Finalize(w.ctx, namespace, metav1.UpdateOptions{})
		return err == nil
	})
	w.must(namespaces.Delete(w.ctx, w.Namespace, metav1.DeleteOptions{}))
	w.eventually("the namespace to go", func() bool {
		namespace, err := namespaces.Get(w.ctx, w.Namespace, metav1.GetOptions{})
		if err == nil {
			_, _ = namespaces.Finalize(w.ctx, namespace, metav1.UpdateOptions{}) // The next look tells.
		}
		return err != nil && w.drain("--dry-run=server").Wait() == 3
	})
	p := w.drain(w.cluster()).exits(3).reports("orphan", "stuck NamespaceGone").reports(other.Namespace+"/later", removed)
	if asked := w.requests("create", "pods/orphan/eviction"); asked != 1 {
		t.Errorf("it was asked to go %d times", asked)
	}
	deletion := p.follow("Delete pod")
	w.awaitGone("orphan")
	deletion.exits(0)
	p.follow("run the same command again").exits(0)
}

func TestAPolicyEndsTheAttempts(t *testing.T) {
	w := newEnv(t)
	w.forbidEvictions(w.pod("web"))
	w.pod("other")
	w.pod("last", fixture.Priority("-1"))
	w.drain().exits(3).reports("web", "stuck RequestRefused", "not during the freeze").reports("other", removed).says("Ask the owner of the webhook or policy")
	if w.wantUntouched("web", "last"); w.requests("create", "pods/web/eviction") != 1 {
		t.Error("it was asked again")
	}
}
