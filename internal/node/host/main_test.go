//go:build linux

package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/swab-gc/swab/test/lab/labtest"
)

const privateMounts = "SWAB_TEST_PRIVATE_MOUNTS"

// As root the tests run in a mount namespace of their own, so that what they mount cannot outlive them.
func TestMain(m *testing.M) {
	if os.Geteuid() != 0 || os.Getenv(privateMounts) != "" {
		os.Exit(m.Run())
	}
	again := exec.CommandContext(context.Background(), "unshare", append([]string{"--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}, os.Args...)...)
	again.Env = append(os.Environ(), privateMounts+"=true")
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := again.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func requireMounts(t *testing.T) {
	t.Helper()
	if os.Getenv(privateMounts) == "" {
		labtest.Skip(t, "this test mounts, and needs root")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
