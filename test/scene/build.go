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

	"github.com/swab-gc/swab/test/lab"
)

// swab is compiled when it is first asked for, and once.
var (
	buildDir    string
	staticBuild = sync.OnceValues(func() (string, error) { return build(false) })
	raceBuild   = sync.OnceValues(func() (string, error) { return build(true) })
)

// Main is the whole of a TestMain or main that uses labs or builds of swab. It exits with the code that run returns.
func Main(run func() int) {
	lab.Init()
	var err error
	if buildDir, err = os.MkdirTemp("", "swab-build"); err != nil {
		panic(err)
	}
	code := run()
	_ = os.RemoveAll(buildDir)
	os.Exit(code)
}

// Static gives the binary as users get it.
func Static(t T) string {
	t.Helper()
	return built(t, staticBuild)
}

// Checked gives a binary that has the race detector if the running program has it. That one is not static.
func Checked(t T) string {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return built(t, raceBuild)
	}
	return Static(t)
}

func built(t T, once func() (string, error)) string {
	t.Helper()
	path, err := once()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

func build(race bool) (string, error) {
	path, cgo := filepath.Join(buildDir, "swab"), "CGO_ENABLED=0"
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
