package cnirepair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
)

// cacheFiles holds the paths of the cache entries of some sandboxes.
type cacheFiles map[string][]string

// readWiring fills in what the CNI cache says about each pod's sandbox.
func (o observation) readWiring(dirs []string, active cni.Config) error {
	networks := []string{active.Name}
	for _, plugin := range active.Chain() {
		networks = append(networks, plugin.Name)
	}
	networks = slices.Compact(networks)
	unconfirmed := cacheFiles{}
	for i := range o.pods {
		p := &o.pods[i]
		// The usual case needs no listing of directories that may be flooded.
		var usual []string
		for _, dir := range dirs {
			for _, network := range networks {
				usual = append(usual, filepath.Join(dir, cni.CacheName(network, p.sandbox.ID, "eth0")))
			}
		}
		// These are only some of the entries, so they can prove no fault.
		p.wiring = wiring{networks: parseWiring(p.sandbox.ID, contents(usual)).networks, incomplete: true}
		if slices.ContainsFunc(o.checksFor(*p), func(c check) bool { return !c.cached(p.wiring).correct }) {
			unconfirmed[p.sandbox.ID] = nil
		}
	}
	for _, dir := range dirs {
		if err := unconfirmed.findIn(dir); err != nil {
			return err
		}
	}
	for i, p := range o.pods {
		if paths, listed := unconfirmed[p.sandbox.ID]; listed {
			o.pods[i].wiring = parseWiring(p.sandbox.ID, contents(paths))
		}
	}
	return nil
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

// wiring is what the CNI cache records of one sandbox.
type wiring struct {
	// networks are the configurations with which it was attached, apart from the loopback's.
	networks []cni.Config
	// incomplete is set if it may have been attached with others too.
	incomplete bool
}

func parseWiring(id string, entries iter.Seq[[]byte]) wiring {
	var w wiring
	// Multus writes its delegate's entry for the same interface as the runtime writes Multus's.
	chainShown := map[string]bool{}
	for content := range entries {
		entry, err := cni.ParseCacheEntry(content)
		if err != nil || entry.ContainerID != id {
			w.incomplete = true
			continue
		}
		if entry.Interface == "lo" {
			continue
		}
		config, err := cni.ParseConfig(entry.Config)
		config.Name = cmp.Or(entry.Network, config.Name)
		w.networks = append(w.networks, config)
		w.incomplete = w.incomplete || err != nil || len(config.Chain()) == 0
		chainShown[entry.Interface] = chainShown[entry.Interface] || !config.HidesDelegate()
	}
	for _, shown := range chainShown {
		w.incomplete = w.incomplete || !shown
	}
	// A directory lists its files in any order, and a message must not change with that.
	slices.SortStableFunc(w.networks, func(a, b cni.Config) int { return cmp.Compare(a.Name, b.Name) })
	return w
}

// cached finds a fault only if every entry of the sandbox can be read, and none meets the requirement.
func (c check) cached(w wiring) attachment {
	if slices.ContainsFunc(w.networks, c.accepts) {
		return attachment{correct: true}
	}
	if w.incomplete || len(w.networks) == 0 {
		return attachment{}
	}
	var names, plugins []string
	for _, network := range w.networks {
		names = append(names, network.Name)
		for _, plugin := range network.Chain() {
			plugins = append(plugins, plugin.Type)
		}
	}
	return attachment{fault: fmt.Sprintf("the CNI cache shows it on the network %.80q, with the plugins %.80q", strings.Join(names, ", "), strings.Join(plugins, ", "))}
}
