//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fakecri"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// refusal is a way to keep swab from reading a source.
type refusal struct {
	name string
	// arrange causes the fault until the test ends, and gives the flags, or a command to run swab under.
	arrange func(t *testing.T, n *fixture.Node) (wrapper, flags []string)
	// The source, a part of the cause and a part of the remedy.
	source, cause, remedy string
}

func withFlags(flags ...string) func(*testing.T, *fixture.Node) ([]string, []string) {
	return func(*testing.T, *fixture.Node) ([]string, []string) { return nil, flags }
}

func under(wrapper ...string) func(*testing.T, *fixture.Node) ([]string, []string) {
	return func(*testing.T, *fixture.Node) ([]string, []string) { return wrapper, nil }
}

func podListIs(status int, body string) func(*testing.T, *fixture.Node) ([]string, []string) {
	return func(t *testing.T, n *fixture.Node) ([]string, []string) {
		return nil, []string{faultyAPI(t, n, func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})}
	}
}

var refusals = []refusal{
	{"not root", under("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"), "node", "not running as root", "sudo"},
	{"the node's processes are hidden", under("unshare", "--pid", "--fork", "--mount-proc"), "node", "not seen in this PID namespace", "hostPID"},
	{"another node's name", withFlags("--node-name=node2"), "node", `is node "node1", not "node2"`, "--node-name"},
	{"another kubelet root", withFlags("--kubelet-root=/var/lib/other"), "kubelet", "/var/lib/other", "--kubelet-root"},
	{"another runtime's socket", withFlags("--runtime-endpoint=unix://" + crioSocket), "runtime", "this kubelet's runtime is at", "--runtime-endpoint"},
	{"a missing kubeconfig", under("env", "KUBECONFIG=/missing"), "API server", "KUBECONFIG=/missing", "--kubeconfig"},
	{"a failing list", podListIs(500, ""), "API server", "error on the server", "API server is up"},
	{"a list that is not found", podListIs(404, ""), "API server", "could not find", "API server is up"},
	{"an empty reply", podListIs(200, "{}"), "API server", "incomplete", "proxy"},
	{"one page of a list", podListIs(200, `{"metadata": {"resourceVersion": "5", "continue": "more"}}`), "API server", "incomplete", "proxy"},
	{"a hung list", func(t *testing.T, n *fixture.Node) ([]string, []string) {
		hang := func(_ int, _ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }
		return nil, []string{faultyAPI(t, n, hang), "--timeout=24s"}
	}, "API server", "no answer in time", "API server is up"},
	{"no permission", func(t *testing.T, n *fixture.Node) ([]string, []string) {
		path, err := n.Lab.KubeconfigFor(t.Context(), "nobody")
		n.Must(err)
		return nil, []string{"--kubeconfig=" + path}
	}, "API server", "forbidden", "grant get on nodes"},
	{"a hung runtime", func(t *testing.T, n *fixture.Node) ([]string, []string) {
		n.Must(n.FreezeRuntime())
		t.Cleanup(func() { n.Must(n.ThawRuntime()) })
		return nil, []string{"--timeout=18s"}
	}, "runtime", "no answer within", "restart the container runtime"},
}

func (r refusal) check(t *testing.T, n *fixture.Node) {
	t.Helper()
	wrapper, flags := r.arrange(t, n)
	expectUnseen(t, n.Parse(n.Exec(slices.Concat(wrapper, []string{n.Binary, "node", "sweep", "-o", "json", anyAge}, flags)...)), r.source, r.cause, r.remedy)
}

func expectUnseen(t *testing.T, r fixture.Report, source, cause, remedy string) {
	t.Helper()
	if r.Code != 1 || len(r.Findings) > 0 || len(r.Unseen) != 1 || r.Unseen[0].Source != source {
		t.Fatalf("want exit 1, no findings and only %q unseen; got exit %d\n%s%s", source, r.Code, r.Stdout, r.Stderr)
	}
	expectText(t, r.Unseen[0].Error, cause)
	expectText(t, r.Unseen[0].Remedy, remedy)
	expectText(t, r.Stderr, cause, remedy)
}

