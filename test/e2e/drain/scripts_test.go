//go:build linux

package drain

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func TestANodeThatAnAutoscalerHasRemoved(t *testing.T) {
	w := newEnv(t)
	w.pod("web", slow)
	second := w.addNode("b", corev1.ConditionTrue)
	w.pod("other", on(second))
	w.swab("drain", "gone", w.node, "--ignore-not-found", "--dry-run").exits(0).prints("gone does not exist").prints(w.node + ": 1 pod to go")
	p := w.swab("drain", "gone", w.node, second, "--ignore-not-found", "-n", "default", "-o", "json").says("/web: is stopping")
	w.must(w.client.CoreV1().Nodes().Delete(w.ctx, w.node, metav1.DeleteOptions{}))
	p.exits(0).ends("drained").reports("gone", "keep NodeNotFound").reports(w.node, "keep NodeNotFound").reports("other", removed)
	w.swab("drained", "gone", second).exits(1).prints(second + " is drained")
	w.swab("drained", "gone", second, "--ignore-not-found").exits(0).prints("gone does not exist")
	w.swab("undrain", "gone", second, "--ignore-not-found").exits(0)
	w.wantNode(second, false, false)
	for _, command := range []string{"drain", "drained", "undrain"} {
		w.swab(command, "-l", "pool=none", "--ignore-not-found").exits(0)
	}
}

func TestTimeOutsForEachNodeAndInAll(t *testing.T) {
	w := newEnv(t)
	second := w.addNode("b", corev1.ConditionTrue)
	w.pod("stuck", finalized)
	w.pod("other", on(second))
	began := time.Now()
	p := w.drain(second, "--timeout=3s", "--total-timeout=1h").exits(3).ends("timedOut").says("--timeout of 3s")
	w.awaitGone("other")
	if left := p.finding("other").LeftAt; p.finding("other").Result == "removed" && (left.Before(began.Add(3*time.Second)) || left.After(time.Now())) {
		t.Errorf("the second node's pod left at %v, in a drain that began at %v", left, began)
	}

	w.pod("queued", on(second))
	for _, flag := range []string{"--timeout", "--total-timeout"} {
		p := w.drain(second, flag+"=2s")
		p.Wait()
		p.ends("timedOut")
	}
	w.wantUntouched("queued")
}

func TestAFrozenAPIServerIsNamed(t *testing.T) {
	w := newEnv(t)
	w.pod("db")
	w.Budget("db", fixture.MinAvailable("db", 1), 1)
	var frozen atomic.Bool
	ended := make(chan struct{})
	defer close(ended)
	p := w.drain(w.through(func(_ http.ResponseWriter, r *http.Request) bool {
		if !frozen.Load() {
			return false
		}
		select {
		case <-r.Context().Done():
		case <-ended:
		}
		return true
	})).says(w.node + ": pod " + w.Namespace + "/db: budget")
	frozen.Store(true)
	p.says("the API server does not answer").interrupt().exits(1).reports("db", "unknown NoAnswer").prints("the API server does not answer")
	frozen.Store(false)
	p.follow("Check the health of the API server").exits(0).prints("readyz check passed")
}

func TestAClosedPipeDoesNotEndADrain(t *testing.T) {
	w := newEnv(t)
	w.pod("first", slow, fixture.Priority("1"))
	w.pod("second")
	reader, writer, err := os.Pipe()
	w.must(err)
	p := w.prepare("drain", w.node)
	p.Command.Stdout, p.Command.Stderr = writer, writer
	p.start()
	w.must(writer.Close())
	w.awaitTerminating("first")
	w.must(reader.Close())
	w.remove("first")
	p.exits(0)
	w.awaitGone("second")
	w.wantEvents("Drained")
}

func TestANodeRecordsItsDrain(t *testing.T) {
	w := newEnv(t)
	second := w.addNode("b", corev1.ConditionTrue)
	selector := "--selector=" + envKey + "=" + w.Namespace
	w.drain(w.as("ann", allow("nodes", "patch")), "--reason=kernel \x1b[31m6.12").exits(0)
	w.drain("--reason=other").exits(0).says(w.Namespace + "-ann already began a drain of " + w.node + " at 20").says(`for the reason "kernel \x1b[31m6.12"`)
	w.swab("drained", selector).exits(3).prints(w.node + " is drained").prints(second + " is not drained")

	for _, dryRun := range []string{"--dry-run", "--dry-run=server"} {
		w.swab("undrain", w.node, dryRun).exits(0).prints("would uncordon it").prints("nothing has changed")
	}
	w.swab("undrain", w.node, "--dry-run=server", w.as("reader")).exits(1).says("cannot patch")
	w.wantNode(w.node, true, false)
	w.swab("undrain", w.node).exits(0)
	for key := range w.nodeNamed(w.node).Annotations {
		if strings.HasPrefix(key, "swab.dev/") {
			t.Errorf("undrain has left %s", key)
		}
	}
}
