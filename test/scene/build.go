package scene

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// Builds compiles swab when it is first asked for, and once.
type Builds struct {
	dir          string
	static, race func() (string, error)
}

// NewBuilds keeps its binaries in a temporary directory until Close.
func NewBuilds() (*Builds, error) {
	dir, err := os.MkdirTemp("", "swab-build")
	return &Builds{
		dir:    dir,
		static: sync.OnceValues(func() (string, error) { return build(dir, false) }),
		race:   sync.OnceValues(func() (string, error) { return build(dir, true) }),
	}, err
}

// Close removes the binaries.
func (b *Builds) Close() { _ = os.RemoveAll(b.dir) }

// Static gives the binary as users get it.
func (b *Builds) Static(t T) string {
	t.Helper()
	return built(t, b.static)
}

// Checked gives a binary that has the race detector if the running program has it. That one is not static.
func (b *Builds) Checked(t T) string {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return built(t, b.race)
	}
	return b.Static(t)
}

func built(t T, once func() (string, error)) string {
	t.Helper()
	path, err := once()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

func build(dir string, race bool) (string, error) {
	path, cgo := filepath.Join(dir, "swab"), "CGO_ENABLED=0"
	if race {
		path, cgo = path+"-race", "CGO_ENABLED=1"
	}
	command := exec.CommandContext(context.Background(), "go", "build", fmt.Sprint("-race=", race), "-ldflags=-s -w", "-o", path, "github.com/swab-gc/swab/cmd/swab")
	command.Env = append(os.Environ(), cgo)
	if out, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building swab: %w\n%s", err, out)
	}
	return path, nil
}
