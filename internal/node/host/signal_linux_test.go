package host

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

// startNamed starts a shell that has run the script and waits for its input. Its name has a bracket, as a pod may choose.
func startNamed(t *testing.T, script string) Process {
	t.Helper()
	name := fmt.Sprintf("a) Z %d", os.Getpid())
	command := exec.CommandContext(t.Context(), "sh", "-c", `printf %s "$0" >/proc/$$/comm; exec 3<&0; `+script+` echo ready; read -r _`, name, "-id", t.Name())
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = input.Close(), command.Wait() })
	_, readErr := bufio.NewReader(output).ReadString('\n')
	found, err := Processes{}.Named(name)
	i := slices.IndexFunc(found, func(p Process) bool { return p.PID == command.Process.Pid })
	if err := errors.Join(readErr, err); err != nil || i < 0 {
		t.Fatalf("found %+v: %v", found, err)
	}
	return found[i]
}

func stillRuns(t *testing.T, p Process) bool {
	t.Helper()
	running, err := Processes{}.Running(p)
	if err != nil {
		t.Fatal(err)
	}
	return running
}

func notReached(t *testing.T) func() error {
	return func() error {
		t.Error("the step before the signal ran for a process that was not to be ended")
		return nil
	}
}

func TestEndsTheProcessThatWasFound(t *testing.T) {
	p := startNamed(t, "")
	if age := time.Since(p.Started); age < 0 || age > time.Minute || !slices.Equal(p.Args[len(p.Args)-2:], []string{"-id", t.Name()}) || !stillRuns(t, p) {
		t.Fatalf("found %+v", p)
	}
	if err := (Processes{}).End(t.Context(), p, func() error { return nil }); err != nil || stillRuns(t, p) {
		t.Fatalf("it still runs: %v", err)
	}
	if err := (Processes{}).End(t.Context(), p, notReached(t)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("ending a zombie gives %v", err)
	}
}

func TestDoesNotEndAProcessThatOnlyHasTheID(t *testing.T) {
	p := startNamed(t, "")
	earlier := p
	earlier.Start--
	if err := (Processes{}).End(t.Context(), earlier, notReached(t)); !errors.Is(err, fs.ErrNotExist) || !stillRuns(t, p) {
		t.Errorf("got %v, and it runs: %v", err, stillRuns(t, p))
	}
}

func TestDoesNotEndAProcessThatHasAChild(t *testing.T) {
	p := startNamed(t, "cat <&3 >/dev/null &")
	if err := (Processes{}).End(t.Context(), p, notReached(t)); err == nil || errors.Is(err, fs.ErrNotExist) || !stillRuns(t, p) {
		t.Errorf("got %v, and it runs: %v", err, stillRuns(t, p))
	}
}
