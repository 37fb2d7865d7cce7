// Command dist builds swab for several platforms, and packs each build into an archive with a checksum.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

type release struct {
	version, dir string
	buildFlags   []string
}

func main() {
	var r release
	flag.StringVar(&r.version, "version", "dev", "the version in the archives' names")
	flag.StringVar(&r.dir, "out", "dist", "where the archives go")
	platforms := flag.String("platforms", "", "OS/ARCH pairs, with spaces or commas between them")
	flag.Parse()
	r.buildFlags = flag.Args()
	if err := r.write(strings.Fields(strings.ReplaceAll(*platforms, ",", " "))); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r release) write(platforms []string) error {
	if !regexp.MustCompile(`^\w[\w.+-]*$`).MatchString(r.version) {
		return fmt.Errorf("the version %q cannot be part of a file's name", r.version)
	}
	if len(platforms) == 0 {
		return errors.New("no platform is named")
	}
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := r.pack(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(r.dir, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(r.dir, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(r.dir, "SHA256SUMS"), sums, 0o644)
}

func (r release) pack(platform string) (name string, archive []byte, err error) {
	system, arch, _ := strings.Cut(platform, "/")
	if system == "" || arch == "" {
		return "", nil, errors.New("want OS/ARCH, such as linux/arm64")
	}
	binary, err := r.build(system, arch)
	if err != nil {
		return "", nil, err
	}
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return "", nil, err
	}
	name = strings.Join([]string{"swab", r.version, system, arch}, "_")
	if system == "windows" {
		archive, err = zipOf(file{"swab.exe", 0o755, binary}, file{"LICENSE", 0o644, licence})
		return name + ".zip", archive, err
	}
	archive, err = tarOf(file{"swab", 0o755, binary}, file{"LICENSE", 0o644, licence})
	return name + ".tar.gz", archive, err
}

func (r release) build(system, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "swab-dist")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "swab")
	command := exec.CommandContext(context.Background(), "go", "build")
	command.Args = append(append(command.Args, r.buildFlags...), "-o", binary, "./cmd/swab")
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
