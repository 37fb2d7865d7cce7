package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
)

const (
	kubeconfig = "kind: Config\napiVersion: v1\n"
	config     = "kind: KubeletConfiguration\n"
)

type files map[string]string

func (f files) detector(t *testing.T) detector {
	t.Helper()
	prefix := t.TempDir()
	for path, content := range f {
		if err := os.MkdirAll(filepath.Dir(prefix+path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(prefix+path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return detector{prefix}
}

func TestDetect(t *testing.T) {
	for name, test := range map[string]struct {
		process *host.Daemon
		root    string
		files   files
		want    state.Kubelet
	}{
		"running: flags beat drop-ins, which beat the file": {
			process: &host.Daemon{Name: "kubelet", WorkingDir: "/etc", Args: strings.Fields(
				"--v 2 --root-dir /data/k --config=k/c.yaml --config-dir=/d --kubeconfig /kc --hostname_override=Big --cgroup-root=/flag")},
			files: files{
				"/data/k/pods/x": "", "/d/10/nested.conf": config + "podLogsDir: /logs", "/d/20.conf.bak": config + "podLogsDir: /no",
				"/etc/k/c.yaml": config + "cgroupRoot: /file\npodLogsDir: /no\nstaticPodPath: manifests",
			},
			want: state.Kubelet{
				Running: true, Root: "/data/k", Kubeconfig: "/kc", NameOverride: "big", Socket: defaultSocket,
				CgroupRoot: "/flag", PodLogs: "/logs", StaticPods: "/etc/k/manifests",
			},
		},
		"kubeadm, down": {
			files: files{
				"/lib/systemd/system/kubelet.service": "[Service]\nExecStart=/usr/bin/kubelet --root-dir=/overridden\n",
				"/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": `[Service]
Environment="A=--bootstrap-kubeconfig=/b --kubeconfig=/etc/kubernetes/kubelet.conf" "B=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $A $B \
  $KUBELET_KUBEADM_ARGS ${KUBELET_EXTRA_ARGS}
`,
				"/var/lib/kubelet/kubeadm-flags.env": `KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=unix:///var/run/cri-dockerd.sock"`,
				"/etc/default/kubelet":               "\ufeff# KUBELET_EXTRA_ARGS=--root-dir=/no\r\nKUBELET_EXTRA_ARGS='--root-dir /data \\\r\n --hostname-override=\"n1\"'\r\n",
				"/var/lib/kubelet/config.yaml":       config + "containerRuntimeEndpoint: unix:///no", "/data/pods/x": "",
			},
			want: state.Kubelet{Root: "/data", Kubeconfig: "/etc/kubernetes/kubelet.conf", NameOverride: "n1", Socket: "/var/run/cri-dockerd.sock", PodLogs: "/var/log/pods"},
		},
		"OpenShift's files, with no unit": {
			files: files{
				"/etc/kubernetes/kubelet.conf": `{"kind": "KubeletConfiguration", "containerRuntimeEndpoint": "/var/run/crio/crio.sock"}`,
				"/var/lib/kubelet/kubeconfig":  kubeconfig, "/var/lib/kubelet/pods/x": "",
			},
			want: state.Kubelet{Root: defaultRoot, Kubeconfig: "/var/lib/kubelet/kubeconfig", Socket: "/var/run/crio/crio.sock", PodLogs: "/var/log/pods"},
		},
		"k3s, running where kubeadm once did": {
			process: &host.Daemon{Name: "k3s-agent"},
			files: files{
				"/etc/rancher/k3s/config.yaml": "data-dir: /k3s", "/k3s/agent/kubelet.kubeconfig": kubeconfig,
				"/etc/kubernetes/kubelet.conf": kubeconfig, "/var/lib/kubelet/pods/x": "",
			},
			want: state.Kubelet{
				Running: true, Root: defaultRoot, Kubeconfig: "/k3s/agent/kubelet.kubeconfig", UsualSocket: "/run/k3s/containerd/containerd.sock",
				PodLogs: "/var/log/pods", StaticPods: "/k3s/agent/pod-manifests",
			},
		},
		"k0s, down": {
			files: files{"/var/lib/k0s/kubelet.conf": kubeconfig, "/var/lib/k0s/kubelet/pods/x": ""},
			want:  state.Kubelet{Root: "/var/lib/k0s/kubelet", Kubeconfig: "/var/lib/k0s/kubelet.conf", UsualSocket: "/run/k0s/containerd.sock", PodLogs: "/var/log/pods"},
		},
		"MicroK8s, down": {
			files: files{
				"/var/snap/microk8s/current/credentials/kubelet.config": kubeconfig, "/var/snap/microk8s/common/var/lib/kubelet/pods/x": "",
				"/var/snap/microk8s/current/args/kubelet": "--root-dir=${SNAP_COMMON}/var/lib/kubelet\n--container-runtime-endpoint=${SNAP_COMMON}/run/c.sock\n",
			},
			want: state.Kubelet{
				Root: "/var/snap/microk8s/common/var/lib/kubelet", Kubeconfig: "/var/snap/microk8s/current/credentials/kubelet.config",
				Socket: "/var/snap/microk8s/common/run/c.sock", UsualSocket: "/var/snap/microk8s/common/run/containerd.sock", PodLogs: "/var/log/pods",
			},
		},
		"down, at a root that only the user knows": {
			root:  "/odd",
			files: files{"/odd/pods/x": "", "/odd/kubeconfig": kubeconfig, "/odd/config.yaml": config + "containerRuntimeEndpoint: unix:///s"},
			want:  state.Kubelet{Root: "/odd", Kubeconfig: "/odd/kubeconfig", Socket: "/s", PodLogs: "/var/log/pods"},
		},
	} {
		got, err := test.files.detector(t).detect(test.process, test.root)
		if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestDetectDoesNotGuess(t *testing.T) {
	running := &host.Daemon{Name: "kubelet", Args: []string{"--config=/c"}}
	for want, test := range map[string]struct {
		process *host.Daemon
		root    string
		files   files
	}{
		"no kubelet has run with its root at /var/lib/kubelet": {},
		"the kubelet's root is /var/lib/kubelet, not /other":   {running, "/other", files{"/other/pods/x": ""}},
		"the kubelet's configuration /c is missing":            {running, "", files{"/var/lib/kubelet/pods/x": ""}},
		"the kubelet's configuration /c: error converting":     {running, "", files{"/var/lib/kubelet/pods/x": "", "/c": "a: [b"}},
		"there are files of both k3s and kubelet": {files: files{
			"/var/lib/rancher/k3s/agent/kubelet.kubeconfig": kubeconfig, "/etc/kubernetes/kubelet.conf": kubeconfig,
		}},
	} {
		if _, err := test.files.detector(t).detect(test.process, test.root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
