// Package kubelet finds out how this machine's kubelet is set up, whether or not it is running.
package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
)

const (
	defaultRoot   = "/var/lib/kubelet"
	defaultSocket = "/run/containerd/containerd.sock"
)

// Running finds the kubelet's process, or nil if it is down. A root, if given, picks one of several.
func Running(root string) (*host.Daemon, error) {
	daemons, err := host.Daemons(processNames()...)
	if err != nil {
		return nil, err
	}
	// A kubelet starts with a kubeconfig or a configuration; "kubelet --version" is none.
	daemons = slices.DeleteFunc(daemons, func(d host.Daemon) bool {
		flags := parseFlags(d.Args)
		return d.Name == "kubelet" && flags.kubeconfig == "" && flags.config == ""
	})
	if len(daemons) == 0 {
		return nil, nil
	}
	if root != "" && len(daemons) > 1 {
		chosen := slices.DeleteFunc(slices.Clone(daemons), func(d host.Daemon) bool {
			return filepath.Clean(cmp.Or(parseFlags(d.Args).root, defaultRoot)) != filepath.Clean(root)
		})
		if len(chosen) > 0 {
			daemons = chosen
		}
	}
	// Between fork and exec, a kubelet's child looks just like it.
	first := daemons[0]
	for _, other := range daemons[1:] {
		if first.Name == "kubelet" && !slices.Equal(other.Args, first.Args) {
			return nil, fmt.Errorf("several kubelets are running (processes %d and %d)", first.PID, other.PID)
		}
	}
	return &first, nil
}

// Detect reads the set-up from the process, which may be nil, and from disk. A root, if given, is where to look.
func Detect(process *host.Daemon, root string) (state.Kubelet, error) {
	return detector{}.detect(process, root)
}

// detector reads a machine whose files are below a prefix, which only tests set.
type detector struct{ prefix string }

func (d detector) detect(process *host.Daemon, root string) (state.Kubelet, error) {
	setup := state.Kubelet{Running: process != nil}
	var flags flags
	if process != nil && process.Name == "kubelet" {
		flags = parseFlags(process.Args).resolve(process.WorkingDir)
		flags.root = cmp.Or(flags.root, defaultRoot)
		setup.Socket = defaultSocket
	} else {
		layout, err := d.chooseLayout(process, root)
		if err != nil {
			return state.Kubelet{}, err
		}
		if flags, err = d.flagsOnDisk(layout, root); err != nil {
			return state.Kubelet{}, err
		}
		setup.UsualSocket = layout.socket
		if layout.name != plain.name {
			setup.Distribution = layout.name
		}
	}
	if root != "" && !SamePath(d.prefix+root, d.prefix+flags.root) {
		return state.Kubelet{}, fmt.Errorf("the kubelet's root is %s, not %s", flags.root, root)
	}
	if _, err := os.Stat(d.prefix + filepath.Join(flags.root, "pods")); err != nil {
		return state.Kubelet{}, fmt.Errorf("no kubelet has run with its root at %s: %w", flags.root, err)
	}
	file, err := d.readConfig(flags.config, flags.configDir)
	if err != nil {
		return state.Kubelet{}, err
	}
	setup.Root, setup.Kubeconfig = flags.root, flags.kubeconfig
	setup.NameOverride, setup.CertifiedName = strings.ToLower(strings.TrimSpace(flags.hostname)), d.certifiedName(flags.kubeconfig)
	setup.Socket = SocketPath(cmp.Or(flags.endpoint, file.ContainerRuntimeEndpoint, setup.Socket))
	setup.CgroupRoot = cmp.Or(flags.cgroupRoot, file.CgroupRoot)
	setup.PodLogs = cmp.Or(file.PodLogsDir, "/var/log/pods")
	setup.StaticPods = cmp.Or(flags.staticPods, file.StaticPodPath)
	setup.CgroupDriver = cmp.Or(flags.cgroupDriver, file.CgroupDriver)
	if setup.RequestTimeout, err = time.ParseDuration(cmp.Or(flags.requestTimeout, file.RuntimeRequestTimeout, "0")); err != nil {
		return state.Kubelet{}, fmt.Errorf("the kubelet's runtimeRequestTimeout: %w", err)
	}
	return setup, nil
}

