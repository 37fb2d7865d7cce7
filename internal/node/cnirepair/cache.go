package cnirepair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
)

// cacheFiles holds the paths of the cache entries of some sandboxes.
type cacheFiles map[string][]string

// readAttachments asks the CNI cache about sandboxes.
func (e Expected) readAttachments(dirs []string, active cni.Config, ids []string) (map[string]attachment, error) {
	found, unconfirmed := map[string]attachment{}, cacheFiles{}
	for _, id := range ids {
		// The usual case needs no listing of directories that may be flooded.
		var usual []string
		for _, dir := range dirs {
			usual = append(usual, filepath.Join(dir, cni.CacheName(active.Name, id, "eth0")))
		}
		if found[id] = e.judgeEntries(id, contents(usual)); !found[id].correct {
			unconfirmed[id] = nil
		}
	}
	for _, dir := range dirs {
		if err := unconfirmed.findIn(dir); err != nil {
			return nil, err
		}
	}
	for id, paths := range unconfirmed {
		found[id] = e.judgeEntries(id, contents(paths))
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

// contents reads files one by one. One that cannot be read is empty.
func contents(paths []string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, path := range paths {
			if content, _, _ := host.ReadSmall(path, cni.MaxCacheEntrySize); !yield(content) {
				return
			}
		}
	}
}

// judgeEntries finds a fault only if every entry of the sandbox can be read, and none is the expected CNI's.
func (e Expected) judgeEntries(id string, entries iter.Seq[[]byte]) attachment {
	var others []string
	unclear := false
	for content := range entries {
		entry, entryErr := cni.ParseCacheEntry(content)
		config, configErr := cni.ParseConfig(entry.Config)
		config.Name = cmp.Or(entry.Network, config.Name)
		switch {
		case entryErr != nil || entry.ContainerID != id:
			unclear = true
		case e.matches(config):
			return attachment{correct: true}
		case entry.Interface == "lo":
		case e.calico() && (configErr != nil || config.Has("multus") || config.Has("multus-shim")):
			// Multus need not show what it delegated to.
			unclear = true
		default:
			others = append(others, entry.Network)
		}
	}
	if unclear || len(others) == 0 {
		return attachment{}
	}
	return attachment{fault: fmt.Sprintf("the CNI cache shows it on the network %.80q", strings.Join(others, ", "))}
}
