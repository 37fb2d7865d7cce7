package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Image is on every node, as the pause image and for workloads. It has every busybox applet in
// /bin, and its default command sleeps until SIGTERM.
const Image = "localhost/busybox:lab"

const imageFile = "busybox.tar"

const (
	imageManifest = `[{"Config": "config.json", "RepoTags": ["` + Image + `"], "Layers": ["layer.tar"]}]`
	imageConfig   = `{
  "os": "linux", "architecture": %q,
  "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap 'exit 0' TERM INT; sleep 1000d & wait"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}
}`
)

type tarEntry struct {
	tar.Header
	content []byte
}

// writeImage writes Image in the format of `docker save`.
func writeImage(ctx context.Context, path, busybox string) error {
	layer, err := busyboxLayer(ctx, busybox)
	if err != nil {
		return err
	}
	image, err := archive(
		tarFile("manifest.json", []byte(imageManifest)),
		tarFile("config.json", fmt.Appendf(nil, imageConfig, runtime.GOARCH, sha256.Sum256(layer))),
		tarFile("layer.tar", layer))
	if err != nil {
		return err
	}
	return os.WriteFile(path, image, 0o644)
}

func busyboxLayer(ctx context.Context, busybox string) ([]byte, error) {
	binary, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	applets, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --list: %w", busybox, err)
	}
	entries := []tarEntry{
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}},
		tarFile("bin/busybox", binary),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, tarEntry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}})
		}
	}
	return archive(entries...)
}

func tarFile(name string, content []byte) tarEntry {
	return tarEntry{Header: tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, content: content}
}

func archive(entries ...tarEntry) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, entry := range entries {
		headerErr := writer.WriteHeader(&entry.Header)
		if _, err := writer.Write(entry.content); headerErr != nil || err != nil {
			return nil, errors.Join(headerErr, err)
		}
	}
	err := writer.Close()
	return buffer.Bytes(), err
}
