//go:build linux

// Package install tests the image, the chart and the README's commands.
package install

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
	"github.com/swab-gc/swab/test/reference"
)

func TestMain(m *testing.M) {
	lab.Init()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(reference.Root(), path))
	must(t, err)
	return string(content)
}

// A shell runs lines at the top of the checkout: in a lab's network if it has one, and otherwise in this machine's.
type shell struct {
	t   *testing.T
	lab *lab.Lab
	env []string
}

// newShell has helm and the named programs on its PATH.
func newShell(t *testing.T, programs ...string) shell {
	t.Helper()
	labtest.SkipIfShort(t, "helm and other fetched programs")
	cache, err := tools.Open(t.Output())
	must(t, err)
	bin, home := t.TempDir(), t.TempDir()
	for _, name := range append(programs, "helm") {
		if err := cache.Check(name); err != nil {
			labtest.Skip(t, err.Error())
		}
		path, err := cache.Find(t.Context(), name)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	// A make that runs these tests must not hand its variables to one that they run.
	return shell{t: t, env: []string{"TOOLS=" + bin, "MAKEFLAGS=", "HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home}}
}

func (s shell) try(line string) (output string, code int) {
	s.t.Helper()
	args := []string{"-ec", `PATH="$TOOLS:$PATH"; ` + line}
	command := exec.CommandContext(s.t.Context(), "sh", args...)
	if s.lab != nil {
		command = s.lab.Command(s.t.Context(), "sh", args...)
	}
	command.Dir, command.Env = reference.Root(), append(command.Environ(), s.env...)
	out, err := command.CombinedOutput()
	if command.ProcessState == nil {
		s.t.Fatalf("%s: %v", line, err)
	}
	return string(out), command.ProcessState.ExitCode()
}

// expect runs a line that must end with this code, and print all of these.
func (s shell) expect(line string, code int, texts ...string) string {
	s.t.Helper()
	out, got := s.try(line)
	if got != code {
		s.t.Fatalf("%s: exit %d, want %d:\n%s", line, got, code, out)
	}
	for _, text := range texts {
		if !strings.Contains(out, text) {
			s.t.Errorf("%s: want %q in:\n%s", line, text, out)
		}
	}
	return out
}

func (s shell) run(line string, texts ...string) string {
	s.t.Helper()
	return s.expect(line, 0, texts...)
}

// readme is the README's commands that have not been run yet.
type readme map[string]bool

func readmeCommands(t *testing.T) readme {
	commands := readme{}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, "README.md"), -1) {
		for line := range strings.Lines(block[1]) {
			command, _, _ := strings.Cut(line, " #")
			commands[strings.TrimSpace(command)] = true
		}
	}
	return commands
}

// take gives the command that begins so.
func (r readme) take(t *testing.T, prefix string) string {
	t.Helper()
	for command := range r {
		if strings.HasPrefix(command, prefix) {
			delete(r, command)
			return command
		}
	}
	t.Fatalf("the README has no command that begins with %q", prefix)
	return ""
}

// startRegistry runs an image registry on this machine's loopback, and gives its address.
func startRegistry(s shell) string {
	program := filepath.Join(s.t.TempDir(), "registry")
	s.run("CGO_ENABLED=0 go -C hack/image build -o '" + program + "' github.com/google/go-containerregistry/cmd/registry")
	command := exec.CommandContext(s.t.Context(), program, "-port=0")
	log, err := command.StderrPipe()
	must(s.t, err)
	must(s.t, command.Start())
	s.t.Cleanup(func() { _ = command.Wait() })
	first, err := bufio.NewReader(log).ReadString('\n')
	must(s.t, err)
	words := strings.Fields(first)
	return "localhost:" + words[len(words)-1]
}
