//go:build linux

package cnirepair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
)

// wiring is one witness's word on a sandbox. The zero value cannot tell.
type wiring struct {
	right bool
	// fault is the evidence that it is miswired.
	fault string
}

func (w wiring) known() bool { return w.right || w.fault != "" }

// cacheFiles holds the paths of the cache entries of some sandboxes.
type cacheFiles map[string][]string

// readWiring asks the CNI cache about sandboxes.
func (e Expected) readWiring(dirs []string, active cni.Config, ids []string) (map[string]wiring, error) {
	found, doubtful := map[string]wiring{}, cacheFiles{}
	for _, id := range ids {
		// The usual case needs no listing of directories that may be flooded.
		var usual []string
		for _, dir := range dirs {
			usual = append(usual, filepath.Join(dir, cni.CacheName(active.Name, id, "eth0")))
		}
		if found[id] = e.judgeEntries(id, usual); !found[id].right {
			doubtful[id] = nil
		}
	}
	for _, dir := range dirs {
		if err := doubtful.findIn(dir); err != nil {
			return nil, err
		}
	}
	for id, paths := range doubtful {
		found[id] = e.judgeEntries(id, paths)
	}
	return found, nil
}

func (files cacheFiles) findIn(dir string) error {
	if len(files) == 0 {
		return nil
	}
	listing, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer listing.Close()
	for {
		names, err := listing.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			for part := range strings.SplitSeq(name, "-") {
				// A name that is the id alone is Multus's list of delegates.
				if paths, wanted := files[part]; wanted && part != name {
					files[part] = append(paths, filepath.Join(dir, name))
				}
			}
		}
	}
}

// judgeEntries finds a fault only if every entry of the sandbox can be read, and none is the expected CNI's.
func (e Expected) judgeEntries(id string, paths []string) wiring {
	var others []string
	unclear := false
	for _, path := range paths {
		content, _, _ := host.ReadSmall(path, cni.MaxCacheEntrySize)
		entry, entryErr := cni.ParseCacheEntry(content)
		config, configErr := cni.ParseConfig(entry.Config)
		config.Name = cmp.Or(entry.Network, config.Name)
		switch {
		case entryErr != nil || entry.ContainerID != id:
			unclear = true
		case e.wires(config):
			return wiring{right: true}
		case entry.Interface == "lo":
		case e.calico() && (configErr != nil || config.Has("multus") || config.Has("multus-shim")):
			// Multus need not show what it delegated to.
			unclear = true
		default:
			others = append(others, entry.Network)
		}
	}
	if unclear || len(others) == 0 {
		return wiring{}
	}
	return wiring{fault: fmt.Sprintf("the CNI cache shows it on the network %.80q", strings.Join(others, ", "))}
}

// What Calico's ADD writes on a pod. Users set other keys with the same prefix.
const (
	calicoAddress = "cni.projectcalico.org/podIP"
	calicoSandbox = "cni.projectcalico.org/containerID"
)

func annotatedWiring(pod *corev1.Pod, sandboxID string) wiring {
	switch annotated := pod.Annotations[calicoSandbox]; {
	case pod.Annotations[calicoAddress] == "":
		return wiring{fault: "Calico has written no address on the pod"}
	case annotated != "" && annotated != sandboxID: // Calico before 3.21 writes no id.
		return wiring{fault: "Calico's annotations are for another sandbox"}
	default:
		return wiring{right: true}
	}
}
