//go:build linux

package host

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
)

// childVariable marks the child that StayInContainer starts, and holds the UID of the pod.
const childVariable = "_SWAB_POD"

var ownPodMount = regexp.MustCompile(`/pods/([0-9a-f-]+)/(?:containers/|etc-hosts)`)

// StayInContainer keeps a container's first process where it is, and runs the program again as its child.
// "kubectl exec" joins the namespaces of that first process, and would not find swab if it had entered the node's.
//
// In the parent it returns the child's exit code once that has ended, and stayed is true. In the child, or
// outside a container, it returns at once.
func StayInContainer(ctx context.Context) (stayed bool, code int, err error) {
	if _, isChild := os.LookupEnv(childVariable); isChild || Entered() {
		return false, 0, nil
	}
	if same, err := sameFile("/proc/1/ns/mnt", "/proc/self/ns/mnt"); same || err != nil {
		// Whatever is wrong with the view of process 1, entering the node will say so.
		return false, 0, nil
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	podUID := ""
	if match := ownPodMount.FindSubmatch(mounts); match != nil {
		podUID = string(match[1])
	}
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env = os.Args, append(os.Environ(), childVariable+"="+podUID)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	stdin, err := child.StdinPipe()
	if err != nil {
		return true, 0, err
	}
	child.Cancel = stdin.Close
	if err := child.Start(); err != nil {
		return true, 0, err
	}
	debug.FreeOSMemory()
	if err = child.Wait(); child.ProcessState != nil && child.ProcessState.Exited() {
		return true, child.ProcessState.ExitCode(), nil
	}
	return true, 0, errors.Join(errors.New("the process on the node ended"), err)
}

// FollowParent gives the child of StayInContainer a context that ends when its parent says so, or dies.
func FollowParent(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if _, isChild := os.LookupEnv(childVariable); isChild {
		go func() {
			defer cancel()
			_, _ = io.Copy(io.Discard, os.Stdin)
		}()
	}
	return ctx, cancel
}

// OwnPodUID gives the UID of the pod that StayInContainer found itself in, or "".
func OwnPodUID() string { return os.Getenv(childVariable) }
