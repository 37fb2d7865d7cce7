// Package cni reads what CNI plugins and their callers keep on disk.
package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/containernetworking/cni/libcni"
)

// These are far above any real configuration. Three bytes of JSON can become a whole Config, so the size is not limit enough.
const maxConfigSize, maxConfigValues = 1 << 20, 2000

var errTooManyValues = fmt.Errorf("it has more than %d values, which no real CNI configuration has", maxConfigValues)

// Config is a network's configuration, or one of the plugins or delegates in it.
type Config struct {
	Name string `json:"name"`
	Type string `json:"type"`
	IPAM IPAM   `json:"ipam"`
	// CNIDir is where Multus keeps its cache.
	CNIDir string `json:"cniDir"`
	// DataDir is where Flannel keeps its state.
	DataDir string `json:"dataDir"`
	// ClusterNetwork is the name or the file of the network that Multus delegates to.
	ClusterNetwork string `json:"clusterNetwork"`
	// File is the path that it was read from.
	File string `json:"-"`
	// Datastore and EtcdEndpoints are Calico's.
	Datastore     string   `json:"datastore_type"`
	EtcdEndpoints string   `json:"etcd_endpoints"`
	Plugins       []Config `json:"plugins"`
	Delegates     []Config `json:"delegates"`
}

// IPAM is how a plugin gets its addresses.
type IPAM struct {
	Type    string `json:"type"`
	DataDir string `json:"dataDir"`
	Range
	Ranges [][]Range `json:"ranges"`
}

// Parts gives the configuration and all that is nested in it.
func (c Config) Parts() []Config {
	parts := []Config{c}
	for _, nested := range slices.Concat(c.Plugins, c.Delegates) {
		parts = append(parts, nested.Parts()...)
	}
	return parts
}

// Has reports whether a plugin of this type is among the parts.
func (c Config) Has(pluginType string) bool {
	return slices.ContainsFunc(c.Parts(), func(part Config) bool { return part.Type == pluginType })
}

// ParseConfig reads a network's JSON.
func ParseConfig(content []byte) (config Config, err error) {
	if bytes.Count(content, []byte(","))+bytes.Count(content, []byte("[")) > maxConfigValues {
		return Config{}, errTooManyValues
	}
	err = json.Unmarshal(content, &config)
	return config, err
}

// ReadConfigs reads a directory in the order of the runtimes, which use the first. Like them it passes over
// a file that cannot be parsed. The error is about those that could not be read.
func ReadConfigs(dir string) ([]Config, error) {
	paths, err := libcni.ConfFiles(dir, []string{".conf", ".conflist", ".json"})
	errs := []error{err}
	var configs []Config
	for _, path := range paths {
		content, err := readConfig(path)
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
		if config, err := ParseConfig(content); err == nil {
			config.File = path
			configs = append(configs, config)
		} else if errors.Is(err, errTooManyValues) {
			errs = append(errs, fmt.Errorf("%s: %w", path, err))
		}
	}
	return configs, errors.Join(errs...)
}

func readConfig(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxConfigSize {
		return nil, fmt.Errorf("%s is not a plain file of at most 1 MiB", path)
	}
	return os.ReadFile(path)
}

// Dirs says where CNI plugins and their callers keep their files. Whatever is empty is detected.
type Dirs struct{ Config, IPAM, Cache []string }

// Setup is a node's CNI set-up. Each part has its own error, since a user may need only one of them.
type Setup struct {
	// Active is the configuration with which a new sandbox would be attached.
	Active    Config
	ActiveErr error
	// Configs are all the configurations on disk, whether in use or not.
	Configs []Config
	// ByHandler stands in for Active for each runtime handler that has a configuration directory of its own.
	// It holds an empty configuration if none could be read there.
	ByHandler map[string]Config
	IPAMDirs  []string
	IPAMErr   error
	CacheDirs []string
	// FlannelDirs is covered by CacheErr.
	FlannelDirs []string
	CacheErr    error
}
