package kubelet

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/node/host"
)

// rancherConfig is the part of the settings of k3s or RKE2 that moves the kubelet's files.
type rancherConfig struct {
	DataDir     string     `json:"data-dir"`
	KubeletArgs stringList `json:"kubelet-arg"`
	// MoreKubeletArgs adds to the list of an earlier file, where KubeletArgs replaces it.
	MoreKubeletArgs stringList `json:"kubelet-arg+"`
}

// stringList may be written as one string.
type stringList []string

func (l *stringList) UnmarshalJSON(content []byte) error {
	if !strings.HasPrefix(string(content), "[") {
		content = fmt.Appendf(nil, "[%s]", content)
	}
	return yaml.Unmarshal(content, (*[]string)(l))
}

// rancherFlags gives the flags that k3s or RKE2 starts its kubelet with. A running k3s often hides its
// command line, so its unit counts too.
func (d detector) rancherFlags(l layout, process *host.Daemon) (flags, error) {
	var args []string
	variables := map[string]string{}
	for _, name := range l.units {
		unit, err := d.readUnit(name)
		if err != nil {
			return flags{}, err
		}
		// RKE2 installs the units of both roles. The one that is not in use has no settings.
		args = append(args, afterRole(unit.args())...)
		for name, value := range unit.variables {
			variables[name] = cmp.Or(value, variables[name])
		}
	}
	if process != nil && slices.Contains(l.embeddedIn, process.Name) {
		args = append(args, afterRole(process.Args)...)
	}
	var given rancherConfig
	prefix, configPath := strings.ToUpper(l.rancher), ""
	eachFlag(args, func(name, value string) {
		switch name {
		case "--data-dir", "-d":
			given.DataDir = value
		case "--config", "-c":
			configPath = value
		case "--kubelet-arg":
			given.KubeletArgs = append(given.KubeletArgs, value)
		}
	})
	config, err := d.readRancherConfig(cmp.Or(variables[prefix+"_CONFIG_FILE"], configPath, "/etc/rancher/"+l.rancher+"/config.yaml"))
	if err != nil {
		return flags{}, err
	}
	var kubeletArgs []string
	for _, arg := range slices.Concat(config.KubeletArgs, given.KubeletArgs) {
		kubeletArgs = append(kubeletArgs, "--"+strings.TrimPrefix(arg, "--"))
	}
	dir := filepath.Join("/", cmp.Or(given.DataDir, config.DataDir, variables[prefix+"_DATA_DIR"], "/var/lib/rancher/"+l.rancher), "agent")
	return parseFlags(append([]string{
		"--kubeconfig=" + dir + "/kubelet.kubeconfig", "--config-dir=" + dir + "/etc/kubelet.conf.d", "--pod-manifest-path=" + dir + "/pod-manifests",
	}, kubeletArgs...)), nil
}

// afterRole drops what comes before "server" or "agent", such as a shell and its own -c.
func afterRole(args []string) []string {
	if i := slices.IndexFunc(args, func(arg string) bool { return arg == "server" || arg == "agent" }); i >= 0 {
		return args[i+1:]
	}
	if len(args) > 1 {
		return afterRole(words(args[len(args)-1]))
	}
	return nil
}

// readRancherConfig reads a configuration file, and lays the files of the directory PATH.d over it.
func (d detector) readRancherConfig(path string) (rancherConfig, error) {
	var all rancherConfig
	for _, path := range append([]string{path}, d.dropIns(path+".d", ".yaml", ".yml")...) {
		var one rancherConfig
		content, err := d.read(path)
		if err == nil {
			err = yaml.Unmarshal(content, &one)
		}
		if err != nil {
			return rancherConfig{}, fmt.Errorf("%s: %w", path, err)
		}
		if all.DataDir = cmp.Or(one.DataDir, all.DataDir); one.KubeletArgs != nil {
			all.KubeletArgs = one.KubeletArgs
		}
		all.KubeletArgs = append(all.KubeletArgs, one.MoreKubeletArgs...)
	}
	return all, nil
}
