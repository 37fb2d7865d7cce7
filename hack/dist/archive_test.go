package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"
)

// The tar archive is unpacked and run in test/e2e/release.
func TestTheZipHoldsItsFiles(t *testing.T) {
	archive, err := zipOf(file{"swab.exe", 0o755, []byte("MZ")}, file{"LICENSE", 0o644, []byte("terms")})
	if err != nil {
		t.Fatal(err)
	}
	reader, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"swab.exe": "MZ", "LICENSE": "terms"} {
		if got, err := fs.ReadFile(reader, name); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, c := range map[string]struct {
		version   string
		platforms []string
	}{
		`"../v1" cannot be part`: {"../v1", []string{"linux/amd64"}},
		"no platform":            {"v1", nil},
		"linux: want OS/ARCH":    {"v1", []string{"linux"}},
	} {
		if err := (release{version: c.version, dir: t.TempDir()}).write(c.platforms); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
