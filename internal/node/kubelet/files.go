package kubelet

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

// configFile is the part of a KubeletConfiguration that matters here.
type configFile struct {
	Kind                     string `json:"kind"`
	ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint"`
	CgroupRoot               string `json:"cgroupRoot"`
	PodLogsDir               string `json:"podLogsDir"`
	StaticPodPath            string `json:"staticPodPath"`
	CgroupDriver             string `json:"cgroupDriver"`
	RuntimeRequestTimeout    string `json:"runtimeRequestTimeout"`
}

// readConfig reads the configuration and lays its drop-ins over it. Either may be empty.
func (d detector) readConfig(path, dropInDir string) (configFile, error) {
	var paths []string
	if path != "" {
		paths = append(paths, path)
	}
	if dropInDir != "" {
		err := filepath.WalkDir(d.prefix+dropInDir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && filepath.Ext(path) == ".conf" {
				paths = append(paths, strings.TrimPrefix(path, d.prefix))
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return configFile{}, err
		}
	}
	var config configFile
	for _, path := range paths {
		content, err := d.read(path)
		if err != nil {
			return configFile{}, err
		}
		if content == nil {
			return configFile{}, fmt.Errorf("the kubelet's configuration %s is missing", path)
		}
		if err := yaml.Unmarshal(content, &config); err != nil {
			return configFile{}, fmt.Errorf("the kubelet's configuration %s: %w", path, err)
		}
		config.StaticPodPath = absolute(filepath.Dir(path), config.StaticPodPath)
	}
	return config, nil
}

// firstOfKind gives the first of the files that holds this kind of object.
func (d detector) firstOfKind(kind string, paths ...string) string {
	for _, path := range paths {
		var object configFile
		content, _ := d.read(path)
		if yaml.Unmarshal(content, &object) == nil && object.Kind == kind {
			return path
		}
	}
	return ""
}

// certifiedName gives the node name in a kubeconfig's client certificate, or "" if it has none.
func (d detector) certifiedName(kubeconfig string) string {
	content, _ := d.read(kubeconfig)
	config, err := clientcmd.Load(content)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return ""
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	if user == nil {
		return ""
	}
	encoded := user.ClientCertificateData
	if len(encoded) == 0 {
		encoded, _ = d.read(absolute(filepath.Dir(kubeconfig), user.ClientCertificate))
	}
	certificates, err := cert.ParseCertsPEM(encoded)
	if err != nil {
		return ""
	}
	if name, isNode := strings.CutPrefix(certificates[0].Subject.CommonName, "system:node:"); isNode {
		return name
	}
	return ""
}

// unitDirs is in rising order of precedence.
var unitDirs = []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"}

// serviceArgs works out the command line of kubelet.service. Without that unit it reads the files
// in which packages and kubeadm keep flags.
func (d detector) serviceArgs(root string) ([]string, error) {
	s, err := d.readUnit("kubelet.service")
	if err == nil && s.command == "" {
		s.command = "$KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS"
		err = d.readVariables(s.variables, filepath.Join(root, "kubeadm-flags.env"), "/etc/default/kubelet", "/etc/sysconfig/kubelet")
	}
	return s.args(), err
}

// service is what a systemd unit runs. One that is not installed has no command.
type service struct {
	command   string
	variables map[string]string
}

func (s service) args() []string {
	return words(os.Expand(s.command, func(name string) string { return s.variables[name] }))
}

func (d detector) readUnit(name string) (service, error) {
	options, err := d.unitOptions(name)
	if err != nil {
		return service{}, err
	}
	var files []string
	s := service{variables: map[string]string{}}
	for _, option := range options {
		switch value := strings.ReplaceAll(option.Value, "\\\n", " "); option.Name {
		case "ExecStart":
			s.command = value
		case "Environment":
			assign(s.variables, words(value))
		case "EnvironmentFile":
			files = append(files, strings.ReplaceAll(strings.TrimPrefix(value, "-"), "%N", strings.TrimSuffix(name, ".service")))
		}
	}
	return s, d.readVariables(s.variables, files...)
}

func (d detector) readVariables(variables map[string]string, files ...string) error {
	for _, file := range files {
		content, err := d.read(file)
		if err != nil {
			return err
		}
		for _, line := range contentLines(content) {
			assign(variables, []string{strings.Join(words(line), " ")})
		}
	}
	return nil
}

// unitOptions reads a unit and then its drop-ins, in the order in which systemd applies them.
func (d detector) unitOptions(name string) ([]*unit.UnitOption, error) {
	byName := map[string]string{}
	for _, dir := range unitDirs {
		if _, err := os.Stat(d.prefix + dir + "/" + name); err == nil {
			byName[""] = dir + "/" + name
		}
		for _, path := range d.dropIns(dir+"/"+name+".d", ".conf") {
			byName[filepath.Base(path)] = path
		}
	}
	var all []*unit.UnitOption
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		content, err := d.read(byName[name])
		if err != nil {
			return nil, err
		}
		options, err := unit.DeserializeOptions(bytes.NewReader(content))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", byName[name], err)
		}
		all = append(all, options...)
	}
	return all, nil
}

// dropIns lists, in order, the files of a directory that have one of these extensions.
func (d detector) dropIns(dir string, extensions ...string) []string {
	entries, _ := os.ReadDir(d.prefix + dir)
	var paths []string
	for _, entry := range entries {
		if slices.Contains(extensions, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func assign(variables map[string]string, assignments []string) {
	for _, assignment := range assignments {
		if name, value, ok := strings.Cut(assignment, "="); ok {
			variables[strings.TrimSpace(name)] = value
		}
	}
}

// contentLines joins continued lines and drops comments.
func contentLines(content []byte) []string {
	text := strings.NewReplacer("\\\r\n", " ", "\\\n", " ", "\ufeff", "").Replace(string(content))
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != ';' {
			lines = append(lines, line)
		}
	}
	return lines
}

var (
	word   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s"'])+`)
	quoted = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// words splits at spaces outside quotes, and drops the quotes.
func words(text string) []string {
	found := word.FindAllString(text, -1)
	for i := range found {
		found[i] = quoted.ReplaceAllString(found[i], "$1$2")
	}
	return found
}
