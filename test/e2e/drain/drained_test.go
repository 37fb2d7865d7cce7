//go:build linux

package drain

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

func TestDrainedWantsACordonAndNoWorkload(t *testing.T) {
	w := newEnv(t)
	w.pod("done", completed)
	w.Daemons("network", w.here)
	network := w.Running("app=network", 1)[0].Name
	w.drained().exits(3).reports(w.node, "stuck NotCordoned")
	w.cordon(w.node, true)
	w.drained().exits(0).reports("done", "keep Finished").reports(network, "keep DaemonSetPod")
	w.drain("--ignore-daemonsets=false").exits(3).reports(network, "stuck DaemonSetPod")

	w.pod("web")
	w.swab("drained", w.node, "--wait=100ms").exits(3).prints(w.Namespace + "/web").prints("is not drained")
	var looks atomic.Int32
	p := w.drained("--wait=1h", w.through(func(_ http.ResponseWriter, r *http.Request) bool {
		if isPodList(r) {
			looks.Add(1)
		}
		return false
	}))
	w.eventually("a second look", func() bool { return looks.Load() > 1 })
	w.remove("web")
	p.exits(0)
}

func TestDrainedKnowsStaticPodsByTheirManifests(t *testing.T) {
	w := newEnv(t)
	w.cordon(w.node, true)
	w.pod("etcd-"+w.node, bare)
	dir := t.TempDir()
	w.must(os.WriteFile(filepath.Join(dir, "broken.yaml"), []byte("kind: [Pod"), 0o600))
	w.drained("--static-pod-path", dir).exits(3).says("warning: static pod manifest: " + dir + "/broken.yaml")
	w.must(os.WriteFile(filepath.Join(dir, "etcd.yaml"), fmt.Appendf(nil, "\ufeffkind: Pod\r\nmetadata:\r\n  name: etcd\r\n  namespace: %s\r\n", w.Namespace), 0o600))
	w.drained("--static-pod-path", dir).exits(0).reports("etcd-"+w.node, "keep StaticPod")
	w.pod("etcd", bare)
	w.drained("--static-pod-path", dir).exits(3)
}

func TestDrainedRetriesOnlyPassingErrors(t *testing.T) {
	w := newEnv(t)
	w.cordon(w.node, true)
	for _, c := range []struct{ status, failures, wantLists, wantExit int }{
		{http.StatusServiceUnavailable, 2, 3, 0},
		{http.StatusServiceUnavailable, 99, 4, 1},
		{http.StatusUnauthorized, 99, 1, 1},
		{http.StatusForbidden, 99, 1, 1},
	} {
		var lists atomic.Int32
		p := w.drained("--retries=3", "--retry-interval=0", w.through(func(out http.ResponseWriter, r *http.Request) bool {
			if !isPodList(r) || int(lists.Add(1)) > c.failures {
				return false
			}
			out.Header().Set("Content-Type", "application/json")
			out.WriteHeader(c.status)
			fmt.Fprintf(out, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "message": "failure %d"}`, c.status, lists.Load())
			return true
		})).exits(c.wantExit)
		if int(lists.Load()) != c.wantLists {
			t.Errorf("%+v: %d lists", c, lists.Load())
		}
		if c.wantExit != 0 {
			p.says(fmt.Sprint("failure ", c.wantLists))
		}
	}
}

func TestASilentServerEndsInAnError(t *testing.T) {
	w := newEnv(t)
	silent := w.through(func(_ http.ResponseWriter, r *http.Request) bool {
		<-r.Context().Done()
		return true
	})
	w.drained(silent, "--timeout=200ms").exits(1)
	w.drain(silent, "--dry-run", "--timeout=200ms").exits(1)
}
