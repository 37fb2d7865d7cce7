//go:build linux

package kubelet

import (
	"path/filepath"
	"strings"
)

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
