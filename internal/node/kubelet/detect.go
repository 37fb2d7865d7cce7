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
}

// parseFlags picks the known flags out of a command line whose other flags it knows nothing about.
func parseFlags(args []string) flags {
	var f flags
	targets := map[string]*string{
		"--root-dir": &f.root, "--kubeconfig": &f.kubeconfig, "--config": &f.config, "--config-dir": &f.configDir,
		"--pod-manifest-path": &f.staticPods, "--container-runtime-endpoint": &f.endpoint,
		"--hostname-override": &f.hostname, "--cgroup-root": &f.cgroupRoot,
	}
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		target := targets[strings.ReplaceAll(name, "_", "-")]
		switch {
		case target != nil && joined:
			*target = value
		case target != nil && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--"):
			*target = args[i+1]
		}
	}
	return f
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
