package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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
				PodLogs: "/var/log/pods", StaticPods: "/k3s/agent/pod-manifests", Distribution: "k3s",
			},
		},
		"k3s, down, with --data-dir in the unit that its installer writes": {
			files: files{
				"/etc/systemd/system/k3s.service": "[Service]\nExecStart=/usr/local/bin/k3s \\\n    server \\\n\t'--data-dir' \\\n\t'/data/k3s' \\\n" +
					"\t'--kubelet-arg' \\\n\t'--root-dir=/data/kubelet' \\\n\n",
				"/etc/rancher/k3s/config.yaml":       "data-dir: /overridden\nkubelet-arg: runtime-request-timeout=10m",
				"/data/k3s/agent/kubelet.kubeconfig": kubeconfig, "/data/kubelet/pods/x": "",
			},
			want: state.Kubelet{
				Root: "/data/kubelet", Kubeconfig: "/data/k3s/agent/kubelet.kubeconfig", UsualSocket: "/run/k3s/containerd/containerd.sock",
				PodLogs: "/var/log/pods", StaticPods: "/data/k3s/agent/pod-manifests", Distribution: "k3s", RequestTimeout: 10 * time.Minute,
			},
		},
		"k3s, started by hand with -d": {
			process: &host.Daemon{Name: "k3s-server", Args: []string{"server", "-d", "/d"}},
			files:   files{"/d/agent/kubelet.kubeconfig": kubeconfig, "/var/lib/kubelet/pods/x": "", "/d/agent/etc/kubelet.conf.d/00.conf": config + "cgroupDriver: systemd"},
			want: state.Kubelet{
				Running: true, Root: defaultRoot, Kubeconfig: "/d/agent/kubelet.kubeconfig", UsualSocket: "/run/k3s/containerd/containerd.sock",
				PodLogs: "/var/log/pods", StaticPods: "/d/agent/pod-manifests", Distribution: "k3s", CgroupDriver: "systemd",
			},
		},
		"RKE2, down, with data-dir in a drop-in": {
			files: files{
				"/etc/rancher/rke2/config.yaml":               "\ufeffdata-dir: /overridden\r\nkubelet-arg: [root-dir=/k]\r\n",
				"/etc/rancher/rke2/config.yaml.d/50-rke.yaml": `{"data-dir": "/rke2", "kubelet-arg+": ["cgroup-root=/pods"]}`,
				"/rke2/agent/kubelet.kubeconfig":              kubeconfig, "/k/pods/x": "",
			},
			want: state.Kubelet{
				Root: "/k", Kubeconfig: "/rke2/agent/kubelet.kubeconfig", UsualSocket: "/run/k3s/containerd/containerd.sock",
				PodLogs: "/var/log/pods", StaticPods: "/rke2/agent/pod-manifests", Distribution: "RKE2", CgroupRoot: "/pods",
			},
		},
		"RKE2, down, with RKE2_DATA_DIR in the unit's environment file": {
			files: files{
				"/usr/local/lib/systemd/system/rke2-agent.service": "[Service]\nEnvironmentFile=-/etc/default/%N\nExecStart=/usr/local/bin/rke2 agent\n",
				"/etc/default/rke2-agent":                          "RKE2_DATA_DIR=/e", "/e/agent/kubelet.kubeconfig": kubeconfig, "/var/lib/kubelet/pods/x": "",
			},
			want: state.Kubelet{
				Root: defaultRoot, Kubeconfig: "/e/agent/kubelet.kubeconfig", UsualSocket: "/run/k3s/containerd/containerd.sock",
				PodLogs: "/var/log/pods", StaticPods: "/e/agent/pod-manifests", Distribution: "RKE2",
			},
		},
		"AKS's time-out, as a flag that beats the file": {
			process: &host.Daemon{Name: "kubelet", Args: []string{"--config=/c", "--runtime-request-timeout=15m"}},
			files:   files{"/c": config + "runtimeRequestTimeout: 0s", "/var/lib/kubelet/pods/x": ""},
			want:    state.Kubelet{Running: true, Root: defaultRoot, Socket: defaultSocket, PodLogs: "/var/log/pods", RequestTimeout: 15 * time.Minute},
		},
		"k3s, down, started through a shell": {
			files: files{
				"/etc/systemd/system/k3s.service": "[Service]\nExecStart=/bin/sh -c 'exec k3s server --kubelet-arg=root-dir=/k'\n",
				"/etc/rancher/k3s/config.yaml":    "data-dir: /d", "/d/agent/kubelet.kubeconfig": kubeconfig, "/k/pods/x": "",
			},
			want: state.Kubelet{
				Root: "/k", Kubeconfig: "/d/agent/kubelet.kubeconfig", UsualSocket: "/run/k3s/containerd/containerd.sock",
				PodLogs: "/var/log/pods", StaticPods: "/d/agent/pod-manifests", Distribution: "k3s",
			},
		},
		"k0s, down": {
			files: files{"/var/lib/k0s/kubelet.conf": kubeconfig, "/var/lib/k0s/kubelet/pods/x": ""},
			want:  state.Kubelet{Root: "/var/lib/k0s/kubelet", Kubeconfig: "/var/lib/k0s/kubelet.conf", UsualSocket: "/run/k0s/containerd.sock", Distribution: "k0s", PodLogs: "/var/log/pods"},
		},
		"MicroK8s, down": {
			files: files{
				"/var/snap/microk8s/current/credentials/kubelet.config": kubeconfig, "/var/snap/microk8s/common/var/lib/kubelet/pods/x": "",
				"/var/snap/microk8s/current/args/kubelet": "--root-dir=${SNAP_COMMON}/var/lib/kubelet\n--container-runtime-endpoint=${SNAP_COMMON}/run/c.sock\n",
			},
			want: state.Kubelet{
				Root: "/var/snap/microk8s/common/var/lib/kubelet", Kubeconfig: "/var/snap/microk8s/current/credentials/kubelet.config",
				Socket: "/var/snap/microk8s/common/run/c.sock", UsualSocket: "/var/snap/microk8s/common/run/containerd.sock", PodLogs: "/var/log/pods",
				Distribution: "MicroK8s",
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
		"the kubelet's runtimeRequestTimeout: time: invalid":   {running, "", files{"/var/lib/kubelet/pods/x": "", "/c": "runtimeRequestTimeout: long"}},
		"/etc/rancher/k3s/config.yaml: error converting":       {files: files{"/etc/rancher/k3s/config.yaml": "a: [b", "/etc/kubernetes/kubelet.conf": kubeconfig}},
		"there are files of both k3s and kubelet": {files: files{
			"/var/lib/rancher/k3s/agent/kubelet.kubeconfig": kubeconfig, "/etc/kubernetes/kubelet.conf": kubeconfig,
		}},
	} {
		if _, err := test.files.detector(t).detect(test.process, test.root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
