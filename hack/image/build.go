package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// buildIndex stamps no times, so the same binaries give the same digest.
func buildIndex(ctx context.Context, o options, architectures []string, log io.Writer) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, architecture := range architectures {
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		fmt.Fprintf(log, "compiling for %s\n", platform)
		binary, err := compile(ctx, o, platform)
		if err != nil {
			return nil, err
		}
		image, err := imageOf(binary, platform)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return index, nil
}

func compile(ctx context.Context, o options, platform v1.Platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "swab-image")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "swab")
	command := exec.CommandContext(ctx, "go", "build", "-ldflags="+o.ldflags, "-o", binary, "./cmd/swab")
	command.Dir, command.Env = o.source, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	if out, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling for %s: %w\n%s", platform, err, out)
	}
	return os.ReadFile(binary)
}

// imageOf names no user: "kubectl debug" on a node needs root, and the chart gives the controller another.
func imageOf(binary []byte, platform v1.Platform) (v1.Image, error) {
	var files bytes.Buffer
	writer := tar.NewWriter(&files)
	headerErr := writer.WriteHeader(&tar.Header{Name: "swab", Mode: 0o755, Size: int64(len(binary))})
	_, writeErr := writer.Write(binary)
	if err := errors.Join(headerErr, writeErr, writer.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture,
		RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: []string{"/swab"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
}
