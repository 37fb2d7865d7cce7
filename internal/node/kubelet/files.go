//go:build linux

package kubelet

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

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