// SocketPath turns a runtime endpoint into the path of its socket.
func SocketPath(endpoint string) string {
	return strings.TrimPrefix(strings.TrimPrefix(endpoint, "unix://"), "unix:")
}

// SamePath reports whether two paths are spelt alike or lead to one file.
func SamePath(a, b string) bool {
	if filepath.Clean(a) == filepath.Clean(b) {
		return true
	}
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// read gives nothing for a file that is not there.
func (d detector) read(path string) ([]byte, error) {
	content, err := os.ReadFile(d.prefix + path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// flags is the part of a kubelet's command line that matters here.
type flags struct {
	root, kubeconfig, config, configDir, staticPods string
	endpoint, hostname, cgroupRoot                  string
	cgroupDriver, requestTimeout                    string
}

// parseFlags picks the known flags out of a command line whose other flags it knows nothing about.
func parseFlags(args []string) flags {
	var f flags
	targets := map[string]*string{
		"--root-dir": &f.root, "--kubeconfig": &f.kubeconfig, "--config": &f.config, "--config-dir": &f.configDir,
		"--pod-manifest-path": &f.staticPods, "--container-runtime-endpoint": &f.endpoint,
		"--hostname-override": &f.hostname, "--cgroup-root": &f.cgroupRoot,
		"--cgroup-driver": &f.cgroupDriver, "--runtime-request-timeout": &f.requestTimeout,
	}
	eachFlag(args, func(name, value string) {
		if target := targets[strings.ReplaceAll(name, "_", "-")]; target != nil {
			*target = value
		}
	})
	return f
}

// eachFlag visits all that may be a flag with a value.
func eachFlag(args []string, visit func(name, value string)) {
	for i, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); joined {
			visit(name, value)
		} else if i+1 < len(args) && (name == "--kubelet-arg" || !strings.HasPrefix(args[i+1], "--")) {
			visit(name, args[i+1])
		}
	}
}

// resolve makes the paths absolute.
func (f flags) resolve(dir string) flags {
	for _, path := range []*string{&f.root, &f.kubeconfig, &f.config, &f.configDir, &f.staticPods} {
		*path = absolute(dir, *path)
	}
	return f
}

func absolute(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// layout is where a distribution keeps the kubelet's files.
type layout struct {
	name string
	// embeddedIn names the processes that have the kubelet built in, and so do not show its flags.
	embeddedIn []string
	socket     string
	argsFile   string
	// rancher is set for k3s and RKE2, whose files are in a data directory that can be moved.
	rancher  string
	units    []string
	defaults flags
}

// plain is a kubelet of its own, started by a unit: kubeadm, kind, EKS, GKE, AKS, OpenShift and the like.
var plain = layout{name: "kubelet"}

var distributions = []layout{
	{
		name: "k3s", embeddedIn: []string{"k3s", "k3s-server", "k3s-agent"}, socket: "/run/k3s/containerd/containerd.sock",
		rancher: "k3s", units: []string{"k3s.service", "k3s-agent.service"},
	},
	{name: "RKE2", socket: "/run/k3s/containerd/containerd.sock", rancher: "rke2", units: []string{"rke2-server.service", "rke2-agent.service"}},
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
			var err error
			// Without these settings the distribution would be overlooked, and another one's leftovers taken for the node.
			if l.defaults, err = d.rancherFlags(l, process); err != nil {
				return layout{}, err
			}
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
	if l.rancher != "" {
		f = l.defaults.resolve("/")
	}
	f.root = cmp.Or(f.root, root, l.defaults.root, defaultRoot)
	f.kubeconfig = cmp.Or(f.kubeconfig, l.defaults.kubeconfig)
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
