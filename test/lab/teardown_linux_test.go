package lab_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestLabsSideBySide(t *testing.T) {
	t.Parallel()
	first := labtest.Start(t, lab.Options{Nodes: 1})
	createPod(t, first, "same-name", first.Nodes[0])
	second := labtest.Start(t, lab.Options{Nodes: 1})
	createPod(t, second, "same-name", second.Nodes[0])
	awaitPod(t, first, "same-name", 0)
	// On cgroup v1, frozen processes outlast SIGKILL.
	run(t, first.Nodes[0], `f=/sys/fs/cgroup/freezer/kubepods/freezer.state; test ! -e $f || echo FROZEN >$f`)

	requireTraces(t, first.Dir)
	must(t, first.Close())
	requireNoTraces(t, first.Dir)
	awaitPod(t, second, "same-name", 0)
}

func TestInterruptedOwnerLeavesNothing(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGINT) { // As in a shell's background job. The owner must not inherit that.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	}
	owner, dir := startOwner(t)
	must(t, owner.Process.Signal(syscall.SIGINT))
	wantError(t, owner.Wait(), "signal: interrupt")
	requireNoTraces(t, dir)
}

func TestNextStartClearsAKilledLab(t *testing.T) {
	t.Parallel()
	owner, dir := startOwner(t)
	must(t, owner.Process.Kill())
	wantError(t, owner.Wait(), "signal: killed")
	labtest.Eventually(t, "its processes to end", func() error { return noneOf(processesOf(dir)) })

	labtest.Start(t, lab.Options{NoControllers: true})
	// Another test's lab may have got there first, and still be at it.
	labtest.Eventually(t, "its directory to go", func() error { return gone(dir) })
	requireNoTraces(t, dir)
}

func startOwner(t *testing.T) (owner *exec.Cmd, dir string) {
	t.Helper()
	labtest.RequireNodes(t)
	owner = exec.CommandContext(t.Context(), "/proc/self/exe")
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+`={"Nodes": 1}`), os.Stderr
	_, err := owner.StdinPipe()
	must(t, err)
	dir = firstLine(t, owner)
	requireTraces(t, dir)
	return owner, dir
}

// requireTraces shows that the searches of requireNoTraces can find something.
func requireTraces(t *testing.T, dir string) {
	t.Helper()
	if len(cgroupsOf(dir)) == 0 || len(processesOf(dir)) == 0 {
		t.Fatalf("found no cgroups or no processes of the running lab %s", dir)
	}
}

func requireNoTraces(t *testing.T, dir string) {
	t.Helper()
	must(t, errors.Join(gone(dir), noneOf(cgroupsOf(dir))))
	labtest.Eventually(t, "its processes and mounts to go", func() error { return noneOf(processesOf(dir)) })
}

// processesOf returns the files of /proc that name the lab: in arguments, cgroups or mounts.
func processesOf(dir string) (found []string) {
	for _, file := range []string{"cmdline", "cgroup", "mountinfo"} {
		paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
		for _, path := range paths {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(filepath.Base(dir))) {
				found = append(found, path)
			}
		}
	}
	return found
}

func cgroupsOf(dir string) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasPrefix(filepath.Base(path), filepath.Base(dir)+"-") {
			found = append(found, path)
			return fs.SkipDir
		}
		return nil
	})
	return found
}

func noneOf(paths []string) error {
	if len(paths) > 0 {
		return errors.New("left behind: " + strings.Join(paths, " "))
	}
	return nil
}
