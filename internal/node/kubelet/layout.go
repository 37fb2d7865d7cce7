package kubelet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/node/host"
)

// layout is where a distribution keeps the kubelet's files.
type layout struct {
	name string
	// embeddedIn names the processes that have the kubelet built in, and so do not show its flags.
	embeddedIn []string
	socket     string
	argsFile   string
	// rancher is set for k3s and RKE2, whose files are in a data directory that can be moved.
	rancher  string
	defaults flags
}

// plain is a kubelet of its own, started by a unit: kubeadm, kind, EKS, GKE, AKS, OpenShift and the like.
var plain = layout{name: "kubelet"}

var distributions = []layout{
	{
		name: "k3s", embeddedIn: []string{"k3s", "k3s-server", "k3s-agent"}, socket: "/run/k3s/containerd/containerd.sock",
		rancher: "k3s",
	},
	{name: "RKE2", socket: "/run/k3s/containerd/containerd.sock", rancher: "rke2"},
	{
		name: "k0s", socket: "/run/k0s/containerd.sock",
		defaults: flags{root: "/var/lib/k0s/kubelet", kubeconfig: "/var/lib/k0s/kubelet.conf"},
	},
	{
		name: "MicroK8s", embeddedIn: []string{"kubelite"}, socket: "/var/snap/microk8s/common/run/containerd.sock",
		argsFile: "/var/snap/microk8s/current/args/kubelet",
		defaults: flags{root: "/var/snap/microk8s/common/var/lib/kubelet", kubeconfig: "/var/snap/microk8s/current/credentials/kubelet.config"},
	},
}

func (d detector) rancherFlags(name string) flags {
	var config struct {
		DataDir string `json:"data-dir"`
	}
	// If this cannot be read, the kubeconfig is not found and swab says so.
	content, _ := d.read("/etc/rancher/" + name + "/config.yaml")
	_ = yaml.Unmarshal(content, &config)
	dir := cmp.Or(config.DataDir, "/var/lib/rancher/"+name) + "/agent"
	return flags{kubeconfig: dir + "/kubelet.kubeconfig", configDir: dir + "/etc/kubelet.conf.d", staticPods: dir + "/pod-manifests"}
}

// Sockets lists where runtimes usually listen.
func Sockets() []string {
	sockets := []string{defaultSocket, "/var/run/crio/crio.sock", "/var/run/cri-dockerd.sock", "/run/k3s/cri-dockerd/cri-dockerd.sock"}
	for _, l := range distributions {
		if !slices.Contains(sockets, l.socket) {
			sockets = append(sockets, l.socket)
		}
	}
	return sockets
}

func processNames() []string {
	names := []string{"kubelet"}
	for _, l := range distributions {
		names = append(names, l.embeddedIn...)
	}
	return names
}

// chooseLayout knows a distribution by its process or, failing that, by its kubeconfig.
func (d detector) chooseLayout(process *host.Daemon, root string) (layout, error) {
	var installed []layout
	for _, l := range distributions {
		if l.rancher != "" {
			l.defaults = d.rancherFlags(l.rancher)
		}
		if _, err := os.Stat(d.prefix + l.defaults.kubeconfig); err != nil {
			continue
		}
		if process != nil && slices.Contains(l.embeddedIn, process.Name) {
			return l, nil
		}
		installed = append(installed, l)
	}
	if len(installed) > 0 && d.plainKubeconfig(cmp.Or(root, defaultRoot)) != "" {
		installed = append(installed, plain)
	}
	if root != "" && len(installed) > 1 {
		installed = slices.DeleteFunc(installed, func(l layout) bool {
			return !SamePath(d.prefix+root, d.prefix+cmp.Or(l.defaults.root, defaultRoot))
		})
	}
	switch len(installed) {
	case 0:
		return plain, nil
	case 1:
		return installed[0], nil
	default:
		return layout{}, fmt.Errorf("no kubelet is running, and there are files of both %s and %s", installed[0].name, installed[1].name)
	}
}

// flagsOnDisk gives the flags that the kubelet would start with, and fills in the rest from the usual places.
func (d detector) flagsOnDisk(l layout, root string) (flags, error) {
	var args []string
	var err error
	switch {
	case l.name == plain.name:
		args, err = d.serviceArgs(cmp.Or(root, defaultRoot))
	case l.argsFile != "":
		args, err = d.snapArgs(l.argsFile)
	}
	if err != nil {
		return flags{}, err
	}
	f := parseFlags(args).resolve("/")
	f.root = cmp.Or(f.root, root, l.defaults.root, defaultRoot)
	f.kubeconfig = cmp.Or(f.kubeconfig, l.defaults.kubeconfig)
	f.configDir = cmp.Or(f.configDir, l.defaults.configDir)
	f.staticPods = cmp.Or(f.staticPods, l.defaults.staticPods)
	if l.name == plain.name {
		f.kubeconfig = cmp.Or(f.kubeconfig, d.plainKubeconfig(f.root))
		f.config = cmp.Or(f.config, d.firstOfKind("KubeletConfiguration", filepath.Join(f.root, "config.yaml"),
			"/etc/kubernetes/kubelet.conf", "/etc/kubernetes/kubelet.yaml", "/etc/kubernetes/kubelet/config",
			"/etc/kubernetes/kubelet/config.json", "/etc/kubernetes/kubelet/kubelet-config.json"))
	}
	return f, nil
}

// plainKubeconfig goes by content: /etc/kubernetes/kubelet.conf is the kubeconfig under kubeadm and the configuration on OpenShift.
func (d detector) plainKubeconfig(root string) string {
	return d.firstOfKind("Config", "/etc/kubernetes/kubelet.conf", filepath.Join(root, "kubeconfig"),
		"/etc/kubernetes/kubeconfig-kubelet", "/etc/kubernetes/kubelet/kubeconfig")
}

func (d detector) snapArgs(path string) ([]string, error) {
	content, err := d.read(path)
	variables := strings.NewReplacer("${SNAP_DATA}", "/var/snap/microk8s/current", "${SNAP_COMMON}", "/var/snap/microk8s/common")
	return words(variables.Replace(strings.Join(contentLines(content), " "))), err
}
