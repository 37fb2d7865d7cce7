package lab_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func testCommands(t *testing.T, node *lab.Node) {
	t.Run("streams, environment and exit code pass through", func(t *testing.T) {
		cmd := node.Command(t.Context(), "sh", "-c", `echo $(cat) $(uname -n) $EXTRA ${KUBECONFIG-none}; exit 3`)
		cmd.Stdin, cmd.Env = strings.NewReader("input"), append(cmd.Env, "EXTRA=extra")
		out, _ := cmd.Output()
		if want := "input " + node.Name + " extra none\n"; string(out) != want || cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("got %q and %v, want %q and exit status 3", out, cmd.ProcessState, want)
		}
	})

	t.Run("a missing program is named", func(t *testing.T) {
		_, err := node.Run(t.Context(), "no-such-program")
		wantError(t, err, "run no-such-program in /: no such file")
	})

	t.Run("SIGTERM reaches the program", func(t *testing.T) {
		cmd := node.Command(t.Context(), "sh", "-c", `trap 'kill $!; exit 9' TERM; sleep 600 & echo ready; wait`)
		firstLine(t, cmd)
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		wantError(t, cmd.Wait(), "exit status 9")
	})

	t.Run("cancelling kills the program", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cmd := node.Command(ctx, "sh", "-c", `echo $$; exec sleep 600`)
		pid := firstLine(t, cmd)
		cancel()
		wantError(t, cmd.Wait(), "exit status 137")
		must(t, gone(node.Path("/proc/"+pid)))
	})

	t.Run("a kill takes the program's children, and init reaps them", func(t *testing.T) {
		cmd := node.Command(t.Context(), "sh", "-c", `sleep 600 & echo $!; wait`)
		pid := firstLine(t, cmd)
		must(t, cmd.Process.Kill())
		wantError(t, cmd.Wait(), "killed")
		labtest.Eventually(t, "the child to end", func() error { return gone(node.Path("/proc/" + pid)) })
	})
}

// firstLine starts cmd and waits for a line of output.
func firstLine(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%s printed no line: %v", cmd, errors.Join(err, cmd.Wait()))
	}
	return strings.TrimSpace(line)
}

func gone(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is still there", path)
	}
	return nil
}
