package lab_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestNodes(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2})
	node, other := l.Nodes[0], l.Nodes[1]
	createPod(t, l, "client", node)
	createPod(t, l, "server", other, "sh", "-c", "echo from-pod >/tmp/index.html; exec httpd -f -h /tmp")
	awaitPod(t, l, "client", 0)
	server := awaitPod(t, l, "server", 0)

	t.Run("a pod reaches other nodes' pods and the test's listener", func(t *testing.T) {
		web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "from-test")
		}))
		listener, err := l.Listen()
		must(t, errors.Join(err, web.Listener.Close()))
		web.Listener = listener
		web.Start()
		defer web.Close()
		labtest.Eventually(t, "the running pod to listen", func() error {
			conn, err := other.Dial(t.Context(), "tcp", server.Status.PodIP+":80")
			if err != nil {
				return err
			}
			return conn.Close()
		})
		out, err := l.Command(t.Context(), "kubectl", "exec", "client", "--", "wget", "-qO-", "http://"+server.Status.PodIP, web.URL).CombinedOutput()
		if err != nil || string(out) != "from-pod\nfrom-test" {
			t.Errorf("got %q, %v", out, err)
		}
	})

	t.Run("the kubelet's credentials are a node's", func(t *testing.T) {
		kubectl := "kubectl --kubeconfig " + node.KubeletKubeconfig() + " "
		if got := run(t, node, kubectl+"get pods --field-selector spec.nodeName=node1 -o name"); got != "pod/client" {
			t.Errorf("its own pods are %q", got)
		}
		_, err := node.Run(t.Context(), "sh", "-c", kubectl+"get pod server")
		wantError(t, err, `User "system:node:node1" cannot get`)
	})

	t.Run("files stay on the node", func(t *testing.T) {
		const path = "/var/run/swab-lab-probe"
		must(t, os.WriteFile(node.Path(path), []byte("here"), 0o644))
		if got := run(t, node, "cat /run/swab-lab-probe"); got != "here" {
			t.Errorf("the node reads %q", got)
		}
		for _, elsewhere := range []string{path, other.Path(path)} {
			if _, err := os.Stat(elsewhere); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("%s: got %v, want it not to exist", elsewhere, err)
			}
		}
		if got := run(t, node, "test -w /usr/bin || echo read-only"); got != "read-only" {
			t.Error("the machine's /usr is writable")
		}
	})

	t.Run("commands", func(t *testing.T) { testCommands(t, other) })

	t.Run("a frozen runtime hangs", func(t *testing.T) {
		must(t, node.FreezeRuntime())
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		if _, err := node.Run(ctx, "crictl", "pods"); err == nil || ctx.Err() == nil {
			t.Errorf("crictl did not hang: %v", err)
		}
		must(t, node.ThawRuntime())
		run(t, node, "crictl pods")
	})

	t.Run("containers outlive the kubelet and the runtime", func(t *testing.T) {
		const containers = "crictl ps --quiet"
		before := run(t, node, containers)
		must(t, errors.Join(node.StopKubelet(t.Context()), node.StopRuntime(t.Context())))
		if names := processNames(t, node); strings.Contains(names, "kubelet\n") || strings.Contains(names, "containerd\n") {
			t.Errorf("still running:\n%s", names)
		}
		must(t, errors.Join(node.StartRuntime(t.Context()), node.StartKubelet(t.Context())))
		if after := run(t, node, containers); after != before || after == "" {
			t.Errorf("the containers were %q and are %q", before, after)
		}
	})

	t.Run("a pod survives a reboot", func(t *testing.T) {
		const machineID, bootID = "cat /etc/machine-id", "cat /proc/sys/kernel/random/boot_id"
		machine, boot := run(t, node, machineID), run(t, node, bootID)
		must(t, node.Reboot(t.Context()))
		awaitPod(t, l, "client", 1)
		if run(t, node, machineID) != machine || run(t, other, machineID) == machine || run(t, node, bootID) == boot {
			t.Error("want a machine id of its own that stays, and a boot id that changes")
		}
	})

	t.Run("a stopped kubelet stays stopped over a reboot", func(t *testing.T) {
		must(t, errors.Join(other.StopKubelet(t.Context()), other.Reboot(t.Context())))
		if names := processNames(t, other); strings.Contains(names, "kubelet\n") || !strings.Contains(names, "containerd\n") {
			t.Errorf("want the runtime and no kubelet, got:\n%s", names)
		}
	})

	t.Run("a failed start quotes the log", func(t *testing.T) {
		must(t, other.StopRuntime(t.Context()))
		must(t, os.WriteFile(other.Path("/etc/containerd/config.toml"), []byte("= broken"), 0o644))
		wantError(t, other.StartRuntime(t.Context()), "TOML")
	})
}

func processNames(t *testing.T, node *lab.Node) string {
	t.Helper()
	return run(t, node, "cat /proc/[0-9]*/comm || true") + "\n"
}
