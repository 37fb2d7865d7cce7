package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const release = "v9.8.7-test"

func bothPlatforms(image string) options {
	return options{source: "testdata", platforms: "linux/amd64,linux/arm64", ldflags: "-X main.release=" + release, name: image}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkIndex(t *testing.T, index v1.ImageIndex) {
	t.Helper()
	must(t, validate.Index(index))
	manifest, err := index.IndexManifest()
	must(t, err)
	machines := map[string]elf.Machine{}
	for _, entry := range manifest.Manifests {
		image, err := index.Image(entry.Digest)
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		if !slices.Equal(config.Config.Entrypoint, []string{"/swab"}) || !config.Platform().Equals(*entry.Platform) {
			t.Errorf("the configuration for %s is %+v", entry.Platform, config)
		}
		machines[entry.Platform.String()] = onlyBinary(t, image).Machine
	}
	if !maps.Equal(machines, map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64}) {
		t.Errorf("the binaries are %v", machines)
	}
}

func onlyBinary(t *testing.T, image v1.Image) *elf.File {
	t.Helper()
	stream := mutate.Extract(image)
	defer stream.Close()
	files := tar.NewReader(stream)
	header, err := files.Next()
	must(t, err)
	content, err := io.ReadAll(files)
	must(t, err)
	if next, err := files.Next(); header.Name != "swab" || header.Mode != 0o755 || !errors.Is(err, io.EOF) {
		t.Errorf("the image has %+v, and then %+v", header, next)
	}
	binary, err := elf.NewFile(bytes.NewReader(content))
	must(t, err)
	if binary.Section(".interp") != nil || !bytes.Contains(content, []byte(release)) {
		t.Error("the binary is not static, or lacks its version")
	}
	return binary
}

func TestArchive(t *testing.T) {
	o, dir := bothPlatforms("localhost/swab:v1"), t.TempDir()
	o.archive = filepath.Join(t.TempDir(), "new", "image.tar")
	must(t, run(t.Context(), o, t.Output()))
	must(t, exec.CommandContext(t.Context(), "tar", "-xf", o.archive, "-C", dir).Run())
	top, err := layout.ImageIndexFromPath(dir)
	must(t, err)
	manifest, err := top.IndexManifest()
	must(t, err)
	if len(manifest.Manifests) != 1 || manifest.Manifests[0].Annotations["io.containerd.image.name"] != o.name {
		t.Fatalf("the archive holds %+v", manifest.Manifests)
	}
	index, err := top.ImageIndex(manifest.Manifests[0].Digest)
	must(t, err)
	checkIndex(t, index)
}

func TestPushUsesTheUsersLogin(t *testing.T) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, config := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	login := func(password string) {
		must(t, os.WriteFile(filepath.Join(config, "config.json"), []byte(`{"auths": {"`+host+`": {"username": "user", "password": "`+password+`"}}}`), 0o600))
	}
	o := bothPlatforms(host + "/team/swab:v1")
	o.push = true

	login("wrong")
	if err := run(t.Context(), o, t.Output()); err == nil || !strings.Contains(err.Error(), "401 Unauthorized") {
		t.Errorf("with a wrong password, got %v", err)
	}
	login("secret")
	must(t, run(t.Context(), o, t.Output()))

	open := httptest.NewServer(store)
	defer open.Close()
	tag, err := name.NewTag(open.Listener.Addr().String() + "/team/swab:v1")
	must(t, err)
	index, err := remote.Index(tag)
	must(t, err)
	checkIndex(t, index)
}

func TestBadInputWritesNothing(t *testing.T) {
	for _, test := range []struct {
		want   string
		change func(*options)
	}{
		{`"swab:v1" is not a full name`, func(o *options) { o.name = "swab:v1" }},
		{`"team/swab:v1" is not a full name`, func(o *options) { o.name = "team/swab:v1" }},
		{`"REGISTRY/swab:v1" is not a full name`, func(o *options) { o.name = "REGISTRY/swab:v1" }},
		{`"localhost/swab" is not a full name`, func(o *options) { o.name = "localhost/swab" }},
		{`the platform "windows/amd64"`, func(o *options) { o.platforms = "linux/amd64,windows/amd64" }},
		{`the platform ""`, func(o *options) { o.platforms = "" }},
		{"either -archive or -push", func(o *options) { o.archive = "" }},
		{"compiling for linux/amd64", func(o *options) { o.source = "." }},
	} {
		o, dir := bothPlatforms("localhost/swab:v1"), t.TempDir()
		o.archive = filepath.Join(dir, "image.tar")
		test.change(&o)
		err := run(t.Context(), o, io.Discard)
		if written, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), test.want) || len(written) > 0 {
			t.Errorf("got %v and the files %v; want an error with %s", err, written, test.want)
		}
	}
}
