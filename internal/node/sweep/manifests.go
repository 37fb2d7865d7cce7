//go:build linux

package sweep

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/swab-gc/swab/internal/node/host"
)

// readManifests gives the text of all static pod manifests. It is searched, not parsed, so that a manifest
// which is broken or half saved still protects its pod.
func (p *pass) readManifests() ([]byte, error) {
	const maxManifestSize = 10 << 20 // the kubelet's own limit
	places, err := host.ChooseDirs(p.options.Dirs.StaticPods, p.node.Kubelet.StaticPods, "/etc/kubernetes/manifests")
	if err != nil {
		return nil, err
	}
	paths := slices.Clone(places)
	for _, place := range places {
		names, err := host.ReadNames(place)
		if err != nil && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(place, name))
		}
	}
	var text []byte
	for _, path := range paths {
		var content []byte
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil {
			content, _, err = host.ReadSmall(resolved, maxManifestSize)
		}
		if ignore(err, fs.ErrNotExist) != nil {
			return nil, err
		}
		// Without its zeros, UTF-16 reads as ASCII.
		text = append(text, bytes.ReplaceAll(content, []byte{0}, nil)...)
	}
	return text, nil
}
