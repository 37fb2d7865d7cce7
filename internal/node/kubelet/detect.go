//go:build linux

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
)

const (
	defaultRoot   = "/var/lib/kubelet"
	defaultSocket = "/run/containerd/containerd.sock"
)

// Setup is what the kubelet's command line and files say.
type Setup struct {
	Running    bool
	Root       string
	Kubeconfig string
	// The node's name, as a flag and as the client certificate state it. Either may be empty.
	NameOverride, CertifiedName string
	// Socket is empty unless the configuration states it. UsualSocket is then the distribution's habit.
	Socket      string
	UsualSocket string
	CgroupRoot  string
	PodLogs     string
	StaticPods  string
}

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
func Detect(process *host.Daemon, root string) (Setup, error) {
	return detector{}.detect(process, root)
}

// detector reads a machine whose files are below a prefix, which only tests set.
type detector struct{ prefix string }

func (d detector) detect(process *host.Daemon, root string) (Setup, error) {
	setup := Setup{Running: process != nil}
	var flags flags
	if process != nil && process.Name == "kubelet" {
		flags = parseFlags(process.Args).resolve(process.WorkingDir)
		flags.root = cmp.Or(flags.root, defaultRoot)
		setup.Socket = defaultSocket
	} else {
		layout, err := d.chooseLayout(process, root)
		if err != nil {
			return Setup{}, err
		}
		if flags, err = d.flagsOnDisk(layout, root); err != nil {
			return Setup{}, err
		}
		setup.UsualSocket = layout.socket
	}
	if root != "" && !SamePath(d.prefix+root, d.prefix+flags.root) {
		return Setup{}, fmt.Errorf("the kubelet's root is %s, not %s", flags.root, root)
	}
	if _, err := os.Stat(d.prefix + filepath.Join(flags.root, "pods")); err != nil {
		return Setup{}, fmt.Errorf("no kubelet has run with its root at %s: %w", flags.root, err)
	}
	file, err := d.readConfig(flags.config, flags.configDir)
	if err != nil {
		return Setup{}, err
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
