//go:build linux

// Package release uses swab as someone does who has an archive, a git URL or the README, and no test helpers.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/reference"
)

const module = "github.com/swab-gc/swab"

func TestMain(m *testing.M) {
	lab.Init()
	m.Run()
}

// A shell runs scripts in one directory of this machine.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(script string, args ...string) string {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	// A make that runs these tests must not hand its variables to one that they run.
	command.Dir, command.Env = s.dir, append(append(os.Environ(), "CGO_ENABLED=0", "MAKEFLAGS="), s.env...)
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// publish commits the working tree to a new repository under a tag, and gives a shell outside the checkout
// in which Go takes swab from there.
func publish(t *testing.T) (outside shell, tag string) {
	t.Helper()
	repository, tag := t.TempDir(), "v0.0.0-test.t"+fixture.NewID()[:12]
	outside = shell{t: t, dir: t.TempDir(), env: []string{
		"GOPRIVATE=" + module, "GOWORK=off", "GOFLAGS=-modcacherw", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}}
	outside.run(`git -C "$1" ls-files -z --cached --others --exclude-standard | tar -C "$1" --null --ignore-failed-read -T - -c | tar -C "$2" -x
		cd "$2" && git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm snapshot && git tag "$3"`,
		reference.Root(), repository, tag)

	// The module cache is the user's own, since with another one every dependency would be compiled again.
	cache := outside.run("go env GOMODCACHE")
	t.Cleanup(func() {
		downloads, _ := filepath.Glob(filepath.Join(cache, "cache/download", module, "@v", tag+".*"))
		for _, path := range append(downloads, filepath.Join(cache, module+"@"+tag)) {
			if err := os.RemoveAll(path); err != nil {
				t.Error(err)
			}
		}
	})
	return outside, tag
}