func TestRemovesNothingWhenItCannotSee(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 2})
	// So that a user without privileges can run swab.
	n.Must(os.Chmod(n.Lab.Dir, 0o755))
	live := n.Start(n.Pod("live"))["live"]
	checkLivePods := watchLivePods(t, n, "live")
	leakID := fixture.NewID()
	leak := fixture.PodCgroup(fixture.UID(live)) + "/" + leakID
	n.PlantCgroups(leak)
	startCRIO(n, fakecri.State{})
	var orphan string
	run := func(name string, test func(*testing.T, *fixture.Node)) {
		t.Run(name, func(t *testing.T) { test(t, n.For(t)) })
		if n.CgroupCopies(leak) != len(n.Hierarchies()) || !strings.Contains(n.Sh("crictl pods -q --state ready"), orphan) {
			t.Fatalf("%s: something was removed", name)
		}
	}
	refuseAll := func(kubelet string) {
		for _, r := range refusals {
			run(kubelet+"/"+r.name, r.check)
		}
		run(kubelet+"/the runtime is down", func(t *testing.T, n *fixture.Node) {
			n.Must(n.StopRuntime(t.Context()))
			r := n.Sweep(anyAge)
			n.Must(n.StartRuntime(t.Context()))
			expectUnseen(t, r, "runtime", "containerd.sock", "start or restart")
		})
		run(kubelet+"/the API server is not ready", func(t *testing.T, n *fixture.Node) {
			n.Must(n.Lab.StopEtcd())
			r := n.Sweep(anyAge)
			n.Must(n.Lab.StartEtcd(t.Context()))
			expectUnseen(t, r, "API server", "is not ready: etcd", "/readyz")
		})
		run(kubelet+"/the API server is down", func(t *testing.T, n *fixture.Node) {
			n.Must(n.Lab.StopAPIServer())
			r := n.Sweep(anyAge)
			n.Must(n.Lab.StartAPIServer(t.Context()))
			expectUnseen(t, r, "API server", "connection refused", "API server is up")
		})
	}
	refuseAll("kubelet running")
	n.Must(n.StopKubelet(t.Context()))
	orphan, _ = n.PlantSandbox("orphan")
	refuseAll("kubelet stopped")

	run("no certificate states the node's name", func(t *testing.T, n *fixture.Node) {
		// While the kubelet's unit names a kubeconfig that is missing, swab refuses all other credentials too.
		const files = "/etc/kubernetes/kubelet.conf /etc/systemd/system/kubelet.service.d"
		n.Sh(`for f in $1; do [ ! -e $f ] || mv $f $f.off; done`, files)
		defer n.Sh(`for f in $1; do [ ! -e $f.off ] || mv $f.off $f; done`, files)
		admin := "--kubeconfig=" + n.Lab.Kubeconfig
		expectUnseen(t, n.Sweep(anyAge), "API server", "kubelet's kubeconfig was not found", "--kubeconfig")
		expectUnseen(t, n.Sweep(anyAge, admin, "--node-name=node2"), "node", `node "node2" is another machine`, "--node-name")
		expectUnseen(t, n.Sweep(anyAge, admin, "--node-name=node9"), "node", `has no node "node9"`, "--node-name")
		expectExit(t, n.Scan(anyAge, admin), 3)
	})
	run("the credentials are for a cluster that the machine has left", func(t *testing.T, n *fixture.Node) {
		former := labtest.Start(t, lab.Options{NoControllers: true})
		node, err := n.Lab.Client.CoreV1().Nodes().Get(t.Context(), n.Name, metav1.GetOptions{})
		n.Must(err)
		node.ObjectMeta = metav1.ObjectMeta{Name: n.Name}
		_, err = former.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		n.Must(err)
		kubeconfig := fixture.Relay(t, n.Lab, former.Config, func(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) })
		expectUnseen(t, n.Sweep(anyAge, "--kubeconfig="+kubeconfig), "node", "may be for another cluster", "the kubelet's own credentials")
	})
	run("no configuration states the socket", func(t *testing.T, n *fixture.Node) {
		nameSocket(n, "")
		defer nameSocket(n, "unix://"+lab.RuntimeSocket)
		expectUnseen(t, n.Sweep(anyAge), "runtime", "both", "--runtime-endpoint")
		expectUnseen(t, n.Sweep(anyAge, "--runtime-endpoint="+crioSocket), "runtime", "it is cri-o, and the node runs containerd", "--runtime-endpoint")
		n.Sh(`rm "$1"`, crioSocket)
		expectExit(t, n.Scan(anyAge), 3)
	})

	// With its sight back it removes both, so the refusals were what kept them.
	r := n.Sweep(anyAge)
	expectText(t, r.Find("sandbox", orphan).Result, "removed")
	expectText(t, r.Find("cgroup", leakID).Result, "removed")
	n.Must(n.StartKubelet(t.Context()))
	checkLivePods()
}
