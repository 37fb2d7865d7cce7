package lab_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// startShaped gives a node with a running pod. Its scripts find the kubelet's /proc directory with kubeletProc.
func startShaped(t *testing.T, shape lab.Shape) (*lab.Lab, *lab.Node) {
	t.Helper()
	l := labtest.Start(t, lab.Options{Nodes: 1, Shape: shape})
	createPod(t, l, "pod", l.Nodes[0])
	awaitPod(t, l, "pod", 0)
	return l, l.Nodes[0]
}

const kubeletProc = `kubelet=$(dirname "$(grep -lsx kubelet /proc/[0-9]*/comm | head -n 1)"); test -e "$kubelet/comm"; `

func wantOutputs(t *testing.T, node *lab.Node, outputs map[string]string) {
	t.Helper()
	for script, want := range outputs {
		if got := run(t, node, kubeletProc+script); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestATalosKubeletHasMountsOfItsOwn(t *testing.T) {
	t.Parallel()
	_, node := startShaped(t, lab.Talos)
	wantOutputs(t, node, map[string]string{
		`ls /var/lib/cni`:                                      "networks\nresults",
		`ls $kubelet/root/var/lib/cni`:                         "",
		`test -e $kubelet/root/opt/cni || echo missing`:        "missing",
		`stat -f -c %T /run/netns/cni-*`:                       "nsfs",
		`stat -f -c %T $kubelet/root/run/netns/cni-*`:          "tmpfs",
		`grep -c kubernetes.io~projected /proc/1/mounts`:       "1",
		`grep -c ' /proc/sys/kernel/panic ' $kubelet/mounts`:   "1",
		`test -e /var/lib/kubelet/config.yaml || echo missing`: "missing",
	})
}

func TestAnAKSKubeletRunsAsItsUnitSays(t *testing.T) {
	t.Parallel()
	l, node := startShaped(t, lab.AKS)
	wantOutputs(t, node, map[string]string{
		`tr '\0' '\n' <$kubelet/cmdline | grep timeout`:  "--runtime-request-timeout=15m",
		`grep -c kubernetes.io~projected /proc/1/mounts`: "2",
	})
	files := run(t, node, "cat /etc/default/kubelet /etc/systemd/system/kubelet.service /etc/systemd/system/kubelet.service.d/*")
	for arg := range strings.FieldsSeq(run(t, node, kubeletProc+`tr '\0' '\n' <$kubelet/cmdline | tail -n +2`)) {
		if !strings.Contains(files, strings.TrimPrefix(arg, "--node-labels=")) {
			t.Errorf("the kubelet runs with %s, which is in none of its unit's files", arg)
		}
	}
	object, err := l.Client.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
	must(t, err)
	if object.Labels["kubernetes.azure.com/cluster"] == "" {
		t.Errorf("the node has the labels %v", object.Labels)
	}
}

func TestAnUnknownShapeIsRefused(t *testing.T) {
	t.Setenv("SWAB_LAB_SHAPE", "eks")
	_, err := lab.Start(t.Context(), lab.Options{Nodes: 1})
	wantError(t, err, `SWAB_LAB_SHAPE is "eks": use "kubeadm", "talos" or "aks"`)
	_, err = lab.Start(t.Context(), lab.Options{Nodes: 1, Shape: "gke"})
	wantError(t, err, `the shape is "gke"`)
}
