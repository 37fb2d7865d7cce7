// Package parent is a container's first process while its child works on the node. It takes over in init, and imports
// little, so that this comes before most of Kubernetes' packages have been set up. That saves every node 4 MiB.
package parent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// Each holds the UID of the pod. The first makes the program the parent, and the second marks its child.
const (
	Variable      = "_SWAB_PARENT"
	ChildVariable = "_SWAB_POD"
)

func init() {
	podUID, isParent := os.LookupEnv(Variable)
	if !isParent {
		return
	}
	code, err := runChild(podUID)
	if err != nil {
		fmt.Fprintln(os.Stderr, "swab: the process on the node ended:", err)
	}
	os.Exit(code)
}

// runChild tells the child to stop by closing its standard input, which the death of this process does too.
func runChild(podUID string) (code int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := os.Unsetenv(Variable); err != nil {
		return 1, err
	}
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env = os.Args, append(os.Environ(), ChildVariable+"="+podUID)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	stdin, err := child.StdinPipe()
	if err != nil {
		return 1, err
	}
	child.Cancel = stdin.Close
	if err = child.Run(); child.ProcessState != nil && child.ProcessState.Exited() {
		return child.ProcessState.ExitCode(), nil
	}
	return 1, err
}
