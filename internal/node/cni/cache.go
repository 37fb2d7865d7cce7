package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// MaxCacheEntrySize is far above a configuration and its result.
const MaxCacheEntrySize = 1 << 20

const cacheKind = "cniCacheV1"

// CacheEntry is what libcni remembers of one ADD.
type CacheEntry struct {
	Kind        string `json:"kind"`
	ContainerID string `json:"containerId"`
	Network     string `json:"networkName"`
	Interface   string `json:"ifName"`
	NetworkPin  string `json:"netns"`
	// Config is the network's configuration at the time, as JSON.
	Config []byte      `json:"config"`
	Args   [][2]string `json:"cniArgs"`
}

// Why content is no CacheEntry.
var (
	// ErrCutShort is an entry whose writing was interrupted.
	ErrCutShort = errors.New("it is empty or cut short")
	// ErrAnonymous is whole, but does not say whose it is: a bare result of an old libcni, or Multus's list of delegates.
	ErrAnonymous = errors.New("it does not name its container")
	// ErrMalformed is anything else.
	ErrMalformed = errors.New("it is malformed")
)

// ParseCacheEntry reads a cache file's content.
func ParseCacheEntry(content []byte) (CacheEntry, error) {
	var entry CacheEntry
	if json.Unmarshal(content, &entry) == nil && entry.Kind == cacheKind && entry.ContainerID != "" {
		return entry, nil
	}
	start, written := []byte(`{"kind":"`+cacheKind+`"`), bytes.TrimRight(content, "\x00")
	switch {
	case json.Valid(content):
		return CacheEntry{}, ErrAnonymous
	case blank(content) || bytes.HasPrefix(written, start) || bytes.HasPrefix(start, written):
		return CacheEntry{}, ErrCutShort
	default:
		return CacheEntry{}, ErrMalformed
	}
}

// CacheName is the name of the file in which libcni keeps an entry.
func CacheName(network, containerID, ifName string) string {
	return strings.Join([]string{network, containerID, ifName}, "-")
}

// PodUID is empty if the runtime did not pass it on, as cri-dockerd does not.
func (e CacheEntry) PodUID() string { return e.arg("K8S_POD_UID") }

// ByKubernetes reports whether a kubelet's runtime made the entry. Podman passes the same arguments,
// but has no UID and gives a container's name as its namespace too. kubenet passes none.
func (e CacheEntry) ByKubernetes() bool {
	namespace := e.arg("K8S_POD_NAMESPACE")
	return e.PodUID() != "" || e.Network == "kubenet" || namespace != "" && namespace != e.arg("K8S_POD_NAME")
}

// Identity leaves only what says whose entry it is. The configuration and the other arguments may hold credentials.
func (e CacheEntry) Identity() CacheEntry {
	e.Config, e.Args = nil, slices.DeleteFunc(slices.Clone(e.Args), func(arg [2]string) bool {
		return arg[0] != "K8S_POD_UID" && arg[0] != "K8S_POD_NAMESPACE" && arg[0] != "K8S_POD_NAME"
	})
	return e
}

func (e CacheEntry) arg(key string) string {
	for _, arg := range e.Args {
		if arg[0] == key {
			return arg[1]
		}
	}
	return ""
}
